"""Readers of the user's input tables, rasters and vector layers."""
