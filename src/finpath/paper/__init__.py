"""Reproduce the analyses of Lavender et al. (2023) and Beale et al. (2026), and test each published claim.

Analyses are identified as in docs/papers.md: S1–S3 (simulations) and A1–A4 (flapper skate) are from the first paper,
and D1–D3 (diving behaviour) are from the second.
"""
