"""The inputs of the space-use analyses of one animal."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import shapely

from finpath.config.algorithm import Algorithm
from finpath.config.settings import Config
from finpath.grid.layers import Habitat, Zones
from finpath.results.estimate import Estimate
from finpath.spaceuse.areas import Areas, rasterize_zones
from finpath.spaceuse.position_summary import (
    PositionSummary,
    summarize_centres,
    summarize_mapped_steps,
    summarize_monitoring_period,
)
from finpath.spaceuse.receiver_zones import find_receiver_zone_schedule
from finpath.study.animal import Animal
from finpath.study.study import Site
from finpath.study.timeline import build_timeline, get_mapped_steps

ANY_ZONE = "any zone"
"""Name of the union of all zones."""


@dataclass(frozen=True, eq=False)
class SpaceUseInputs:
    """The site, layers and settings that all the animals of a study have in common."""

    site: Site
    zones: Zones | None
    habitat: Habitat | None
    config: Config

    @cached_property
    def zone_areas(self) -> Areas | None:
        """The rasterized zones, or None if the study has no zones."""
        if self.zones is None:
            return None
        range_m = self.config.detection.range if self.config.detection else self.site.grid.cell_size
        schedule = find_receiver_zone_schedule(self.zones, self.site.deployments, range_m)
        return rasterize_zones(self.zones, self.site.grid)._replace(schedule=schedule)

    @cached_property
    def zone_union_area(self) -> Areas | None:
        """The rasterized union of the zones, which may overlap, or None if the study has no zones."""
        if self.zones is None:
            return None
        union = Zones((ANY_ZONE,), (shapely.union_all(self.zones.geometries),), self.zones.water)
        return rasterize_zones(union, self.site.grid)


@dataclass(frozen=True, eq=False)
class AnimalPositions:
    """One animal's positions according to one algorithm.

    Attributes:
        animal: The animal's record.
        algorithm: The algorithm's name.
        estimate: The algorithm's result. None for centres of activity.
        mapped: The positions over the mapped steps, or the centres of activity.
        step_days: The duration of one step of `mapped`, in days.
    """

    animal: Animal
    algorithm: str
    estimate: Estimate | None
    mapped: PositionSummary
    step_days: float

    @classmethod
    def from_estimate(cls, estimate: Estimate, animal: Animal, algorithm: str, config: Config) -> Self:
        """Build from the result of any algorithm but `coa`."""
        mapped = summarize_mapped_steps(estimate, compute_mapped_times(animal, algorithm, config))
        return cls(animal, algorithm, estimate, mapped, config.time_step / timedelta(days=1))

    @classmethod
    def from_centres(cls, centres: pd.DataFrame, animal: Animal, site: Site, config: Config) -> Self:
        """Build from centres of activity, which have the columns time, x and y."""
        mapped = summarize_centres(centres, site, animal)
        return cls(animal, Algorithm.COA.value, None, mapped, config.coa.interval / timedelta(days=1))

    @cached_property
    def monitored(self) -> PositionSummary:
        """The positions including the absences that were solved. It is `mapped` itself if there are none."""
        summary = None if self.estimate is None else summarize_monitoring_period(self.estimate)
        return self.mapped if summary is None else summary


def compute_mapped_times(animal: Animal, algorithm: str, config: Config) -> np.ndarray:
    """Return the datetime64[ns] times of the steps that `algorithm` maps for `animal`."""
    timeline = build_timeline(animal, config.time_step)
    return timeline.clock.to_times(get_mapped_steps(timeline.find_segments(algorithm, config.max_gap)))
