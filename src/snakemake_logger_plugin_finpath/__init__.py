"""The Snakemake logger plugin behind `--logger finpath`. Snakemake discovers plugins by their package name."""

from finpath.commands.progress import LogHandler

__all__ = ["LogHandler"]
