"""PolyPred, with the priors and the fine-mapping that it rests on."""
