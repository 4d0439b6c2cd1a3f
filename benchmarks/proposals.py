"""Compare the range and mobility that `finpath init --from` proposes with the true values, on simulated arrays.

python -m benchmarks.proposals
"""

import itertools

import numpy as np
import pandas as pd

from finpath.commands.proposals import propose_settings

DEGREES_PER_METRE = 1 / 111_320
TICK_SECONDS = 10


def simulate_detections(
    rng: np.random.Generator,
    layout: str,
    spacing_m: float,
    range_m: float,
    max_speed: float,
    persistence_seconds: float,
    animals: int = 4,
    hours: int = 72,
) -> tuple[pd.DataFrame, tuple[np.ndarray, np.ndarray]]:
    """Simulate correlated walks that reflect at the edge of the array, with transmissions every 60 to 180 s.

    Args:
        rng: Random number generator.
        layout: "grid" for 8 × 8 receivers, or "line" for 14.
        spacing_m: Distance between adjacent receivers.
        range_m: Maximum detection distance.
        max_speed: Maximum swimming speed in metres per second.
        persistence_seconds: Correlation time of the heading.
        animals: Number of animals.
        hours: Duration of the study.

    Returns:
        The arguments of `propose_settings`: the detections, and the receivers' longitudes and latitudes.
    """
    column_count, row_count = (8, 8) if layout == "grid" else (14, 1)
    receiver_xy = np.array(list(itertools.product(range(column_count), range(row_count)))) * spacing_m
    receiver_xy = receiver_xy + rng.normal(0, spacing_m / 30, receiver_xy.shape)
    extent_m = np.array([column_count, row_count]) * spacing_m
    tick_count = hours * 3600 // TICK_SECONDS
    tables = []
    for animal_index in range(animals):
        turn_sd = np.sqrt(2 * TICK_SECONDS / persistence_seconds)
        headings = np.cumsum(rng.normal(0, turn_sd, tick_count)) + rng.uniform(0, 7)
        speeds = max_speed * rng.uniform(0.3, 1, hours * 2).repeat(1800 // TICK_SECONDS)
        displacements = TICK_SECONDS * speeds[:, None] * np.column_stack([np.cos(headings), np.sin(headings)])
        unbounded_xy = np.cumsum(displacements, axis=0) + rng.uniform(0, extent_m)
        xy = np.abs(unbounded_xy % (2 * extent_m) - extent_m) - spacing_m / 2

        transmission_seconds = np.cumsum(rng.uniform(60, 180, hours * 20))
        transmission_ticks = (transmission_seconds // TICK_SECONDS).astype(int)
        distances_m = np.linalg.norm(xy[transmission_ticks, None] - receiver_xy, axis=2)
        logistic_curve = 1 / (1 + np.exp(np.minimum(6 * distances_m / range_m - 3, 9)))
        probabilities = np.where(distances_m < range_m, logistic_curve, 0)
        transmission_indices, receiver_indices = np.nonzero(rng.random(probabilities.shape) < probabilities)
        elapsed = pd.to_timedelta(transmission_seconds[transmission_indices].round(), unit="s")
        times = pd.Timestamp("2024-06-01") + elapsed
        tables.append(pd.DataFrame({"animal": f"fish{animal_index}", "time": times, "deployment": receiver_indices}))
    lon, lat = receiver_xy.T * DEGREES_PER_METRE
    return pd.concat(tables, ignore_index=True), (lon, lat)


def main() -> None:
    """Print the ratios of proposed to true values, separately for proposals that are marked as guesses."""
    rows = []
    cases = itertools.product(("grid", "line"), (0.6, 1, 1.4, 3), (200, 600), (0.3, 1.2), (300, 1800, 20_000))
    for seed, (layout, spacing_ranges, range_m, max_speed, persistence_seconds) in enumerate(cases, 5000):
        rng = np.random.default_rng(seed)
        detections, receiver_lon_lat = simulate_detections(
            rng, layout, spacing_ranges * range_m, range_m, max_speed, persistence_seconds
        )
        proposals = propose_settings(detections, receiver_lon_lat)
        for name, proposal, true_value in (
            ("range", proposals.range, range_m),
            ("mobility", proposals.mobility, max_speed * proposals.time_step.value),
        ):
            rows.append((name, "guess" if proposal.is_guess else "measured", proposal.value / true_value))
    table = pd.DataFrame(rows, columns=["setting", "marked", "proposed ÷ true"])
    grouped_ratios = table.groupby(["setting", "marked"])["proposed ÷ true"]
    close_counts = grouped_ratios.agg(lambda ratios: ratios.between(1 / 1.5, 1.5).sum())
    print(grouped_ratios.agg(["size", "min", "median", "max"]).assign(within_1_5=close_counts).round(2).to_string())


if __name__ == "__main__":
    main()
