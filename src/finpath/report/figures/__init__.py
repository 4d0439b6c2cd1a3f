"""Figures of the report. Only the figure jobs import this package, so other jobs do not import Matplotlib."""
