"""Each approximation that a solve made, with the result of its check, for `summary.json`."""

import numpy as np

from finpath.algorithms.hmm.forward_backward import ForwardBackward
from finpath.algorithms.posterior import Posterior
from finpath.grid.limits import compute_max_step_cells
from finpath.results.schema import Approximation

_MIN_RESOLVED_FRACTION = 0.9


def check_approximations(recursions: list[ForwardBackward], posteriors: list[Posterior]) -> list[Approximation]:
    """Check the pruning of all `recursions`, and the resolution and paths of the first of `posteriors`."""
    sequence = recursions[0].sequence
    space = sequence.space
    loss = max(max(recursion.pruning_losses.values()) for recursion in recursions)
    checks = [
        _build_entry(
            "pruning",
            "Places far less likely than the best were dropped at each step.",
            "The greatest share of the probability lost in any block of steps, by comparing the two directions",
            loss,
            loss <= recursions[0].pruning.tolerance,
        )
    ]
    if not space.has_member_lanes:
        return checks
    schedule = sequence.schedule
    posterior = posteriors[0]
    cell_size = space.site.grid.cell_size
    node_sizes = space.get_node_sizes(schedule.level)
    is_resolved = np.interp(schedule.time_step, posterior.steps, posterior.radius) >= node_sizes
    sizes_text = f"{node_sizes.min() * cell_size:g} to {node_sizes.max() * cell_size:g} m"
    max_step_count = schedule.time_step_count.max()
    for name, description, applies in (
        ("merged cells", f"Cells were solved together in squares of {sizes_text}.", node_sizes > 1),
        (
            "long steps",
            f"In silences, up to {max_step_count} steps were solved as one, with one depth.",
            schedule.time_step_count > 1,
        ),
    ):
        weights = schedule.time_step_count * applies
        if weights.any():
            fraction = np.average(is_resolved, weights=weights)
            check = "The share of that time in which the 95% radius is wider than a square"
            checks.append(_build_entry(name, description, check, fraction, fraction >= _MIN_RESOLVED_FRACTION))
    if posterior.longest_step is not None:
        limit_m = compute_max_step_cells(space.mobility_m, cell_size) * cell_size
        checks.append(
            _build_entry(
                "filled-in paths",
                "Paths were drawn through squares, and then filled in through cells at every step.",
                f"The longest drawn step in metres, against a limit of {limit_m:.0f}",
                posterior.longest_step,
                posterior.longest_step <= limit_m,
            )
        )
    return checks


def _build_entry(name: str, description: str, check: str, result: float, passed: bool) -> Approximation:
    return {"name": name, "what": description, "check": check, "result": float(f"{result:.4g}"), "passed": bool(passed)}
