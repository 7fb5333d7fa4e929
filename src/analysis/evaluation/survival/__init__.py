"""Time to event: hazard ratios, concordance, and the absolute risk of a diagnosis within some years."""
