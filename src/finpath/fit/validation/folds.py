"""Fit on half of each record and test on the rest, holding out blocks of time and then half of the receivers."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.algorithms.hmm.forward_backward import ZeroLikelihoodError
from finpath.config import Config
from finpath.config.algorithm import Algorithm
from finpath.errors import NotApplicableError
from finpath.files import write_csv, write_json
from finpath.fit.segments import (
    SEGMENT_LENGTH,
    SMALL_SAMPLE_LENGTH,
    FitSample,
    FitSegment,
    assign_blocks,
    build_fold_masks,
    select_segments,
)
from finpath.fit.stages import fit_sample
from finpath.fit.validation.animals import RadiusTests, build_animal_table, compute_detection_coverage
from finpath.fit.validation.baseline import SD_FACTORS, CentreOfActivityBaseline
from finpath.fit.validation.predictions import Predictor, Validator
from finpath.fit.validation.verdict import Verdict, build_verdict
from finpath.study.animal import Animal
from finpath.study.study import Site

_TEST_LENGTH = 2400
_MIN_TEST_LENGTH_PER_ANIMAL = 300
_MIN_SEGMENT_STEPS = 12
_MAX_GAP_STEPS = 200
_BASE_RATE_WEIGHT = 0.01
"""This fraction of every prediction is the mean detection rate, so that no single miss decides a score."""


@dataclass(frozen=True, eq=False)
class Validation:
    """The files of `validation/`. See docs/fitting.md."""

    scores: pd.DataFrame
    receivers: pd.DataFrame
    depth_residuals: pd.DataFrame
    animals: pd.DataFrame
    verdict: Verdict


class _SegmentScores(NamedTuple):
    steps: pd.DataFrame
    """A row for each held-out step, with the log score of each algorithm but `coa`."""
    baseline: np.ndarray
    """The log scores of centres of activity, with shape (SD_FACTORS, steps)."""
    receivers: pd.DataFrame


def cross_validate(
    site: Site | None, animals: Iterable[Animal], config: Config, progress: Callable[[float], None] | None = None
) -> Validation:
    """Test the method that `config` describes. It is fitted here, to segments that are not scored.

    Args:
        site: The grid and deployments.
        animals: The animals. They are read once, in turn.
        config: The settings, without a fit.
        progress: Called with the fraction of the test segments that is done.

    Raises:
        NotApplicableError: If the data or the settings allow no test.
    """
    if site is None or config.detection is None or config.movement is None:
        raise NotApplicableError("validation needs receivers, detection.range and movement.mobility")
    training = FitSample()
    test_records = []
    coverage = {}
    for animal in animals:
        if not len(animal.detections):
            continue
        coverage[animal.name] = compute_detection_coverage(animal, config)
        max_length = min(coverage[animal.name]["steps"] / 2, SEGMENT_LENGTH)
        length = np.clip(len(np.unique(animal.detections["time"])) / 2, _MIN_SEGMENT_STEPS, max_length)
        training.add_animal(site, animal, config, length, _MAX_GAP_STEPS)
        segments = training.acoustic[animal.name]
        training.acoustic[animal.name] = segments[::2]
        if animal.name in training.with_depths:
            training.with_depths[animal.name] = [segment for segment in segments[::2] if segment.has_depths]
        test_records.append([segment for segment in segments[1::2] if len(segment) >= _MIN_SEGMENT_STEPS])
    length = max(_TEST_LENGTH // max(len(test_records), 1), _MIN_TEST_LENGTH_PER_ANIMAL)
    segments = [segment for record in test_records for segment in select_segments([record], length)]
    if not any(mask[item.timeline.detected_steps].any() for item in segments for mask in build_fold_masks(item)):
        raise NotApplicableError("too few detections to hide any")

    model = fit_sample(site, training, config, SMALL_SAMPLE_LENGTH).model
    validator = Validator(site, model, config, training, segments)
    reference = None
    if config.errors == "independent":
        # Halves of the array miss an error that they share, so the published model is also compared with the default.
        default_config = config.model_copy(update={"errors": "persistent"})
        default_model = fit_sample(site, training, default_config, SMALL_SAMPLE_LENGTH).model
        reference = Validator(site, default_model, config, training, segments)
    results = []
    tests = RadiusTests([], [])
    for name, animal_segments in groupby(segments, lambda segment: segment.animal):
        predictor = validator.build_predictor(name)
        reference_predictor = reference.build_predictor(name) if reference else None
        for segment in animal_segments:
            with suppress(ZeroLikelihoodError):
                results.append(_score_segment(segment, predictor, config, uses_depths=validator.uses_depths))
                tests.agreement.append((name, predictor.compare_array_halves(segment)))
                if reference_predictor:
                    track = predictor.compute_track(segment)
                    other = reference_predictor.compute_track(segment)
                    tests.robustness.append(
                        (name, np.hypot(track.row - other.row, track.col - other.col) <= track.radius)
                    )
            if progress:
                progress((segments.index(segment) + 1) / len(segments))
    if not results:
        raise NotApplicableError("no path fits the records that were held back")

    steps = pd.concat([result.steps for result in results], ignore_index=True)
    steps["coa"] = _select_best_baseline(np.hstack([result.baseline for result in results]), steps)
    receivers = pd.concat([result.receivers for result in results])
    return Validation(
        scores=_tabulate_scores(steps),
        receivers=receivers.groupby(["receiver", "station", "algorithm"], dropna=False).sum().reset_index(),
        depth_residuals=_tabulate_residuals(steps),
        animals=build_animal_table(coverage, tests),
        verdict=build_verdict(steps, tests.summarise(), model),
    )


def write_validation(validation: Validation, directory: Path) -> None:
    """Write the files of `validation` in `directory`."""
    write_csv(validation.scores.round(4), directory / "scores.csv")
    write_csv(validation.receivers.round(2), directory / "receivers.csv")
    write_csv(validation.animals.round(3), directory / "animals.csv")
    residuals = validation.depth_residuals
    write_csv(residuals.round(dict.fromkeys(residuals.select_dtypes("number"), 2)), directory / "depth_residuals.csv")
    write_json(validation.verdict, directory / "verdict.json")


def _score_segment(segment: FitSegment, predictor: Predictor, config: Config, *, uses_depths: bool) -> _SegmentScores:
    assert config.detection is not None
    site = predictor.space.site
    timeline = segment.timeline
    is_operating, is_detected = predictor.build_receiver_masks(segment)
    is_used = is_operating.any(axis=0)
    base_rate = is_detected.sum() / is_operating.sum()
    masks = {fold: mask for fold, mask in enumerate(build_fold_masks(segment), 1) if mask.any()}
    held_out = np.concatenate([np.flatnonzero(mask) for mask in masks.values()])
    is_operating = is_operating[held_out][:, is_used]
    is_detected = is_detected[held_out][:, is_used]

    def compute_log_scores(probabilities: np.ndarray) -> np.ndarray:
        # Non-detections are scored too, or crowding around receivers would be rewarded.
        probabilities = (1 - _BASE_RATE_WEIGHT) * probabilities[:, is_used] + _BASE_RATE_WEIGHT * base_rate
        probabilities = probabilities.clip(1e-12, 1 - 1e-12)
        return (np.log(np.where(is_detected, probabilities, 1 - probabilities)) * is_operating).sum(axis=1)

    baselines = [CentreOfActivityBaseline(site, segment, mask, config.coa.interval) for mask in masks.values()]
    steps = pd.DataFrame(
        {
            "animal": segment.animal,
            "segment": timeline.clock.origin,
            "fold": np.concatenate([np.full(mask.sum(), fold) for fold, mask in masks.items()]),
            "block": assign_blocks(segment)[held_out],
            "time": timeline.clock.to_times(held_out),
            "depth": timeline.depth[held_out],
            "detections": is_detected.sum(axis=1),
            "gap_class": np.concatenate([baseline.gap_classes for baseline in baselines]),
        }
    )
    receiver_tables = []
    for algorithm in (Algorithm.ACPF, Algorithm.ACDCPF) if uses_depths and segment.has_depths else (Algorithm.ACPF,):
        predictions = [predictor.predict_steps(segment, algorithm, mask) for mask in masks.values()]
        probabilities = np.concatenate([prediction.detection_probability for prediction in predictions])
        steps[f"seabed_{algorithm}"] = np.concatenate([prediction.seabed_m for prediction in predictions])
        steps[str(algorithm)] = compute_log_scores(probabilities)
        table = site.deployments[["receiver", "station"]][is_used].assign(
            algorithm=str(algorithm),
            steps=is_operating.sum(axis=0),
            observed=is_detected.sum(axis=0),
            expected=(probabilities[:, is_used] * is_operating).sum(axis=0),
        )
        receiver_tables.append(table)
    baseline_scores = [
        compute_log_scores(np.vstack([baseline.predict_detections(sd_m, predictor) for baseline in baselines]))
        for sd_m in SD_FACTORS * config.detection.range
    ]
    return _SegmentScores(steps, np.array(baseline_scores), pd.concat(receiver_tables))


def _select_best_baseline(scores: np.ndarray, steps: pd.DataFrame) -> np.ndarray:
    """Give centres of activity, which state no uncertainty, the deviation that scores best in each class of gap."""
    best = np.empty(len(steps))
    for rows in steps.groupby("gap_class").indices.values():
        best[rows] = scores[scores[:, rows].sum(axis=1).argmax(), rows]
    return best


def _tabulate_scores(steps: pd.DataFrame) -> pd.DataFrame:
    algorithms = [name for name in ("coa", "acpf", "acdcpf") if name in steps]
    long_table = steps.melt(["animal", "fold", "detections"], algorithms, "algorithm", "log_score").dropna()
    table = long_table.groupby(["animal", "fold", "algorithm"]).agg(
        steps=("log_score", "size"), detections=("detections", "sum"), log_score=("log_score", "sum")
    )
    return table.assign(score=table["log_score"] / table["detections"].where(table["detections"] > 0)).reset_index()


def _tabulate_residuals(steps: pd.DataFrame) -> pd.DataFrame:
    columns = ["animal", "time", "depth", "detections", "seabed_acpf", "seabed_acdcpf"]
    table = steps.reindex(columns=columns).dropna(subset=["depth", "seabed_acdcpf"]).sort_values(["animal", "time"])
    return table.assign(residual=table["depth"] - table["seabed_acdcpf"]).reset_index(drop=True)
