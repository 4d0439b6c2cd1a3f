"""The fraction of time in each depth bin. All of a study's animals have the same bins."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from finpath.sensors.distributions import BinnedReadings, Subsets, compute_histograms

MAX_MAIN_BINS = 25
"""The number of bins within which every animal spends at least 95% of its time."""
_DECIMETRES_PER_METRE = 10
_BIN_WIDTH_MANTISSAS = (1, 2, 5, 10)


def compute_time_at_depth(binned: BinnedReadings, subsets_by_name: Mapping[str, Subsets]) -> pd.DataFrame:
    """Compute one animal's fraction of time in bins of 0.1 m, which `merge_depth_bins` can widen.

    Args:
        binned: The animal's depths, in metres. A negative depth counts as 0.
        subsets_by_name: The subsets of time, by their value of `by`.

    Returns:
        by, level, decimetre (the top of the bin) and share, which sums to 1 for each level. Empty bins have no row.
    """
    # Rounding keeps a value on a bin edge, such as 0.7 stored as float32, out of the bin above it.
    decimetres = np.floor((binned.values.clip(min=0) * _DECIMETRES_PER_METRE).round(2)).astype(int)
    tables = []
    for name, subsets in subsets_by_name.items():
        histograms = compute_histograms(binned, subsets).tocoo()
        shares = histograms.data / histograms.sum(axis=1)[histograms.row]
        table = pd.DataFrame({"level": histograms.row, "decimetre": decimetres[histograms.col], "share": shares})
        table = table.groupby(["level", "decimetre"], as_index=False).sum()
        tables.append(table.assign(by=name, level=np.array(subsets.levels)[table["level"]]))
    return pd.concat(tables, ignore_index=True)


def merge_depth_bins(time_at_depth: pd.DataFrame, max_q95_m: float) -> pd.DataFrame:
    """Merge bins of 0.1 m into the narrowest round bins of which `MAX_MAIN_BINS` extend below `max_q95_m`.

    Args:
        time_at_depth: The results of `compute_time_at_depth` for all animals, with the column `animal`.
        max_q95_m: The maximum over animals of the 95th percentile of depth.

    Returns:
        animal, by, level, top and bottom (metres), and share.
    """
    min_width = math.floor(max(max_q95_m, 0) * _DECIMETRES_PER_METRE / MAX_MAIN_BINS) + 1
    power = 10 ** math.floor(math.log10(min_width))
    width = next(mantissa * power for mantissa in _BIN_WIDTH_MANTISSAS if mantissa * power >= min_width)
    table = time_at_depth.assign(top=time_at_depth["decimetre"] // width * width)
    table = table.groupby(["animal", "by", "level", "top"], sort=False)["share"].sum().reset_index()
    return table.assign(top=table["top"] / _DECIMETRES_PER_METRE, bottom=(table["top"] + width) / _DECIMETRES_PER_METRE)
