"""The residency table: an animal's fraction of time in each zone, with the diagnostics needed to interpret it."""

import numpy as np
import pandas as pd

from finpath.config.settings import Config
from finpath.results.estimate import Estimate
from finpath.spaceuse.areas import Areas
from finpath.spaceuse.detections import count_detection_days_by_zone, get_study_end
from finpath.spaceuse.local_time import Calendar
from finpath.study.animal import LAST_RECORD, Animal
from finpath.study.study import Site

_SECONDS_PER_DAY = 86400


def build_residency_table(
    fractions: pd.DataFrame, estimate: Estimate | None, zones: Areas, site: Site, animal: Animal, config: Config
) -> pd.DataFrame:
    """Add the other columns of residency.csv that apply to the algorithm.

    Args:
        fractions: The result of `TimeBudget.summarize_total`, with the column share_while_present.
        estimate: The algorithm's result, or None for centres of activity.
        zones: The zones of `fractions`.
        site: The grid and the deployments.
        animal: The animal's record.
        config: The study's config.

    Returns:
        A row for each zone, without the columns animal and algorithm.
    """
    assert zones.geometries is not None
    calendar = Calendar.for_animal(animal, config)
    table = fractions.assign(
        detection_days=count_detection_days_by_zone(zones.geometries, animal, site.deployments, calendar),
        all_detection_days=len(np.unique(calendar.to_dates(animal.detections["time"].to_numpy()))),
        zone_water_km2=zones.water_km2,
    )
    if estimate is None:
        return table

    use = estimate.use
    summary = estimate.summary
    steps_per_day = _SECONDS_PER_DAY / summary["step_seconds"]
    mapped_days = summary["steps"] / steps_per_day
    unknown_days = summary["unknown_steps"] / steps_per_day
    table = table.assign(
        unknown_share=unknown_days / (mapped_days + unknown_days),
        outside_share=summary["share_could_be_outside"],
        off_grid_share=1 - use.compute_fraction_on_grid(),
        mapped_days=mapped_days,
        unknown_days=unknown_days,
    )
    if estimate.absence_use is None or estimate.track is None:
        return table

    times = estimate.track["time"].to_numpy()
    unmonitored_days = 0
    study_end = get_study_end(site.deployments, config)
    if animal.monitoring_ends_by == LAST_RECORD and study_end is not None:
        unmonitored_days = max((study_end - times[-1]) / np.timedelta64(1, "D"), 0)
    row_weights = np.diff(times) / max(times[-1] - times[0], np.timedelta64(1, "ns"))
    return table.assign(
        monitored_days=summary["monitored_steps"] / steps_per_day,
        absent_share=summary["share_absent"],
        lost_share=row_weights @ estimate.track["lost"].to_numpy()[1:],
        unmonitored_days=unmonitored_days,
    )
