"""Check the clusters against a Gaussian hidden Markov model (HMM), in which a day depends on the day before."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit
lazy from sklearn.metrics import adjusted_rand_score

from finpath.behaviour.pca import rotate_to_principal_axes

_VARIANCE_FRACTION = 0.9
_MIN_SD_FRACTION = 0.1  # of a component's overall SD, so that a state cannot collapse onto a few days
_MAX_ITERATIONS = 500
_RELATIVE_TOLERANCE = 1e-6
_PSEUDOCOUNT = 1e-6


class HmmCheck(NamedTuple):
    """The fitted HMM, compared with the clusters."""

    states: np.ndarray
    """Each day's most probable state, numbered as the cluster that initialised it, shape (days,)."""
    stay_probabilities: pd.Series
    """By cluster number, the probability that its state continues to the next day."""
    summary: pd.DataFrame
    """One row: days, components, agreement, adjusted_rand, bic_hmm, bic_mixture and converged."""


class _Fit(NamedTuple):
    posteriors: np.ndarray
    transitions: np.ndarray
    log_likelihood: float
    converged: bool


def check_clusters_with_hmm(points: np.ndarray, clusters: np.ndarray, has_previous: np.ndarray) -> HmmCheck:
    """Fit an HMM with one state for each cluster by expectation-maximisation (EM), starting from the clusters.

    The states are normal with diagonal covariance in the leading principal components. A mixture of the same
    distributions with independent days is fitted too: a lower BIC for the HMM is evidence that behaviours persist.

    Args:
        points: Standardised features, shape (days, features).
        clusters: Each day's cluster number, shape (days,).
        has_previous: Whether the preceding row is the same animal's previous day, shape (days,).

    Returns:
        The states and their agreement with `clusters`.
    """
    scores = rotate_to_principal_axes(points)
    cumulative_variances = scores.var(axis=0).cumsum()
    component_count = int(np.searchsorted(cumulative_variances, _VARIANCE_FRACTION * cumulative_variances[-1])) + 1
    scores = scores[:, :component_count]
    cluster_ids, labels = np.unique(clusters, return_inverse=True)
    k = len(cluster_ids)
    hmm = _fit_hmm(scores, labels, has_previous)
    mixture = _fit_hmm(scores, labels, np.zeros_like(has_previous))
    states = cluster_ids[hmm.posteriors.argmax(axis=1)]
    mixture_parameter_count = 2 * k * component_count + k - 1
    summary = {
        "days": len(points),
        "components": component_count,
        "agreement": np.mean(states == clusters),
        "adjusted_rand": adjusted_rand_score(clusters, states),
        "bic_hmm": (mixture_parameter_count + k * (k - 1)) * np.log(len(points)) - 2 * hmm.log_likelihood,
        "bic_mixture": mixture_parameter_count * np.log(len(points)) - 2 * mixture.log_likelihood,
        "converged": hmm.converged and mixture.converged,
    }
    # A state that no day follows has no estimate of its transitions.
    is_followed = hmm.posteriors[:-1][has_previous[1:]].sum(axis=0) >= 0.5
    stay_probabilities = pd.Series(hmm.transitions.diagonal(), cluster_ids).where(is_followed)
    return HmmCheck(states, stay_probabilities, pd.DataFrame([summary]))


def _fit_hmm(scores: np.ndarray, labels: np.ndarray, has_previous: np.ndarray) -> _Fit:
    """Run the Baum-Welch algorithm from `labels`. If no day has a previous day, this fits a mixture."""
    posteriors = np.eye(labels.max() + 1)[labels]
    # EM never leaves a probability of 0, so every transition and initial state starts with a count of 1.
    transition_counts = posteriors[:-1][has_previous[1:]].T @ posteriors[has_previous] + 1
    initial_counts = posteriors[~has_previous].sum(axis=0) + 1
    min_variances = (_MIN_SD_FRACTION * scores.std(axis=0)) ** 2
    log_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        weights = posteriors / (posteriors.sum(axis=0) + _PSEUDOCOUNT)
        squared_residuals = (scores[:, None] - weights.T @ scores) ** 2
        variances = np.maximum(np.einsum("ds,dsc->sc", weights, squared_residuals), min_variances)
        log_densities = -(squared_residuals / variances + np.log(2 * np.pi * variances)).sum(axis=2) / 2
        transitions = transition_counts / transition_counts.sum(axis=1, keepdims=True)
        previous_log_likelihood = log_likelihood
        posteriors, transition_counts, log_likelihood = run_forward_backward(
            log_densities, initial_counts / initial_counts.sum(), transitions, has_previous
        )
        transition_counts += _PSEUDOCOUNT
        initial_counts = posteriors[~has_previous].sum(axis=0) + _PSEUDOCOUNT
        if log_likelihood - previous_log_likelihood < _RELATIVE_TOLERANCE * abs(log_likelihood):
            return _Fit(posteriors, transitions, log_likelihood, True)
    return _Fit(posteriors, transitions, log_likelihood, False)


def run_forward_backward(
    log_densities: np.ndarray, initial: np.ndarray, transitions: np.ndarray, has_previous: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Compute the posterior of an HMM over one or more concatenated sequences.

    Args:
        log_densities: The log density of each day in each state, shape (days, states).
        initial: The positive state probabilities on the first day of a sequence, shape (states,).
        transitions: The positive probabilities from each state (rows) to each state, shape (states, states).
        has_previous: False on the first day of each sequence, shape (days,).

    Returns:
        The state probabilities, shape (days, states); the expected transition counts, shape (states, states); and the
        log-likelihood.
    """
    offsets = log_densities.max(axis=1)
    densities = np.exp(log_densities - offsets[:, None])
    forward, backward, scales = _compute_messages(densities, initial, transitions, has_previous)
    next_terms = (densities * backward / scales[:, None])[has_previous]
    transition_counts = transitions * (forward[:-1][has_previous[1:]].T @ next_terms)
    return forward * backward, transition_counts, float(offsets.sum() + np.log(scales).sum())


@njit(cache=True, nogil=True)
def _compute_messages(
    densities: np.ndarray, initial: np.ndarray, transitions: np.ndarray, has_previous: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scaled forward and backward messages, and each day's scale factor."""
    day_count, state_count = densities.shape
    forward = np.zeros((day_count, state_count))
    backward = np.zeros((day_count, state_count))
    scales = np.zeros(day_count)
    for day in range(day_count):
        for state in range(state_count):
            if has_previous[day]:
                for previous in range(state_count):
                    forward[day, state] += forward[day - 1, previous] * transitions[previous, state]
            else:
                forward[day, state] = initial[state]
            forward[day, state] *= densities[day, state]
            scales[day] += forward[day, state]
        for state in range(state_count):
            forward[day, state] /= scales[day]
    for day in range(day_count - 1, -1, -1):
        for state in range(state_count):
            if day + 1 < day_count and has_previous[day + 1]:
                for following in range(state_count):
                    message = densities[day + 1, following] * backward[day + 1, following] / scales[day + 1]
                    backward[day, state] += transitions[state, following] * message
            else:
                backward[day, state] = 1
    return forward, backward, scales
