"""Estimating the model from the data, and saying how far to trust the maps. See docs/fitting.md."""
