"""Reproduce the papers' figures from finpath's results."""
