"""Cluster days of diving into behaviours, by the method of FishDiveR (Beale et al. 2026)."""
