from datetime import timedelta

from finpath.config.model import Model
from finpath.model.observation_model import ObservationModel
from finpath.study.timeline import build_timeline


def make_observations(
    site,
    animal,
    algorithm,
    detection_range=120,
    max_gap=timedelta(days=7),
    user_likelihoods=(),
    detection_curve=(3, 0.02),
    **depth_settings,
):
    """Return the observation model and the track segments of `animal`."""
    alpha, beta = detection_curve
    detection = {"range": detection_range, "alpha": alpha, "beta": beta}
    model = Model(detection=detection, depth={"error": 4, **depth_settings})
    timeline = build_timeline(animal, timedelta(minutes=2))
    observations = ObservationModel(site, timeline, model, algorithm, user_likelihoods)
    return observations, timeline.find_segments(algorithm, max_gap)
