"""The sentences of the methods section on the default model and the solver, from the fit and the animals' summaries."""

import re
from collections.abc import Iterator
from itertools import chain

from finpath.config.algorithm import Algorithm
from finpath.config.model import Model
from finpath.grid.limits import compute_max_step_cells
from finpath.model.ensemble import Ensemble
from finpath.model.movement import Motion, compute_mean_squared_displacement
from finpath.model.parameters import MAX_STEP_FACTOR
from finpath.report.depth import DepthRole, get_depth_use
from finpath.report.formatting import format_count, format_number, format_range
from finpath.report.run_results import RunResults
from finpath.results.schema import Approximation, EstimateSummary


def _build_point_estimate(results: RunResults) -> Ensemble:
    """Build the one-member ensemble of the fitted parameters, without receivers."""
    model = Model.model_validate({block: results.fitted_config.get(block) for block in Model.model_fields})
    return Ensemble.from_model(model, results.site.deployments[:0])


def describe_detection(results: RunResults) -> Iterator[str]:
    """Yield the sentences on the fitted detection curve."""
    estimate = _build_point_estimate(results)
    [alpha], [beta] = estimate.compute_curve_coefficients()
    range_m = results.fitted_config["detection"]["range"]
    yield (
        "The probability of a detection in one step at distance d (m) was centred on "
        f"logistic({alpha:.3g} − {beta:.3g} d) up to {range_m:,g} m. Errors about that "
        "curve could persist: range varied by receiver, direction and time, and was shorter behind land, and "
        "successive or simultaneous detections were not taken to be independent. The finpath manual gives the model "
        "in full, on its page model.md."
    )


def describe_movement(results: RunResults, summaries: list[EstimateSummary]) -> Iterator[str]:
    """Yield the sentences on the behavioural states and step lengths."""
    estimate = _build_point_estimate(results)
    movement_config = estimate.model.movement
    ensemble_config = estimate.model.ensemble
    assert movement_config and movement_config.states and ensemble_config
    yield (
        "Animals moved through water, switching between hidden states (swimming, transit and hiding). "
        "They could leave the grid or, after their last record, be lost (dead, caught or without the tag) at an "
        f"assumed rate of about {estimate.parameters['loss_rate_per_year'][0]:.1g} a year."
    )
    if any(Algorithm(summary["algorithm"]).uses_detections for summary in summaries):
        yield (
            "Attraction to the centre of its detections and a bias away from its start were fitted to each animal's "
            "own detections, shrunk towards the study's values."
        )
    active_step_m = compute_mean_squared_displacement(estimate, 1)[Motion.SWIMMING, 0] ** 0.5
    resting_step_m = compute_mean_squared_displacement(estimate, 0)[Motion.SWIMMING, 0] ** 0.5
    yield f"Swimming steps were Gaussian, with a fitted root-mean-square length of {format_number(active_step_m, 2)} m."
    if movement_config.states.resting:
        yield f"At rest ({describe_resting_rule(results)}) that length was {format_number(resting_step_m, 2)} m."
    if ensemble_config.reach > 1:
        yield f"The stated mobility, {movement_config.mobility:,g} m per step, was too small for the detections."
    effective_mobility = movement_config.mobility * ensemble_config.reach
    yield (
        f"Sampled steps were limited to {compute_max_step_m(results, effective_mobility):,.0f} m, and the solver's own "
        f"moves to about {MAX_STEP_FACTOR * effective_mobility:,.0f} m."
    )


def compute_max_step_m(results: RunResults, mobility: float) -> float:
    """Compute the longest step on the grid for `mobility` (m per step). Adjacent cells are always reachable."""
    return compute_max_step_cells(mobility, results.grid.cell_size) * results.grid.cell_size


def describe_resting_rule(results: RunResults) -> str:
    """Describe how steps were classified as resting."""
    config = results.fitted_config
    rule = f"a depth change of at most {config['movement']['resting_below']:g} m"
    return f"as supplied, or otherwise {rule}" if config["inputs"].get("states") else rule


