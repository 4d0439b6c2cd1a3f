"""Simulate studies with known ground truth: bathymetry, receiver arrays, tracks, detections and depth readings."""
