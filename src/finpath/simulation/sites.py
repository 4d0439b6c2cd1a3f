"""Build the inference grid from a finer simulated seabed."""

from finpath.grid.coarsen import coarsen

__all__ = ["coarsen"]
