"""Anchors: the steps at which an animal is known to be within a small set of cells."""

import numpy as np

from finpath.model.observation_model import ObservationModel


def find_anchor_steps(observations: ObservationModel) -> np.ndarray:
    """Return the sorted steps with a detection or a release position. Algorithms that use only depths have none."""
    timeline = observations.timeline
    acoustics = observations.acoustics
    if acoustics is None:
        return np.empty(0, np.int64)
    detected_steps = timeline.detected_steps[acoustics.pattern_indices[timeline.detected_steps] >= 0]
    release_steps = [] if timeline.release_step is None else [timeline.release_step]
    return np.union1d(detected_steps, np.array(release_steps, np.int64))