def describe_depth(results: RunResults, summaries: list[EstimateSummary]) -> Iterator[str]:
    """Yield the sentences on the fitted depth model, if any animal has one."""
    uses = [use for summary in summaries if _has_fitted_depth(summary) and (use := get_depth_use(results, summary))]
    if not uses:
        return
    yield "Each depth reading was either on the seabed, with a Student's t error, or anywhere in the water above it."
    scored_count = sum(use.log_score_difference is not None for use in uses)
    if scored_count:
        yield (
            f"For {format_count(scored_count, 'animal')}, the size of that error, the share on the seabed and the "
            "weight of a reading were chosen by how well they predicted withheld detections, and ignoring depth was a "
            "candidate."
        )
    if unscored_count := len(uses) - scored_count:
        animals = format_count(unscored_count, "animal")
        yield f"For {animals} they could not be tested on detections, and the seabed was assumed."
    effective_uses = [use for use in uses if use.role is not DepthRole.IGNORED]
    tempering = ""
    if weights := [use.likelihood_weight for use in effective_uses if use.likelihood_weight is not None]:
        tempering = (
            f", with each reading's likelihood raised to a mean power of {format_range(weights, '{:.2g}'.format)}"
        )
    yield f"Depth was used for {len(effective_uses) or 'none'} of {format_count(len(uses), 'animal')}{tempering}."


def _has_fitted_depth(summary: EstimateSummary) -> bool:
    return "used" in summary.get("depth", ())


def describe_solver(results: RunResults, summaries: list[EstimateSummary]) -> Iterator[str]:
    """Yield the sentences on the solver, the ensemble and the approximations."""
    config = results.fitted_config
    solver = "forward–backward recursions"
    if any(summary["solver"] == "particles" for summary in summaries):
        solver = f"a particle filter with {config['particles']:,} particles and backward reweighting"
    path_counts = [summary.get("paths", config["paths"]) for summary in summaries]
    sampling = ""
    if any(path_counts):
        sampling = f", and {format_range(path_counts, '{:,}'.format)} paths were sampled from it for each animal"
    yield f"The posterior distribution of positions was computed by {solver}{sampling}."
    if results.has_persistent_errors:
        gap_explanations = {
            "either": "They ranged from putting long silences down to hiding to putting them down to transit",
            "hiding": "All put long silences down mainly to hiding",
            "away": "None allowed hiding",
        }
        yield (
            f"It was the mean of {config['members']} versions of the model, which differed in the fitted parameters "
            "and in random effects on range and step length. "
            f"{gap_explanations[config['movement']['silence']]}. Tracks were the spatial median of that "
            "distribution at each step."
        )
    # The longest list is read first, so that the approximations keep the solver's order.
    lists_by_length = sorted((summary.get("approximations", []) for summary in summaries), key=len, reverse=True)
    entries_by_name: dict[str, list[Approximation]] = {}
    for entry in chain(*lists_by_length):
        entries_by_name.setdefault(entry["name"], []).append(entry)
    if entries_by_name:
        clauses = (_describe_approximation(name, entries) for name, entries in entries_by_name.items())
        yield f"The solution was approximate: {'; '.join(clauses)}."


def _describe_approximation(name: str, entries: list[Approximation]) -> str:
    """Describe an approximation by its worst case among the animals' `entries`."""
    # summary.json records node sizes and step counts only within the text of `what`.
    sizes = [float(size) for entry in entries for size in re.findall(r"\d+(?:\.\d+)?", entry["what"])] or [0]
    match name:
        case "pruning":
            max_loss = max(entry["result"] for entry in entries)
            loss = "under 0.01%" if max_loss < 1e-4 else f"at most {100 * max_loss:.2g}%"
            text = f"improbable places were pruned, losing {loss} of the probability in any block of steps"
        case "merged cells":
            text = f"cells were solved in squares of {format_range(sizes, '{:,g}'.format)} m, finest near detections"
        case "long steps":
            text = f"in silences, up to {max(sizes):g} steps were solved as one"
        case "filled-in paths":
            text = "sampled paths were then filled in to single cells and steps"
        case _:
            text = entries[0]["what"].removesuffix(".")
    if failure_count := sum(not entry["passed"] for entry in entries):
        text += f" (this failed its check for {format_count(failure_count, 'animal')})"
    return text
