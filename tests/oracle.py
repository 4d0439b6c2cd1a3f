"""A test oracle for the published model: dense transition matrices, float64 logarithms and no pruning."""

from itertools import product

import numpy as np
from recursions import run_forward_backward
from scipy import sparse

from finpath.config import parse_config
from finpath.grid.detours import BLOCKED, LENGTH_UNITS_PER_CELL, STRAIGHT, compute_move_codes
from finpath.model.stencil import build_stencil, select_stencil_rows

STATES = {
    "active": {"kernel": "gamma", "shape": 2, "scale": 60},
    "resting": {"kernel": "logistic", "alpha": 7.5, "beta": 0.3, "floor": 1e-4},
}


def make_config(mobility=300, states=STATES, detection_range=250, **settings):
    """Build a configuration of the published model in which nothing is left to fit."""
    model = {
        "errors": "independent",
        "detection": {"range": detection_range, "alpha": 2, "beta": 0.015},
        "movement": {"mobility": mobility, "states": states},
        "depth": {"error": 6},
    }
    return parse_config(model | settings, None)


class Oracle:
    """The hidden Markov model of one segment. Its states are the water cells, and `cells` has their grid indices."""

    def __init__(self, observations, segment, movement):
        grid = observations.grid
        stencil = build_stencil(movement, grid.cell_size)
        self.cells = np.flatnonzero(grid.water)
        self.weights = _build_dense_kernels(grid, stencil, self.cells)
        self.transition_matrices = self.weights / self.weights.sum(axis=2, keepdims=True)
        steps = range(segment.start, segment.stop)
        is_resting = observations.timeline.classify_resting(movement.resting_below)
        self.states = select_stencil_rows(is_resting, stencil)[steps]
        depth_likelihoods = [_compute_depth_likelihood(observations, step, self.cells) for step in steps]
        other_log_likelihoods = [
            observations.get_likelihood(observations.pattern_indices[step]).evaluate_cells(self.cells) for step in steps
        ]
        with np.errstate(divide="ignore"):
            self.log_likelihoods = np.log(depth_likelihoods) + other_log_likelihoods
        self.log_prior = 0 if segment.start == observations.timeline.release_step else -np.log(len(self.cells))

    def compute_log_joint(self, paths):
        """Compute the joint log probability of the observations and each of the (paths, steps) indices into `cells`."""
        with np.errstate(divide="ignore"):
            log_transitions = np.log(self.transition_matrices[self.states[:-1], paths[:, :-1], paths[:, 1:]])
        log_likelihoods = self.log_likelihoods[np.arange(paths.shape[1]), paths]
        return self.log_prior + log_transitions.sum(axis=1) + log_likelihoods.sum(axis=1)

    def enumerate_paths(self):
        return np.array(list(product(range(len(self.cells)), repeat=len(self.states))))

    def compute_posteriors(self):
        """Return the (steps, water cells) posterior probabilities, and the log likelihood."""
        matrices = [sparse.csr_array(matrix) for matrix in self.transition_matrices]
        posteriors, log_weight = run_forward_backward(self.log_likelihoods, [matrices[state] for state in self.states])
        return posteriors, log_weight + self.log_prior


def _build_dense_kernels(grid, stencil, cells):
    """Build the unnormalised (movement states, source cells, target cells) weights."""
    col_count = grid.shape[1]
    kernels = np.zeros((len(stencil.weights), len(cells), len(cells)))
    for source, cell in enumerate(cells):
        row, col = divmod(cell, col_count)
        codes = compute_move_codes(
            grid.open_edge_mask, grid.neighbour_mask, row, col, stencil.offsets, stencil.max_step_cells
        )
        targets = np.searchsorted(cells, cell + stencil.offsets[codes != BLOCKED] @ (col_count, 1))
        detour_weights = stencil.compute_detour_weights(codes / LENGTH_UNITS_PER_CELL)
        kernels[:, source, targets] = np.where(codes == STRAIGHT, stencil.weights, detour_weights)[:, codes != BLOCKED]
    return kernels


def _compute_depth_likelihood(observations, step, cells):
    shallowest, deepest, inlier, outlier, weight, effective_sample_fraction = (
        float(field[step]) for field in observations.depth_windows
    )
    if not weight:
        return np.ones(len(cells))
    knots = observations.bathymetry_knots[:, cells].astype(float)
    tops = knots[:-1]
    thicknesses = np.maximum(np.diff(knots, axis=0), 1e-9)
    overlaps = np.clip(np.minimum(tops + thicknesses, deepest) - np.maximum(tops, shallowest), 0, None)
    return (inlier * (overlaps / thicknesses).mean(axis=0) ** effective_sample_fraction + outlier) ** weight


def compute_total_variation(first, second):
    return np.nansum(np.abs(first - second)) / 2
