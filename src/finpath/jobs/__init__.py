"""Support for the workflow's rules and scripts.

Snakemake and every job import this package, so its top level must not import NumPy or pandas.
"""

from finpath.jobs.digests import use_kernel_cache

__all__ = ["use_kernel_cache"]
