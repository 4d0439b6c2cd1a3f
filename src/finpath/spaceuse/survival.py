"""The Cormack-Jolly-Seber (CJS) model of animals that pass gates in order.

An animal that has reached one gate survives the reach to the next with probability φ, and is detected there with
probability p. The probability of never being detected after gate j is χ_j = 1 − φ_(j+1) + φ_(j+1) (1 − p_(j+1))
χ_(j+1). Estimates are by maximum likelihood with φ and p in [0, 1], and intervals are from the profile likelihood.

Animals that are released in the same reach form a cohort. Those of a later reach swim only part of it, so each cohort
has its own probability ψ of surviving from release to its first gate, and shares φ and p from there on.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import chdtri

_EFFICIENCY_COLUMNS = ["efficiency", "efficiency_lower", "efficiency_upper"]
_SURVIVAL_COLUMNS = ["survival", "survival_lower", "survival_upper"]
_CUMULATIVE_SURVIVAL_COLUMNS = ["reached", "reached_lower", "reached_upper"]
_PROFILE_THRESHOLD = chdtri(1, 0.05) / 2
"""The decrease in log-likelihood at the bounds of a 95% interval."""
_BOUNDARY_MARGIN = 1e-7
"""The optimizer keeps probabilities this far from 0 and 1."""


class _ProfileEstimate(NamedTuple):
    value: float
    lower: float
    upper: float


def estimate_survival(
    histories: np.ndarray, counts_from_release: np.ndarray, entry_gates: np.ndarray | None = None
) -> pd.DataFrame:
    """Estimate detection efficiency and apparent survival at each gate.

    Nothing is identifiable at the last gate with any detection, where p and φ are confounded. Nor is survival into or
    out of a gate with no detections.

    Args:
        histories: Whether each gate detected each animal, shape (animals, gates).
        counts_from_release: Whether each animal is at risk from its release, shape (animals,). The others are
            conditioned on their first detection.
        entry_gates: The index of the first gate after each animal's release, shape (animals,). By default 0. No
            earlier gate may have detected the animal.

    Returns:
        A row for each gate with efficiency (p), survival (φ) and reached (survival from release of the animals
        released before it), each followed by the `_lower` and `_upper` bounds of its 95% interval. Values that are not
        identifiable are NaN.
    """
    columns = [*_EFFICIENCY_COLUMNS, *_SURVIVAL_COLUMNS, *_CUMULATIVE_SURVIVAL_COLUMNS]
    table = pd.DataFrame(np.nan, index=range(histories.shape[1]), columns=columns)
    active_gates = np.flatnonzero(histories.any(axis=0))
    if len(active_gates) < 2:
        return table
    entry_reaches = np.searchsorted(active_gates, np.zeros(len(histories)) if entry_gates is None else entry_gates)
    model = _CormackJollySeber(histories[:, active_gates], np.where(counts_from_release, entry_reaches, -1))
    for reach, gate in enumerate(active_gates[:-1]):
        if not model.arrival_counts[reach] or not model.survivor_counts[reach + 1]:
            continue
        table.loc[gate, _EFFICIENCY_COLUMNS] = list(model.estimate_efficiency(reach))
        previous_active_gate = active_gates[reach - 1] if reach else -1
        if gate == previous_active_gate + 1 and model.survivor_counts[reach]:
            table.loc[gate, _SURVIVAL_COLUMNS] = list(model.estimate_reach_survival(reach))
        if (cumulative_survival := model.estimate_cumulative_survival(reach)) is not None:
            table.loc[gate, _CUMULATIVE_SURVIVAL_COLUMNS] = list(cumulative_survival)
    return table


class _CormackJollySeber:
    """The model's likelihood, from its sufficient statistics.

    Reach j ends at gate j. The parameter vector is φ for each reach, then p for each gate but the last, whose p is
    absorbed in the last φ, then ψ for each cohort after reach 0. The ψ of reach 0 is its φ.

    Args:
        histories: Capture histories of shape (animals, gates).
        entry_reaches: The reach in which each animal was released, or −1 to condition on its first detection.

    Attributes:
        survivor_counts: For each reach, the number of animals known to have passed through all of it.
        arrival_counts: For each gate, the number of animals known to have been alive both before it and at it.
    """

    def __init__(self, histories: np.ndarray, entry_reaches: np.ndarray) -> None:
        gate_count = histories.shape[1]
        gates = np.arange(gate_count)
        is_detected = histories.any(axis=1)
        last_gates = np.where(is_detected, gate_count - 1 - histories[:, ::-1].argmax(axis=1), -1)
        is_released = (entry_reaches >= 0) & (entry_reaches < gate_count)
        first_gates = np.where(is_released, entry_reaches, histories.argmax(axis=1) + 1)
        is_known_alive = (first_gates[:, None] <= gates) & (gates <= last_gates[:, None])

        self._released_counts = np.bincount(entry_reaches[is_released], minlength=gate_count)
        self._cohort_reaches = 1 + np.flatnonzero(self._released_counts[1:])
        redetected_counts = np.bincount(entry_reaches[is_released & is_detected], minlength=gate_count)
        undetected_counts = self._released_counts - redetected_counts
        self._cohort_detected_counts = redetected_counts[self._cohort_reaches]
        self._cohort_undetected_counts = undetected_counts[self._cohort_reaches]

        self.arrival_counts = is_known_alive.sum(axis=0)
        self.survivor_counts = self.arrival_counts - np.append(0, redetected_counts[1:])
        self._detected_counts = (is_known_alive & histories).sum(axis=0)[:-1]
        self._missed_counts = self.arrival_counts[:-1] - self._detected_counts
        last_detected_counts = np.bincount(last_gates[is_detected], minlength=gate_count)
        self._last_detected_counts = np.append(undetected_counts[0], last_detected_counts[:-1])

    def estimate_efficiency(self, gate: int) -> _ProfileEstimate:
        """Estimate p at `gate`."""
        return self._estimate_mean_product([[len(self.survivor_counts) + gate]], np.ones(1))

    def estimate_reach_survival(self, reach: int) -> _ProfileEstimate:
        """Estimate φ in `reach`."""
        return self._estimate_mean_product([[reach]], np.ones(1))

    def estimate_cumulative_survival(self, gate: int) -> _ProfileEstimate | None:
        """Estimate survival to `gate` of all the animals released before it, or return None if not identifiable."""
        entry_reaches = np.flatnonzero(self._released_counts[: gate + 1])
        if not len(entry_reaches) or not self.survivor_counts[entry_reaches[0] + 1 : gate + 1].all():
            return None
        if not self.arrival_counts[entry_reaches].all():
            return None
        cohort_indices = 2 * len(self.survivor_counts) - 1 + np.searchsorted(self._cohort_reaches, entry_reaches)
        factor_indices = [
            [cohort_index if reach else 0, *range(reach + 1, gate + 1)]
            for reach, cohort_index in zip(entry_reaches, cohort_indices, strict=True)
        ]
        return self._estimate_mean_product(factor_indices, self._released_counts[entry_reaches])

    def _estimate_mean_product(self, factor_indices: list[list[int]], weights: np.ndarray) -> _ProfileEstimate:
        """Estimate the weighted mean of some products of parameters, with its 95% profile-likelihood interval."""
        is_factor = np.array([np.isin(np.arange(len(self._mle)), indices) for indices in factor_indices])
        min_log_likelihood = self._compute_log_likelihood(self._mle)[0] - _PROFILE_THRESHOLD
        confidence_region = {
            "type": "ineq",
            "fun": lambda parameters: self._compute_log_likelihood(parameters)[0] - min_log_likelihood,
            "jac": lambda parameters: self._compute_log_likelihood(parameters)[1],
        }

        def compute_terms(parameters: np.ndarray) -> np.ndarray:
            return weights / weights.sum() * np.where(is_factor, parameters, 1).prod(axis=1)

        def find_bound(sign: int) -> float:
            """Return the mean's minimum in the confidence region if `sign` is 1, or its maximum if `sign` is −1."""

            def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
                signed_terms = sign * compute_terms(parameters)
                return signed_terms.sum(), signed_terms @ is_factor / parameters

            optimum = _minimize_over_probabilities(compute_objective, self._mle.clip(0.01, 0.99), [confidence_region])
            return float(compute_terms(optimum).sum())

        estimate = float(compute_terms(self._mle).sum())
        return _ProfileEstimate(estimate, min(find_bound(1), estimate), max(find_bound(-1), estimate))

    @cached_property
    def _mle(self) -> np.ndarray:
        """The maximum-likelihood estimate of the parameter vector."""

        def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_likelihood, gradient = self._compute_log_likelihood(parameters)
            return -log_likelihood / self.arrival_counts.sum(), -gradient / self.arrival_counts.sum()

        initial_parameters = np.full(2 * len(self.survivor_counts) - 1 + len(self._cohort_reaches), 0.7)
        return _minimize_over_probabilities(compute_objective, initial_parameters, [], tolerance=1e-13)

    def _compute_log_likelihood(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-likelihood and its gradient."""
        reach_count = len(self.survivor_counts)
        phi, p, psi = np.split(parameters, [reach_count, 2 * reach_count - 1])
        miss_probability = np.append(1 - p, 0)
        chi = np.ones(reach_count + 1)
        for reach in reversed(range(reach_count)):
            chi[reach] = 1 - phi[reach] + phi[reach] * miss_probability[reach] * chi[reach + 1]
        cohorts = self._cohort_reaches
        cohort_chi = 1 - psi + psi * miss_probability[cohorts] * chi[cohorts + 1]
        log_likelihood = (
            self.survivor_counts @ np.log(phi)
            + self._detected_counts @ np.log(p)
            + self._missed_counts @ np.log(1 - p)
            + self._last_detected_counts @ np.log(chi[:-1])
            + self._cohort_detected_counts @ np.log(psi)
            + self._cohort_undetected_counts @ np.log(cohort_chi)
        )

        # Reverse-mode differentiation of the recursion for χ.
        cohort_chi_gradient = self._cohort_undetected_counts / cohort_chi
        entry_gradient = np.bincount(cohorts, cohort_chi_gradient * psi, reach_count)
        chi_gradient = self._last_detected_counts / chi[:-1]
        for reach in range(reach_count - 1):
            chi_gradient[reach + 1] += (chi_gradient[reach] * phi[reach] + entry_gradient[reach]) * miss_probability[
                reach
            ]
        arrival_gradient = miss_probability * chi[1:] - 1
        miss_gradient = (chi_gradient * phi + entry_gradient) * chi[1:]
        phi_gradient = self.survivor_counts / phi + chi_gradient * arrival_gradient
        p_gradient = self._detected_counts / p - self._missed_counts / (1 - p) - miss_gradient[:-1]
        psi_gradient = self._cohort_detected_counts / psi + cohort_chi_gradient * arrival_gradient[cohorts]
        return log_likelihood, np.concatenate([phi_gradient, p_gradient, psi_gradient])


def _minimize_over_probabilities(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    initial_parameters: np.ndarray,
    constraints: Sequence[Mapping[str, object]],
    tolerance: float = 1e-7,
) -> np.ndarray:
    """Minimize `objective`, which returns a value and its gradient, by SLSQP with every parameter in (0, 1)."""
    return minimize(
        objective,
        initial_parameters,
        jac=True,
        method="SLSQP",
        bounds=[(_BOUNDARY_MARGIN, 1 - _BOUNDARY_MARGIN)] * len(initial_parameters),
        constraints=constraints,
        options={"ftol": tolerance, "maxiter": 500},
    ).x
