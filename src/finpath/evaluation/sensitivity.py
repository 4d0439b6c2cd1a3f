"""Measure how maps and residency change when `detection.range` or `movement.mobility` is misspecified."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from finpath.config import Config, Model
from finpath.config.algorithm import Algorithm
from finpath.errors import InputError, NoPathError
from finpath.fit.parameter_space import flatten_model, nest_settings
from finpath.grid.isopleths import compute_isopleth_masks
from finpath.locate import locate
from finpath.results.estimate import Estimate
from finpath.study.animal import Animal
from finpath.study.study import Site


class MapChange(NamedTuple):
    """A row of sensitivity/maps.csv: one rerun compared with the baseline. The scores are NaN if it failed."""

    animal: str
    algorithm: str
    parameter: str
    factor: float
    moved: float = np.nan
    """Total variation distance between the maps."""
    overlap95: float = np.nan
    """Intersection over union of the 95% isopleths."""
    area95_ratio: float = np.nan
    """Area of the rerun's 95% isopleth divided by the baseline's."""
    shift: float = np.nan
    """Mean distance between the tracks, in metres."""
    failure: str = ""


class ResidencyChange(NamedTuple):
    """A row of sensitivity/residency.csv: the fraction of time in one zone, in a rerun and in the baseline."""

    animal: str
    algorithm: str
    parameter: str
    factor: float
    zone: str
    share: float
    baseline: float
    change: float


class SensitivitySummary(TypedDict):
    """The contents of sensitivity/verdict.json."""

    factor: float
    sentence: str
    most_moved: float | None
    largest_residency_change: float | None
    failures: int


def scale_distance_parameter(model: Model, parameter: str, factor: float) -> Model:
    """Scale a distance limit together with the detection curve or movement kernels that it truncates.

    Scaling only the truncation point would have almost no effect.

    Args:
        model: Model to copy.
        parameter: "detection.range" or "movement.mobility".
        factor: Multiplier of the distances.

    Returns:
        The scaled model. Parameters set to `fit` are unchanged.
    """
    settings = flatten_model(model)
    section, _, _ = parameter.partition(".")
    for key, value in settings.items():
        if key.startswith(section) and value != "fit":
            if key == parameter or key.endswith(".scale"):
                settings[key] = value * factor
            elif key.endswith(".beta"):
                settings[key] = value / factor
    return Model.model_validate(nest_settings(settings) | {"ensemble": model.ensemble})


def run_sensitivity_analysis(
    site: Site,
    animal: Animal,
    algorithm: str,
    config: Config,
    baseline: Estimate,
    zones: Sequence[str] = (),
    cover: sparse.csr_array | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rerun an algorithm with each distance that it uses divided and multiplied by `config.sensitivity`.

    Args:
        site: Grid and receiver deployments.
        animal: The animal's observations.
        algorithm: Name of the algorithm.
        config: Config of the baseline, with the fitted model.
        baseline: Estimate under `config`.
        zones: Names of the zones.
        cover: Fraction of each cell in each zone, shape (cells, zones).

    Returns:
        A table of `MapChange` rows, and one of `ResidencyChange` rows.
    """
    baseline_pou = np.nan_to_num(baseline.use.compute_pou(site.grid)).ravel()
    map_changes = []
    residency_changes = []
    for parameter, factor in _iter_perturbations(algorithm, config):
        key = (animal.name, algorithm, parameter, round(factor, 4))
        overrides = dict(scale_distance_parameter(config.model, parameter, factor)) | {"paths": 0}
        try:
            rerun = locate(site, animal, algorithm, config.model_copy(update=overrides))
        except (NoPathError, InputError) as error:
            map_changes.append(MapChange(*key, failure=str(error)))
            continue

        rerun_pou = np.nan_to_num(rerun.use.compute_pou(site.grid)).ravel()
        [baseline_range] = compute_isopleth_masks(baseline_pou, [0.95])
        [rerun_range] = compute_isopleth_masks(rerun_pou, [0.95])
        map_changes.append(
            MapChange(
                *key,
                moved=np.abs(rerun_pou - baseline_pou).sum() / 2,
                overlap95=(baseline_range & rerun_range).sum() / (baseline_range | rerun_range).sum(),
                area95_ratio=rerun_range.sum() / baseline_range.sum(),
                shift=_compute_mean_track_distance(baseline, rerun),
            )
        )
        if cover is not None:
            baseline_residency = _compute_residency(baseline, cover)
            rerun_residency = _compute_residency(rerun, cover)
            for zone, before, after in zip(zones, baseline_residency, rerun_residency, strict=True):
                residency_changes.append(ResidencyChange(*key, zone, after, baseline=before, change=after - before))
    return (
        pd.DataFrame(map_changes, columns=list(MapChange._fields)),
        pd.DataFrame(residency_changes, columns=list(ResidencyChange._fields)),
    )


def summarise_sensitivity(maps: pd.DataFrame, residency: pd.DataFrame, factor: float) -> SensitivitySummary:
    """Summarise the largest changes over all animals and reruns.

    Args:
        maps: Table of `MapChange` rows.
        residency: Table of `ResidencyChange` rows.
        factor: The value of `config.sensitivity`.

    Returns:
        The largest changes, the number of failed reruns, and a description for the report.
    """
    map_distances = maps["moved"].dropna()
    residency_changes = residency["change"].abs()
    failure_count = int(maps["moved"].isna().sum())
    sentences = [f"Range and mobility were each divided and multiplied by {factor:g}."]
    if len(map_distances):
        sentences.append(f"At most {map_distances.max():.0%} of an animal's use moved to other cells.")
    if len(residency_changes):
        percentage_points = 100 * residency_changes.max()
        sentences.append(f"Residency in a zone changed by at most {percentage_points:.1f} percentage points.")
    if failure_count:
        sentences.append(f"{failure_count} of {len(maps)} reruns gave no map.")
    return SensitivitySummary(
        factor=factor,
        sentence=" ".join(sentences),
        most_moved=float(map_distances.max()) if len(map_distances) else None,
        largest_residency_change=float(residency_changes.max()) if len(residency_changes) else None,
        failures=failure_count,
    )


def _iter_perturbations(algorithm_name: str, config: Config) -> Iterator[tuple[str, float]]:
    """Yield the parameter and the factor of each rerun."""
    assert config.sensitivity is not None
    algorithm = Algorithm(algorithm_name)
    parameters = []
    if algorithm.uses_detections:
        parameters.append("detection.range")
    if algorithm.uses_mobility:
        parameters.append("movement.mobility")
    for parameter in parameters:
        yield parameter, 1 / config.sensitivity
        yield parameter, config.sensitivity


def _compute_residency(estimate: Estimate, cover: sparse.csr_array) -> np.ndarray:
    """Compute the fraction of time in each zone, including absences."""
    use = estimate.use if estimate.absence_use is None else estimate.use.add(estimate.absence_use)
    return use.sum_by_area(cover).sum(axis=0) / use.step_counts.sum()


def _compute_mean_track_distance(first: Estimate, second: Estimate) -> float:
    if first.track is None or second.track is None:
        return np.nan
    x_offsets = first.track["x"].to_numpy() - second.track["x"].to_numpy()
    y_offsets = first.track["y"].to_numpy() - second.track["y"].to_numpy()
    return float(np.hypot(x_offsets, y_offsets).mean())
