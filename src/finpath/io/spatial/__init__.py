"""Readers of rasters, vector layers and soundings, and coordinate transformations."""
