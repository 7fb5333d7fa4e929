"""Genetic ancestry: labels, proportions and local ancestry, and the model that holds them."""
