"""A reference implementation of the forward–backward algorithm, against which the optimised solvers are tested."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import logsumexp


def run_forward_backward(
    log_likelihood: np.ndarray, transition_matrices: Sequence[sparse.csr_array]
) -> tuple[np.ndarray, float]:
    """Compute the smoothing distributions of a hidden Markov model in log space.

    Args:
        log_likelihood: (steps, states), with the log prior added to its first row.
        transition_matrices: Element [t][i, j] is the probability of moving from state i at step t to state j at the
            next step. Every row and every column must have a nonzero entry.

    Returns:
        The (steps, states) posterior probabilities, and the log of the total weight of all paths.
    """
    log_forward = log_likelihood.copy()
    log_backward = np.zeros_like(log_likelihood)
    for step in range(1, len(log_forward)):
        # Equation 16 of Lavender et al. (2023), summed over all previous states instead of a sample of them.
        log_forward[step] += _multiply_in_log_space(transition_matrices[step - 1].T.tocsr(), log_forward[step - 1])
    for step in reversed(range(len(log_forward) - 1)):
        log_message = log_backward[step + 1] + log_likelihood[step + 1]
        log_backward[step] = _multiply_in_log_space(transition_matrices[step], log_message)
    log_weight = float(logsumexp(log_forward[-1]))
    return np.exp(log_forward + log_backward - log_weight), log_weight


def _multiply_in_log_space(matrix: sparse.csr_array, log_vector: np.ndarray) -> np.ndarray:
    """Compute log(matrix @ exp(log_vector)) without underflow."""
    return np.logaddexp.reduceat(np.log(matrix.data) + log_vector[matrix.indices], matrix.indptr[:-1])
