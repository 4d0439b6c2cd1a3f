"""The choice among depth models, by how well each predicts held-out detections.

The likelihood cannot make this choice. It rewards any path that explains a smooth depth series, on a good bathymetry
or a bad one.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from finpath.algorithms.hmm.simd import LANES
from finpath.config.algorithm import Algorithm
from finpath.config.model import Model
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.segments import FOLD_COUNT, FitSegment, build_fold_masks
from finpath.model.depth import compute_half_width
from finpath.model.ensemble import Ensemble
from finpath.model.parameters import DEPTH_ERROR_FACTORS, DEPTH_WEIGHTS, get_default

_MIN_BLOCK_STEPS = 30
_MAX_BLOCK_STEPS = 720


class DepthModels(NamedTuple):
    """The candidate depth models. The first ignores depth, the second is pelagic, and the others are benthic."""

    error_factor: np.ndarray
    weight: np.ndarray
    is_benthic: np.ndarray

    def compute_prior(self) -> np.ndarray:
        """Share the prior probability equally between benthic models and the others."""
        return np.where(self.is_benthic, 0.5 / self.is_benthic.sum(), 0.5 / (~self.is_benthic).sum())


def list_depth_models(model: Model) -> DepthModels:
    """List the candidates for `model`. A published window may be widened or down-weighted, but not narrowed."""
    if model.ensemble:
        benthic = list(product(DEPTH_ERROR_FACTORS, DEPTH_WEIGHTS))
    else:
        benthic = list(product([factor for factor in DEPTH_ERROR_FACTORS if factor >= 1], [*DEPTH_WEIGHTS, 1.0]))
    error_factor, weight = np.transpose([(1, 0), (1, np.median(DEPTH_WEIGHTS)), *benthic])
    return DepthModels(error_factor, weight, np.arange(len(weight)) >= 2)


def assign_depth_models(ensemble: Ensemble, indices: np.ndarray, median_depth_m: float) -> Ensemble:
    """Give each member the candidate at its entry of `indices`.

    The bathymetry's error gets the same scale as a reading's, since held-out detections cannot tell the two apart.
    """
    assert ensemble.model.depth is not None
    candidates = list_depth_models(ensemble.model)
    half_width_m = compute_half_width(ensemble.model.depth, median_depth_m)
    return ensemble.replace_parameters(
        depth_error_m=(candidates.error_factor[indices] - 1) * half_width_m,
        depth_weight=candidates.weight[indices],
        bottom_probability=candidates.is_benthic[indices] * get_default("bottom_probability"),
        bathymetry_sd_m=candidates.error_factor[indices] * half_width_m / 2,
    )


def score_depth_models(
    ensemble: Ensemble, likelihood: SegmentLikelihood, segments: Sequence[FitSegment], median_depth_m: float
) -> np.ndarray:
    """Score each candidate by two-fold cross-validation, in blocks as long as the animal's own detection gaps.

    All candidates share one schedule of solver steps.

    Returns:
        Shape (segments, candidates): the log probability of the held-out detections, less that without depths.
    """
    candidate_count = len(list_depth_models(ensemble.model).weight)
    trials = assign_depth_models(ensemble.repeat_estimate(LANES), np.arange(LANES) % candidate_count, median_depth_m)
    block_steps = _choose_block_steps(segments)
    scores = FOLD_COUNT * likelihood.compute_totals(trials, likelihood.build_sequences(segments, Algorithm.ACDCPF))
    for fold in range(FOLD_COUNT):
        training = {
            segment: likelihood.build_sequence(segment, Algorithm.ACDCPF, build_fold_masks(segment, block_steps)[fold])
            for segment in segments
        }
        scores -= likelihood.compute_totals(trials, training)
    return np.nan_to_num(scores - scores[:, :1])[:, :candidate_count]


def _choose_block_steps(segments: Sequence[FitSegment]) -> int:
    """Return the length-weighted median of the gaps between detections, within limits."""
    gaps = np.sort(np.concatenate([np.diff(segment.timeline.detected_steps) for segment in segments] + [[1]]))
    return int(np.clip(gaps[np.searchsorted(gaps.cumsum(), gaps.sum() / 2)], _MIN_BLOCK_STEPS, _MAX_BLOCK_STEPS))


def compute_model_probabilities(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Update the candidates' `prior` by their held-out log `scores`, both of shape (candidates,)."""
    with np.errstate(divide="ignore"):
        return softmax(scores + np.log(prior))


def resample_systematic(weights: np.ndarray, sample_count: int) -> np.ndarray:
    """Draw indices into `weights`, which sum to 1, by systematic resampling. They are ordered by descending weight."""
    order = np.argsort(-weights, kind="stable")
    quantiles = (np.arange(sample_count) + 0.5) / sample_count
    return order[np.searchsorted(weights[order].cumsum(), quantiles)]
