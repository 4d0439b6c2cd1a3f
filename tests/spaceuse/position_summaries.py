"""Position summaries built from literal paths."""

from dataclasses import replace

import numpy as np
from sites import START, STEP

from finpath.spaceuse.position_summary import summarize_draws


def make_summary(draws, grid, time_step=STEP, keep_draws=True):
    draws = np.atleast_2d(draws).astype(np.int32)
    summary = summarize_draws(draws, START + np.arange(draws.shape[1]) * time_step, grid)
    return summary if keep_draws else replace(summary, draws=None)
