"""Simulate animals under one layout, estimate their positions as a run would, and score the complete tracks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from finpath.config import Config
from finpath.errors import NoPathError, NotApplicableError
from finpath.evaluation.tracks import compute_forward_filled_errors, track_scores
from finpath.grid.layers import Zones
from finpath.locate import locate
from finpath.planning.options import Plan
from finpath.seeding import generator
from finpath.simulation.animals import SimulatedAnimal, tag
from finpath.simulation.arrays import random_array
from finpath.simulation.seabeds import refine
from finpath.simulation.walks import bouts, walk
from finpath.spaceuse.areas import rasterize_zones
from finpath.spaceuse.position_summary import label_water_bodies
from finpath.study.animal import Animal
from finpath.study.study import Site

_MEAN_RESTING_BOUT = timedelta(hours=1)
_MAX_REFINED_CELLS = 4_000_000


class Score(NamedTuple):
    """One score of one estimate."""

    name: str
    value: float
    zone: str = ""
    """Empty for a score that does not refer to a zone."""


class LayoutTrial:
    """The simulation experiment for one layout."""

    def __init__(
        self, site: Site, zones: Zones | None, config: Config, plan: Plan, release: tuple[float, float] | None = None
    ) -> None:
        """Prepare the true seabed and the zones.

        Args:
            site: Grid and the layout's receivers.
            zones: Zones in which to score residency.
            config: Supplies the model, which is used for both simulation and inference.
            plan: Duration and behaviour of the animals.
            release: x and y of a known common start.
        """
        grid = site.grid
        uses_depth = config.depth is not None and grid.seabed is not None
        self.site = site
        self.plan = plan
        self.release = release
        # The simulated errors are independent, so the published model is the true one.
        self.config = config.model_copy(
            update={"errors": "independent", "paths": 0, "depth": config.depth if uses_depth else None}
        )
        self.algorithms = ("acpf", "acdcpf") if uses_depth else ("acpf",)
        # Simulated animals can use all of a coastal cell, so the zones are not clipped to the coastline.
        self.areas = rasterize_zones(replace(zones, water=None), grid) if zones else None
        refinement_factor = int(np.clip(np.sqrt(_MAX_REFINED_CELLS / grid.water.size), 1, 4))
        self.seabed = refine(grid, refinement_factor)
        # Animals start in the water body of the release, or else in the largest, never in an isolated cell or a pond.
        labels = label_water_bodies(grid)
        start_label = labels.flat[grid.cells_at(*release)] if release else np.bincount(labels[labels > 0]).argmax()
        self.accessible_grid = replace(grid, water=labels == start_label)

    def run_replicates(self, replicates: Iterable[int]) -> pd.DataFrame:
        """Simulate and score one animal per replicate.

        Args:
            replicates: Replicate numbers, which seed the animals.

        Returns:
            Columns replicate, algorithm, zone, score and value.
        """
        rows = []
        for replicate in replicates:
            simulated = self.simulate_animal(replicate)
            for algorithm in self.algorithms:
                for score in self._score_animal(simulated, algorithm):
                    rows.append((replicate, algorithm, score.zone, score.name, score.value))
        return pd.DataFrame(rows, columns=["replicate", "algorithm", "zone", "score", "value"])

    def simulate_animal(self, replicate: int) -> SimulatedAnimal:
        """Simulate one animal. Its track and depths do not depend on the layout (common random numbers)."""
        config = self.config
        plan = self.plan
        movement = config.movement
        assert movement and movement.states
        rng = generator(config.seed, "plan", replicate)
        step_count = plan.count_steps(config)
        start = self.release or random_array(self.accessible_grid, 1, rng)[0]

        resting = None
        if movement.states.resting and plan.resting:
            resting_odds = plan.resting / (1 - plan.resting)
            resting_steps = max(_MEAN_RESTING_BOUT / config.time_step, resting_odds, 1)
            resting = bouts(step_count, rng, resting=resting_steps, active=max(resting_steps / resting_odds, 1))
        if plan.home_radius:
            xy = walk(
                self.seabed,
                movement,
                step_count,
                rng,
                start=start,
                resting=resting,
                home=start,
                home_radius=plan.home_radius,
            )
        else:
            xy = walk(self.seabed, movement, step_count, rng, start=start, resting=resting)
        return tag(
            f"walk {replicate}",
            xy,
            self.seabed,
            self.site.deployments,
            config.model,
            rng,
            resting=resting,
            released=self.release is not None,
            time_step=config.time_step,
        )

    def _score_animal(self, simulated: SimulatedAnimal, algorithm: str) -> Iterator[Score]:
        """Estimate an animal's positions and yield the scores.

        Scoring only the mapped steps would favour a layout with few detections. An unmapped step therefore takes the
        last mapped position. An animal with no estimate is positioned at its release, or else at the centroid of the
        water, and is given a uniform map.
        """
        animal, truth = simulated
        grid = self.site.grid
        accessible_water = self.accessible_grid.water
        if algorithm == "acpf":
            animal = replace(animal, depths=Animal("").depths)
        try:
            estimate = locate(self.site, animal, algorithm, self.config)
            track = estimate.track
            use = np.nan_to_num(estimate.use.compute_pou(grid))
        except NotApplicableError, NoPathError:
            track = None
            use = accessible_water / accessible_water.sum()

        yield Score("detections", len(animal.detections))
        yield Score("animals_mapped", float(track is not None))
        yield Score("time_mapped", 0 if track is None else len(track) / len(truth))
        if track is None:
            x, y = self.release or np.mean(grid.centres(np.flatnonzero(accessible_water)), axis=1)
            track = truth[:1].assign(x=x, y=y)
        else:
            mapped_scores = track_scores(track, truth)
            yield Score("mapped_error", mapped_scores["mean_error"])
            yield Score("coverage", mapped_scores["coverage"])
        yield Score("position_error", float(compute_forward_filled_errors(track, truth).mean()))

        if self.areas and self.areas.geometries:
            residencies = use.ravel() @ self.areas.cover
            for zone, geometry, residency in zip(self.areas.names, self.areas.geometries, residencies, strict=True):
                true_residency = float(shapely.intersects_xy(geometry, truth["x"], truth["y"]).mean())
                yield Score("true_residency", true_residency, zone)
                yield Score("residency_error", abs(residency - true_residency), zone)
                yield Score("residency_bias", residency - true_residency, zone)
