"""The detection curve and its changes through time, from tags at known positions: a range test, or sentinel tags."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pyproj import CRS
from scipy.optimize import minimize
from scipy.special import expit, logit

from finpath.config import Config
from finpath.config.ensemble import DetectabilitySeries
from finpath.errors import InputError
from finpath.fit.fit_state import Note
from finpath.fit.parameter_space import Settings, list_free_keys
from finpath.fit.priors import choose_initial_values
from finpath.grid.spatial_inputs import project_positions
from finpath.io.tables.records import read_records, read_test_tags
from finpath.qc.deployments import find_deployments
from finpath.qc.matching import match_names
from finpath.study.study import Site

DETECTABILITY_INTERVAL_SECONDS = 7200
_PING_PROBABILITIES = np.linspace(0, 1, 2001)


class Trial(NamedTuple):
    """One placement of a test tag, and one deployment within range of it."""

    distance_m: float
    counts: pd.DataFrame
    """For each `window` of time: the number of `steps`, and the number in which the tag was `heard`."""


def read_trials(site: Site, config: Config) -> list[Trial]:
    """Read the range test of `config`.

    Raises:
        InputError: If its files have errors, or a tag was never detected.
    """
    test = config.range_test
    assert test is not None and config.detection is not None
    tags = read_test_tags(test.tags, config.timezone)
    records = read_records("detections", test.detections or config.inputs.detections, config.timezone)
    if problems := [*tags.problems, *records.problems]:
        raise InputError(
            *(f"range_test: {problem.replace('inputs.receivers', 'range_test.tags')}" for problem in problems)
        )

    deployments = site.deployments
    names = tags.table["receiver"].cat.categories
    by_tag = match_names(records.table["tag"], names, match_serials=True)
    by_animal = match_names(records.table["animal"], names, match_serials=True)
    detections = records.table.assign(code=np.where(by_tag < 0, by_animal, by_tag)).query("code >= 0")
    detections["deployment"] = find_deployments(detections, deployments.assign(by_station=False))[0]
    times = {key: rows.to_numpy() for key, rows in detections.groupby(["code", "deployment"])["time"]}
    detected_codes = {code for code, deployment in times if deployment >= 0}
    if undetected := [name for code, name in enumerate(names) if code not in detected_codes]:
        raise InputError(
            f"range_test: no listed receiver heard tag {', '.join(undetected[:5])}. Check its name against the "
            "detections, and that inputs.receivers has the test's receivers. If it was dead, remove it from "
            "range_test.tags."
        )

    crs = CRS(site.grid.crs)
    time_step = np.timedelta64(config.time_step, "ns")
    trials = []
    for placement, x, y in zip(tags.table.itertuples(), *project_positions(tags.table, crs, crs), strict=True):
        code = names.get_loc(placement.receiver)
        distances_m = np.hypot(deployments["x"] - x, deployments["y"] - y)
        end = detections["time"][detections["code"] == code].max() if pd.isna(placement.end) else placement.end
        for deployment in deployments[distances_m <= config.detection.range].itertuples():
            start = np.datetime64(max(placement.start, deployment.start), "ns")
            step_count = (min(end, deployment.end) - start) // config.time_step
            if step_count > 0:
                detected_steps = (times.get((code, deployment.Index), np.array([], "M8[ns]")) - start) // time_step
                steps = np.arange(step_count)
                table = pd.DataFrame({"steps": 1, "heard": np.isin(steps, detected_steps)})
                counts = table.groupby(_assign_windows(start + steps * time_step)).sum().reset_index(names="window")
                trials.append(Trial(distances_m[deployment.Index], counts))
    if not any(trial.counts["heard"].any() for trial in trials):
        raise InputError(
            "range_test: no tag was heard within detection.range of its position between its start and end. "
            "Check the positions, times and time zone in range_test.tags."
        )
    return trials


def _assign_windows(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[s]").astype(np.int64) // DETECTABILITY_INTERVAL_SECONDS


def build_detectability_series(trials: list[Trial] | None, site: Site) -> DetectabilitySeries | None:
    """Compare the detections of all fixed tags in each window with their own mean rates, as empirical logits.

    The study's sentinels differ from the animals' tags in power and rate, so they inform only this series.

    Returns:
        None if there are no such tags.
    """
    tables = [
        trial.counts.assign(expected=trial.counts["steps"] * trial.counts["heard"].sum() / trial.counts["steps"].sum())
        for trial in trials or ()
    ]
    if len(site.sentinels):
        tables.append(site.sentinels.assign(window=_assign_windows(site.sentinels["time"].to_numpy())))
    if not tables:
        return None
    totals = pd.concat(tables).groupby("window")[["steps", "heard", "expected"]].sum()
    totals = totals.reindex(range(totals.index.min(), totals.index.max() + 1), fill_value=0)
    expected, observed = (logit((totals[name] + 0.5) / (totals["steps"] + 1)) for name in ("expected", "heard"))
    return DetectabilitySeries(
        start=int(totals.index[0]) * DETECTABILITY_INTERVAL_SECONDS + DETECTABILITY_INTERVAL_SECONDS // 2,
        every=DETECTABILITY_INTERVAL_SECONDS,
        noise=tuple((expected - observed).round(2).tolist()),
    )


def fit_curve(settings: Settings, trials: list[Trial], config: Config) -> tuple[dict[str, float], dict[str, Note]]:
    """Estimate the free keys of the detection curve by quasi-binomial regression on distance.

    Returns:
        The estimates and their notes, by config key.
    """
    keys = list_free_keys(settings, "detection.")
    if not keys:
        return {}, {}
    distances_m = np.array([trial.distance_m for trial in trials], float)
    step_counts = np.array([trial.counts["steps"].sum() for trial in trials], float)
    detection_counts = np.array([trial.counts["heard"].sum() for trial in trials], float)
    prior_mean = np.array([choose_initial_values(settings, 0)[key] for key in keys])
    prior_sd = np.array([3.0 if key.endswith("alpha") else 6 / settings["detection.range"] for key in keys])
    lower_bounds = np.array([-12.0 if key.endswith("alpha") else 0.0 for key in keys])
    identity = np.eye(len(keys))

    def predict_rates(standardised: np.ndarray) -> np.ndarray:
        values = settings | dict(zip(keys, prior_mean + standardised * prior_sd, strict=True))
        curve = expit(values["detection.alpha"] - values["detection.beta"] * distances_m)
        return np.clip(_convert_to_test_interval(curve, config), 1e-9, 1 - 1e-9)

    def compute_cost(standardised: np.ndarray) -> float:
        rates = predict_rates(standardised)
        log_likelihood = detection_counts @ np.log(rates) + (step_counts - detection_counts) @ np.log1p(-rates)
        return (standardised @ standardised / 2 - log_likelihood) / step_counts.sum()

    origin = np.zeros(len(keys))
    options = {"initial_simplex": np.vstack([origin, identity / 2]), "xatol": 1e-6, "fatol": 1e-13, "maxiter": 2000}
    bounds = [(bound, None) for bound in (lower_bounds - prior_mean) / prior_sd]
    optimum = minimize(compute_cost, origin, method="Nelder-Mead", bounds=bounds, options=options).x
    rates = predict_rates(optimum)
    jacobian = np.array([predict_rates(optimum + step) - rates for step in identity * 1e-4]) / 1e-4
    variances = rates * (1 - rates)
    pearson = ((detection_counts - step_counts * rates) ** 2 / (step_counts * variances)).sum()
    dispersion = max(pearson / max(len(rates) - len(keys), 1), 1)
    information = (jacobian * step_counts / variances) @ jacobian.T / dispersion + identity
    standard_errors = np.sqrt(np.diag(np.linalg.inv(information))) * prior_sd
    note = Note("fitted", "from the range test, with a 95% interval")
    if len(keys) > 1 and np.ptp(distances_m) < settings["detection.range"] / 20:
        note = Note("fallback", "the range test has one distance, which cannot show how the curve falls")
    estimates = prior_mean + optimum * prior_sd
    notes = {
        key: note._replace(lower=max(estimate - 1.96 * error, bound), upper=estimate + 1.96 * error)
        for key, estimate, error, bound in zip(keys, estimates, standard_errors, lower_bounds, strict=True)
    }
    return dict(zip(keys, estimates.tolist(), strict=True)), notes


def _convert_to_test_interval(probabilities: np.ndarray, config: Config) -> np.ndarray:
    """Convert probabilities of detecting an animal's tag in a step to those for a test tag with another interval."""
    test = config.range_test
    if test is None or test.test_interval is None or test.animal_interval is None:
        return probabilities

    def compute_step_probabilities(ping_count: float) -> np.ndarray:
        return 1 - (1 - _PING_PROBABILITIES) ** int(ping_count) * (1 - ping_count % 1 * _PING_PROBABILITIES)

    for_animals = compute_step_probabilities(config.time_step / test.animal_interval)
    return np.interp(probabilities, for_animals, compute_step_probabilities(config.time_step / test.test_interval))
