"""Figures of a classification. `finpath.behaviour.plots` lists them."""
