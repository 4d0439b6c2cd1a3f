"""Pass one animal and a fitted model to the solver that the algorithm and the config call for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from finpath.algorithms.containers.off_grid import find_possible_off_grid_steps
from finpath.algorithms.posterior import ProgressCallback
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.errors import NotApplicableError
from finpath.files import format_iso_utc
from finpath.model.ensemble import Ensemble
from finpath.model.observation_model import ObservationModel, UserLikelihood
from finpath.results.estimate import Estimate, Paths
from finpath.results.schema import EstimateSummary, TimeRange
from finpath.seeding import generator
from finpath.study.animal import Animal
from finpath.study.study import Site
from finpath.study.timeline import Timeline, TrackSegment, build_timeline
lazy from finpath.algorithms.containers.daily_use import estimate_daily_use
lazy from finpath.algorithms.hmm.solver import solve_on_grid
lazy from finpath.algorithms.particles.solver import solve_particles

_CHECKED_PATH_COUNT = 16


def build_observation_model(
    site: Site, animal: Animal, algorithm: str, config: Config, extra: Sequence[UserLikelihood] = ()
) -> tuple[ObservationModel, list[TrackSegment]]:
    """Return the observations of `animal` that `algorithm` uses, and the segments of time that it maps.

    The arguments are as in `solve_positions`. If errors persist, ACPF, DCPF and ACDCPF account for all monitored time.
    """
    spans_monitoring = Algorithm(algorithm).is_pf and config.errors == "persistent"
    timeline = build_timeline(animal, config.time_step, monitored=spans_monitoring)
    segments = timeline.find_segments(algorithm, config.max_gap)
    model = config.model.resolve_for_track(animal.name, algorithm)
    return ObservationModel(site, timeline, model, algorithm, extra), segments


def solve_positions(
    site: Site,
    animal: Animal,
    algorithm: str,
    config: Config,
    extra: Sequence[UserLikelihood] = (),
    progress: ProgressCallback | None = None,
    ensemble: Ensemble | None = None,
) -> Estimate:
    """Estimate where one animal was, with no fitting.

    Args:
        site: The grid and deployments.
        animal: The animal's record.
        algorithm: Any algorithm but `coa`.
        config: It must leave nothing that `algorithm` uses to be fitted.
        extra: The user's own likelihoods.
        progress: Called with the fraction of the work that is done.
        ensemble: The animal's members, if errors persist. By default, one member from `config`.
    """
    algorithm = Algorithm(algorithm)
    observations, segments = build_observation_model(site, animal, algorithm, config, extra)
    mobility = config.movement.mobility if config.movement else None
    draw_count = config.get_path_count(sum(segment.stop - segment.first for segment in segments))
    if not algorithm.is_pf:
        estimate = estimate_daily_use(observations, segments, mobility)
    elif config.movement is None:
        raise NotApplicableError("no movement settings")
    elif config.solver == "particles" and config.errors == "independent":
        rng = generator(config.seed, animal.name, algorithm)
        estimate = solve_particles(observations, segments, config.movement, draw_count, rng, progress, config.particles)
    else:
        ensemble = ensemble or Ensemble.from_model(config.model, site.deployments)
        estimate = solve_on_grid(observations, segments, animal.name, algorithm, config, ensemble, draw_count, progress)
    summary: EstimateSummary = {
        "animal": animal.name,
        "algorithm": str(algorithm),
        "solver": "containers",
        "log_likelihood": None,
    }
    summary |= _summarise_time(observations.timeline, segments, solves_absences=estimate.absence_use is not None)
    summary["share_could_be_outside"] = float(find_possible_off_grid_steps(observations, segments, mobility).mean())
    if algorithm.is_pf:
        summary["paths"] = draw_count
    if estimate.paths is not None and algorithm.uses_depths:
        summary["depth"] = {"share_below_seabed": _compute_fraction_below_seabed(estimate.paths, observations)}
    return replace(estimate, summary=summary | estimate.summary)


def _compute_fraction_below_seabed(paths: Paths, observations: ObservationModel) -> float | None:
    """Compute the fraction of sampled positions with a reading that is deeper than all of their cell's seabed."""
    assert observations.grid.seabed_quantiles is not None
    timeline = observations.timeline
    # The appended NaN is indexed by OFF_GRID.
    max_seabed_m = np.append(observations.grid.seabed_quantiles[-1], np.nan)
    excess_m = (
        timeline.depth[timeline.clock.to_steps(paths.times)] - max_seabed_m[paths.cells[1 : 1 + _CHECKED_PATH_COUNT]]
    )
    excess_m = excess_m[~np.isnan(excess_m)]
    return round(float(np.mean(excess_m > 0)), 4) if len(excess_m) else None


def _summarise_time(timeline: Timeline, segments: list[TrackSegment], *, solves_absences: bool) -> EstimateSummary:
    def format_range(start: int, stop: int) -> TimeRange:
        first, last = (str(format_iso_utc(timeline.clock.to_time(step))) for step in (start, stop - 1))
        return {"first": first, "last": last}

    mapped_count = sum(segment.stop - segment.first for segment in segments)
    gaps = [(before.stop, after.first) for before, after in pairwise(segments)]
    mapped_range = format_range(segments[0].first, segments[-1].stop)
    summary: EstimateSummary = {
        "steps": mapped_count,
        "step_seconds": timeline.clock.step.astype("timedelta64[ns]").astype(float) / 1e9,
        "first": mapped_range["first"],
        "last": mapped_range["last"],
        "unknown_steps": 0 if solves_absences else sum(stop - start for start, stop in gaps),
        "unknown": [] if solves_absences else [format_range(*gap) for gap in gaps],
    }
    if solves_absences:
        monitored_count = timeline.monitored_step_count
        gaps = [(0, segments[0].first), *gaps, (segments[-1].stop, monitored_count)]
        summary["monitored"] = format_range(0, monitored_count)
        summary["monitored_steps"] = monitored_count
        summary["share_absent"] = 1 - mapped_count / monitored_count
        summary["absences"] = [format_range(start, stop) for start, stop in gaps if start < stop]
    return summary
