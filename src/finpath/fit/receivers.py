"""Each deployment's range, and whether it failed, from steps at which another receiver placed the animal.

A receiver's range cannot be told from the animal's distance by its own detections. So only steps at which some other
receiver detected the animal are used. Each animal also has its own error in each receiver's range, which is
integrated out, so that one animal can never pin a range down.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, logsumexp, ndtr, softmax

from finpath.algorithms.hmm.forward_backward import ZeroLikelihoodError
from finpath.algorithms.hmm.observation_tables import compute_node_curves
from finpath.config.algorithm import Algorithm
from finpath.fit.objective import SegmentLikelihood
from finpath.fit.segments import FitSegment
from finpath.model.detection import compute_stationary_rate
from finpath.model.ensemble import Ensemble, get_deployment_names, sample_antithetic_normals
from finpath.model.parameters import PARAMETERS, get_fit_weight

_LOG_RANGES = np.linspace(-1.5, 1.5, 21)
"""The grid on which the posterior of a deployment's log range is evaluated."""


def fit_receivers(
    ensemble: Ensemble, likelihood: SegmentLikelihood, segments: Sequence[FitSegment], detecting_deployments: set[int]
) -> dict[str, np.ndarray]:
    """Estimate the receivers' parameters by one step of expectation-maximisation.

    Args:
        ensemble: The members, with all receivers alike.
        likelihood: The state space.
        segments: The segments to use, sorted by animal.
        detecting_deployments: Those that detected any animal, and so did not fail.

    Returns:
        `receiver_range` and `receiver_is_working`, with shape (deployments, members): the median, then draws.
    """
    space = likelihood.space
    pairs = space.receiver_geometry.pairs
    names = get_deployment_names(space.site.deployments)
    estimate = {name: float(ensemble.parameters[name][0]) for name in PARAMETERS}
    may_have_failed = ~np.isin(np.arange(len(names)), list(detecting_deployments))
    # A receiver with no detections must not repel the animals, or its failure could never show.
    members = ensemble.replace_parameters(receiver_is_working=~may_have_failed[:, None])
    # Another receiver's detection shows that the step held a transmission.
    trials = ensemble.repeat_estimate(len(_LOG_RANGES))
    trials = trials.replace_parameters(receiver_range=np.exp(_LOG_RANGES), missed_ping_probability=0)
    state_fractions = [state.fraction * (state.name == "swimming") for state in space.states[:-1]]
    rates = compute_stationary_rate(np.einsum("psg,s->pg", compute_node_curves(space, trials), state_fractions), trials)
    rates = rates.clip(estimate["false_detection_probability"], 1 - estimate["false_detection_probability"])
    sum_by_deployment = sparse.csr_array(
        (np.ones(len(pairs.node)), (pairs.deployment, np.arange(len(pairs.node)))), shape=(len(names), len(pairs.node))
    )
    # An animal's error at a receiver has four independent parts of equal variance, on average over bearings.
    animal_error = _compute_log_normal_weights(_LOG_RANGES[:, None] - _LOG_RANGES, 2 * estimate["range_error_sd"])
    log_posterior = np.tile(_compute_log_normal_weights(_LOG_RANGES, estimate["receiver_sd"]), (len(names), 1))
    for detected, missed in _iterate_expected_counts(members, likelihood, segments):
        terms = detected[:, None] * np.log(rates) + missed[:, None] * np.log1p(-rates)
        log_likelihood = get_fit_weight() * (sum_by_deployment @ terms)
        log_posterior += logsumexp(log_likelihood[:, None, :] + animal_error, axis=2)

    # A failed receiver has a likelihood of 1 for its record of no detections.
    failure_log_odds = logit(estimate["receiver_failure_probability"]) - logsumexp(log_posterior, axis=1)
    failure_probability = may_have_failed * expit(failure_log_odds)
    posterior = softmax(log_posterior, axis=1)
    mean = posterior @ _LOG_RANGES
    sd = np.sqrt(np.maximum(posterior @ _LOG_RANGES**2 - mean**2, 0))
    normals = np.array(
        [np.append(0, sample_antithetic_normals(len(ensemble) - 1, 0, "receiver", name)) for name in names]
    )
    return {
        "receiver_range": np.exp(mean[:, None] + sd[:, None] * normals),
        "receiver_is_working": (ndtr(normals) >= failure_probability[:, None]).astype(float),
    }


def _compute_log_normal_weights(deviations: np.ndarray, sd: float) -> np.ndarray:
    log_density = -0.5 * (deviations / max(sd, 1e-6)) ** 2
    return log_density - logsumexp(log_density, axis=-1, keepdims=True)


def _iterate_expected_counts(
    ensemble: Ensemble, likelihood: SegmentLikelihood, segments: Sequence[FitSegment]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield for each animal the expected numbers of detections and of misses at each node-deployment pair."""
    pairs = likelihood.space.receiver_geometry.pairs
    all_states = np.ones((1, len(likelihood.space.states)))
    recursions = likelihood.iterate_recursions(ensemble, likelihood.build_sequences(segments, Algorithm.ACPF))
    for _, animal_recursions in groupby(recursions, lambda item: item[0].animal):
        detected = np.zeros(len(pairs.node))
        missed = np.zeros(len(pairs.node))
        for _, recursion in animal_recursions:
            sequence = recursion.sequence
            steps = np.unique(sequence.detection_steps)
            if not len(steps):
                continue
            with suppress(ZeroLikelihoodError):
                (posterior,) = likelihood.compute_posteriors(recursion, all_states)
                posterior = posterior[sequence.find_solver_steps(steps)]
                is_operating, is_detected = sequence.build_receiver_masks(steps)
                is_placed_by_another = is_detected.sum(axis=1, keepdims=True) > is_detected
                for counts, outcome in ((detected, is_detected), (missed, is_operating & ~is_detected)):
                    selector = sparse.csr_array((outcome & is_placed_by_another).T.astype(np.float32))
                    counts += (selector @ posterior)[pairs.deployment, pairs.node]
        yield detected, missed
