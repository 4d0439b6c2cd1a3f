"""Compare the temperatures that animals used with those of the water they passed through, by Manly's ratios."""

import numpy as np
import pandas as pd

from finpath.behaviour.individuals import MIN_BOOTSTRAP_UNITS, RESAMPLE_COUNT
from finpath.config.behaviour import WaterColumnSettings

_FAMILY_ERROR_RATE = 0.05


def compute_temperature_preference(
    profiles: pd.DataFrame, settings: WaterColumnSettings, rng: np.random.Generator
) -> pd.DataFrame:
    """Compute the selection ratio of each 1 °C class for each animal, for each cluster, and over all of them.

    A day's use is its time in each depth bin. Its availability counts each bin once, from the shallowest to the
    deepest that it reached. Days count equally within an animal, and animals count equally.

    Args:
        profiles: animal, start, cluster, depth, temperature and readings of the classified days. It is not empty.
        settings: `bin_width` and `max_gap` are used.
        rng: The source of bootstrap samples.

    Returns:
        animal and cluster (each empty for all), temperature (the lower limit of the class), used, available, their
        ratio, its Bonferroni-adjusted 95% interval (lower, upper), and preference (`selected`, `avoided` or `none`).
    """
    min_class = int(np.floor(profiles.temperature.min()))
    classes = np.arange(min_class, int(np.floor(profiles.temperature.max())) + 1)
    by_day = profiles.groupby(["animal", "start"])
    days = by_day.cluster.first().reset_index()
    fractions = np.array([_compute_class_fractions(profile, classes, settings) for _, profile in by_day])
    subsets = [("", pd.NA, days)]
    subsets += [("", cluster_id, cluster_days) for cluster_id, cluster_days in days.groupby("cluster")]
    subsets += [(animal, pd.NA, animal_days) for animal, animal_days in days.groupby("animal")]
    tables = []
    for animal, cluster_id, subset in subsets:
        fractions_by_animal = [fractions[animal_days.index] for _, animal_days in subset.groupby("animal")]
        table = _estimate_ratios(fractions_by_animal, classes, rng)
        tables.append(pd.DataFrame({"animal": animal, "cluster": cluster_id, **table}))
    return pd.concat(tables, ignore_index=True).astype({"cluster": "Int64"})


def _compute_class_fractions(profile: pd.DataFrame, classes: np.ndarray, settings: WaterColumnSettings) -> np.ndarray:
    """Return one day's fractions of use and of availability, shape (2, classes)."""
    temperatures = profile.temperature.to_numpy()
    bin_indices = np.rint(profile.depth.to_numpy() / settings.bin_width - 0.5)
    all_indices = np.arange(bin_indices[0], bin_indices[-1] + 1)
    gaps_m = (
        np.diff(bin_indices, prepend=bin_indices[0])[np.searchsorted(bin_indices, all_indices)] * settings.bin_width
    )
    is_resolved = np.isin(all_indices, bin_indices) | (gaps_m <= settings.max_gap + 1e-9)
    available_temperatures = np.interp(all_indices[is_resolved], bin_indices, temperatures)
    used = np.bincount(np.floor(temperatures).astype(int) - classes[0], profile.readings, len(classes))
    available = np.bincount(np.floor(available_temperatures).astype(int) - classes[0], minlength=len(classes))
    return np.array([used / used.sum(), available / available.sum()])


def _estimate_ratios(
    fractions_by_animal: list[np.ndarray], classes: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Estimate the ratios of the available classes from each animal's daily fractions, shape (days, 2, classes)."""
    used, available = np.mean([fractions.mean(axis=0) for fractions in fractions_by_animal], axis=0)
    is_available = available > 0
    table = pd.DataFrame({"temperature": classes, "used": used, "available": available})[is_available]
    table = table.assign(
        ratio=table.used / table.available, lower=np.nan, upper=np.nan, preference=pd.Series(dtype=str)
    )
    # A class that was available on very few days has no sampling distribution to speak of.
    available_day_counts = (np.concatenate(fractions_by_animal)[:, 1] > 0).sum(axis=0)
    has_interval = available_day_counts >= MIN_BOOTSTRAP_UNITS
    if not has_interval.any():
        return table
    used_samples, available_samples = _resample_means(
        [fractions[..., has_interval] for fractions in fractions_by_animal], rng
    )
    ratio_samples = used_samples / np.where(available_samples > 0, available_samples, np.nan)
    tail = _FAMILY_ERROR_RATE / (2 * len(table))
    lower, upper = np.nanquantile(ratio_samples, [tail, 1 - tail], axis=0)
    rows = np.flatnonzero(has_interval)
    table.loc[rows, "lower"] = lower
    table.loc[rows, "upper"] = upper
    table.loc[rows, "preference"] = np.select([lower > 1 + 1e-9, upper < 1 - 1e-9], ["selected", "avoided"], "none")
    return table


def _resample_means(fractions_by_animal: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Resample days within animals, and animals if there are enough. Return shape (2, samples, classes)."""
    animal_count = len(fractions_by_animal)
    animal_weights = np.ones((RESAMPLE_COUNT, animal_count), int)
    if animal_count >= MIN_BOOTSTRAP_UNITS:
        animal_weights = rng.multinomial(animal_count, np.full(animal_count, 1 / animal_count), RESAMPLE_COUNT)
    means = []
    for fractions, weights in zip(fractions_by_animal, animal_weights.T, strict=True):
        day_count = len(fractions)
        day_weights = rng.multinomial(weights * day_count, np.full(day_count, 1 / day_count))
        means.append(np.tensordot(day_weights / (day_count * animal_count), fractions, 1))
    return np.sum(means, axis=0).swapaxes(0, 1)
