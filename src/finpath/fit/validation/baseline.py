"""The baseline of validation: predictions of held-out detections from centres of activity."""

from datetime import timedelta

import numpy as np

from finpath.fit.segments import FitSegment
from finpath.fit.validation.predictions import Predictor
from finpath.study.study import Site

SD_FACTORS = 2 ** np.arange(-3, 3.1, 0.75)
"""The standard deviations that are tried around a centre of activity, as multiples of the detection range."""
_BATCH_SIZE = 256


class CentreOfActivityBaseline:
    """Centres of activity from the training detections, interpolated linearly to the held-out steps.

    Attributes:
        gap_classes: For each held-out step, a class from 0 to 3 by the time to the nearest training detection.
    """

    def __init__(self, site: Site, segment: FitSegment, held_out_steps: np.ndarray, interval: timedelta) -> None:
        timeline = segment.timeline
        interval_steps = max(np.timedelta64(interval) / timeline.clock.step, 1)
        is_training = ~held_out_steps[timeline.detected_steps]
        steps = timeline.detected_steps[is_training]
        positions = site.deployments[["x", "y"]].to_numpy()[timeline.detecting_deployments[is_training]]
        target_steps = np.flatnonzero(held_out_steps)
        _, bins, counts = np.unique(steps // interval_steps, return_inverse=True, return_counts=True)
        mean_step, x, y = (np.bincount(bins, values) / counts for values in (steps, *positions.T))
        self._positions = np.column_stack(
            [np.interp(target_steps, mean_step, x), np.interp(target_steps, mean_step, y)]
        )
        following = np.searchsorted(steps, target_steps).clip(max=len(steps) - 1)
        gaps = np.minimum(
            np.abs(steps[following] - target_steps), np.abs(target_steps - steps[(following - 1).clip(0)])
        )
        self.gap_classes = np.digitize(gaps / interval_steps, [0.25, 1, 3])

    def predict_detections(self, sd_m: float, predictor: Predictor) -> np.ndarray:
        """Predict detections, shape (steps, deployments), from a normal distribution over the water around each."""
        rounding_m = sd_m / 4
        positions, indices = np.unique(np.rint(self._positions / rounding_m), axis=0, return_inverse=True)
        batches = np.split(positions * rounding_m, range(_BATCH_SIZE, len(positions), _BATCH_SIZE))
        return np.concatenate([_average_rates(predictor, batch, sd_m) for batch in batches])[indices.ravel()]


def _average_rates(predictor: Predictor, positions: np.ndarray, sd_m: float) -> np.ndarray:
    mesh = predictor.space.pyramid.meshes[0]
    rates = predictor.swimming_rates
    row_count, col_count = mesh.shape
    sd_m = max(sd_m, mesh.node_size_m / 2)
    x, y = positions.T
    node_x = mesh.grid.west + (np.arange(col_count) + 0.5) * mesh.node_size_m
    node_y = mesh.grid.north - (np.arange(row_count) + 0.5) * mesh.node_size_m
    col_weights = np.exp(-0.5 * ((node_x - x[:, None]) / sd_m) ** 2)
    row_weights = np.exp(-0.5 * ((node_y - y[:, None]) / sd_m) ** 2)
    area = mesh.area[: row_count * col_count]
    total_weights = ((row_weights @ area.reshape(mesh.shape)) * col_weights).sum(axis=1)
    nodes = np.flatnonzero(np.diff(rates.indptr)[: len(area)])
    weights = row_weights[:, nodes // col_count] * col_weights[:, nodes % col_count] * area[nodes]
    return weights @ rates[nodes] / (total_weights[:, None] + 1e-300)
