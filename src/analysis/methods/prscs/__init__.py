"""PRS-CS and PRS-CSx, which share one sampler."""
