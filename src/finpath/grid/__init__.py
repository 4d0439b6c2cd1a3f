"""The metric grid: its extent, water mask and bathymetry, and distances and moves through its water."""
