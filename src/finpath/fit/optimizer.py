"""Maximum a posteriori estimation by the BHHH method, with Laplace draws around the optimum.

One forward pass, with one parameter perturbed in each SIMD lane, gives by finite differences the score of every term
of the log likelihood. Their outer products sum to the information (Berndt, Hall, Hall and Hausman 1974). A second
pass, with a step length in each lane, is the line search. So a new parameter needs no gradient code.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from finpath.algorithms.hmm.simd import LANES
from finpath.model.ensemble import sample_antithetic_normals
from finpath.model.parameters import Prior

type Objective = Callable[[dict[str, np.ndarray]], np.ndarray]
"""From each parameter's value in each lane, to the terms of the log likelihood, with shape (terms, LANES)."""

# Steps are in standard deviations of the prior.
_FINITE_DIFFERENCE_STEP = 0.02
_MAX_STEP = 1.5
_MAX_ITERATIONS = 10
_LINE_SEARCH_LENGTHS = np.append(0, np.geomspace(0.1, 4, LANES - 1))
_TOLERANCE = 0.3
"""An increase in the log posterior below this corresponds to a move of less than a standard error."""


class Optimum(NamedTuple):
    """The result of `maximise_posterior`."""

    draws: dict[str, np.ndarray]
    """On the scale of each prior's link: the optimum, followed by LANES − 1 draws around it."""
    converged: bool


def maximise_posterior(
    objective: Objective | None,
    priors: Mapping[str, Prior],
    likelihood_weight: float,
    start: Mapping[str, np.ndarray] | None = None,
) -> Optimum:
    """Maximise `likelihood_weight` × log likelihood + log prior.

    Args:
        objective: The log likelihood's terms. Without it, the draws are from the priors.
        priors: The free parameters.
        likelihood_weight: The exponent of the power likelihood.
        start: Earlier draws, whose first values are the starting point. Others start at their prior medians.
    """
    names = list(priors)
    start = start or {}
    mean = np.array([prior.unconstrain(prior.median) for prior in priors.values()], float)
    sd = np.array([prior.sd for prior in priors.values()], float)
    lower = np.array([prior.lower for prior in priors.values()])
    upper = np.array([prior.upper for prior in priors.values()])
    point = np.array([start[name][0] if name in start else value for name, value in zip(names, mean, strict=True)])
    identity = np.eye(len(names))
    information = np.zeros_like(identity)
    converged = False

    def evaluate_terms(points: np.ndarray) -> np.ndarray:
        assert objective is not None
        values = {name: priors[name].constrain(row) for name, row in zip(names, points, strict=True)}
        return likelihood_weight * objective(values)

    iteration_count = _MAX_ITERATIONS if objective and names else 0
    for _ in range(iteration_count):
        scores = _compute_scores(evaluate_terms, point, sd)
        centred_scores = scores - scores.mean(axis=0)
        information = centred_scores.T @ centred_scores / likelihood_weight
        # A one-sided difference gives the slope half a step further on.
        gradient = scores.sum(axis=0) - (point - mean) / sd + _FINITE_DIFFERENCE_STEP / 2 * np.diag(information)
        is_free = ~(((point <= lower) & (gradient < 0)) | ((point >= upper) & (gradient > 0)))
        step = np.zeros(len(names))
        step[is_free] = np.linalg.solve((information + identity)[np.ix_(is_free, is_free)], gradient[is_free])
        step /= max(np.abs(step).max() / _MAX_STEP, 1)
        if step @ gradient / 2 < _TOLERANCE / 3:
            point = np.clip(point + step * sd, lower, upper)
            converged = True
            break
        trials = np.clip(point[:, None] + np.outer(step * sd, _LINE_SEARCH_LENGTHS), lower[:, None], upper[:, None])
        log_priors = -(((trials - mean[:, None]) / sd[:, None]) ** 2).sum(axis=0) / 2
        log_posteriors = evaluate_terms(trials).sum(axis=0) + log_priors
        point = trials[:, log_posteriors.argmax()]
        if log_posteriors.max() - log_posteriors[0] < _TOLERANCE:
            converged = True
            break

    variances, axes = np.linalg.eigh(np.linalg.inv(information + identity))
    normals = np.reshape(
        [np.append(0, sample_antithetic_normals(LANES - 1, 0, "fit", name)) for name in names], (-1, LANES)
    )
    offsets = (axes * np.sqrt(variances.clip(0))) @ axes.T @ normals
    draws = np.clip(point[:, None] + sd[:, None] * offsets, lower[:, None], upper[:, None])
    return Optimum(dict(zip(names, draws, strict=True)), converged)


def _compute_scores(
    evaluate_terms: Callable[[np.ndarray], np.ndarray], point: np.ndarray, sd: np.ndarray
) -> np.ndarray:
    """Differentiate each term per prior standard deviation. Lane 0 is unperturbed. The shape is (terms, parameters)."""
    scores = []
    for first in range(0, len(point), LANES - 1):
        perturbations = np.eye(len(point), LANES, 1 - first) * (np.arange(LANES) > 0)
        terms = evaluate_terms(point[:, None] + perturbations * _FINITE_DIFFERENCE_STEP * sd[:, None])
        scores.append((terms[:, 1:] - terms[:, :1])[:, : len(point) - first] / _FINITE_DIFFERENCE_STEP)
    return np.hstack(scores)
