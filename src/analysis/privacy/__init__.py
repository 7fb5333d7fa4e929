"""The one gate for all that a run shares. No other package knows what a small count is."""
