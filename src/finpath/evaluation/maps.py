"""Score an estimated map of space use against the true one.

Both maps have shape (rows, columns) on the same grid, with NaN on land. They are normalised before comparison.
"""

import numpy as np
import pandas as pd

from finpath.errors import InputError
from finpath.grid.grid import Grid
from finpath.grid.isopleths import compute_isopleth_masks


def compute_true_use(grid: Grid, truth: pd.DataFrame) -> np.ndarray:
    """Compute the fraction of the true positions in each cell.

    Args:
        grid: Grid whose water contains every position.
        truth: Columns x and y, in metres.

    Returns:
        A map that sums to 1, with NaN on land, shape (rows, columns).
    """
    cells = grid.cells_at(truth["x"], truth["y"])
    is_outside_water = (cells < 0) | ~grid.water.ravel()[cells]
    if is_outside_water.any() or not len(cells):
        raise InputError(
            f"{is_outside_water.sum()} of {len(cells)} true positions are not in the grid's water: widen the grid"
        )
    counts = np.bincount(cells, minlength=grid.water.size).reshape(grid.shape)
    return np.where(grid.water, counts / len(cells), np.nan)


def compute_total_variation(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Compute the total variation distance between two maps.

    Args:
        estimate: Estimated map.
        truth: Reference map.

    Returns:
        The fraction of use that is in the wrong cell, from 0 to 1.
    """
    estimated_use, true_use = _normalise_maps(estimate, truth)
    return float(np.abs(estimated_use - true_use).sum() / 2)


def compute_range_overlap(estimate: np.ndarray, truth: np.ndarray, level: float = 0.95) -> float:
    """Compute the intersection over union (Jaccard index) of the two maps' isopleths at `level`."""
    estimated_use, true_use = _normalise_maps(estimate, truth)
    estimated_range = _compute_range_mask(estimated_use, level)
    true_range = _compute_range_mask(true_use, level)
    return float((estimated_range & true_range).sum() / (estimated_range | true_range).sum())


def compute_range_coverage(estimate: np.ndarray, truth: np.ndarray, level: float = 0.95) -> float:
    """Compute the fraction of true use that lies within an isopleth of the estimate.

    Args:
        estimate: Estimated map.
        truth: True map.
        level: Fraction of the estimated use that the isopleth contains.

    Returns:
        A fraction, which is near `level` for a calibrated estimate.
    """
    estimated_use, true_use = _normalise_maps(estimate, truth)
    return float(true_use[_compute_range_mask(estimated_use, level)].sum())


def compute_patter_skills(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Compute the five skill scores of the R package patter.

    These are the mean bias (`mb`), mean absolute error (`me`), root mean square error (`rmse`), Spearman's rank
    correlation (`R`, which is NaN if either map is constant) and the index of agreement (`d`).
    """
    estimated_use, true_use = _normalise_maps(estimate, truth)
    errors = estimated_use - true_use
    absolute_error = np.abs(errors).sum()
    reference_deviation = 2 * np.abs(true_use - true_use.mean()).sum()
    if absolute_error == 0:
        agreement = 1.0
    elif absolute_error <= reference_deviation:
        agreement = 1 - absolute_error / reference_deviation
    else:
        agreement = reference_deviation / absolute_error - 1

    rank_correlation = np.nan
    if np.ptp(estimated_use) and np.ptp(true_use):
        rank_correlation = np.corrcoef([pd.Series(estimated_use).rank(), pd.Series(true_use).rank()])[0, 1]
    return {
        "mb": float(np.mean(errors)),
        "me": float(absolute_error / len(true_use)),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "R": float(rank_correlation),
        "d": float(agreement),
    }


def map_scores(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Compute every score of an estimated map.

    Args:
        estimate: Estimated map, shape (rows, columns), with NaN on land.
        truth: True map on the same grid.

    Returns:
        total_variation, overlap50, overlap95, range_coverage, and the scores of `compute_patter_skills`.
    """
    return {
        "total_variation": compute_total_variation(estimate, truth),
        "overlap50": compute_range_overlap(estimate, truth, 0.5),
        "overlap95": compute_range_overlap(estimate, truth, 0.95),
        "range_coverage": compute_range_coverage(estimate, truth),
        **compute_patter_skills(estimate, truth),
    }


def _normalise_maps(estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normalise both maps over the cells that are water in either, so that use on the other's land is an error."""
    if estimate.shape != truth.shape:
        raise InputError(
            f"estimate has shape {estimate.shape} and truth has shape {truth.shape}: use one grid for both"
        )
    water = ~(np.isnan(estimate) & np.isnan(truth))
    estimated_use = np.nan_to_num(estimate[water].astype(float))
    true_use = np.nan_to_num(truth[water].astype(float))
    if not (estimated_use.sum() > 0 and true_use.sum() > 0):
        raise InputError(
            f"estimate sums to {estimated_use.sum():g} and truth to {true_use.sum():g}: both sums must be positive"
        )
    return estimated_use / estimated_use.sum(), true_use / true_use.sum()


def _compute_range_mask(use: np.ndarray, level: float) -> np.ndarray:
    if not 0 < level <= 1:
        raise InputError(f"isopleth level {level}: give a number above 0 and up to 1, such as 0.95")
    [mask] = compute_isopleth_masks(use, [level])
    return mask
