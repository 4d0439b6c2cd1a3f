"""Plot figures 1 and 2 of Lavender et al. (2023), and the scores of S2 and S3."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from finpath import style
from finpath.evaluation.figures import plot_intervals
from finpath.grid.grid import Grid
from finpath.paper.array_replicates import MOBILITY_KEY, RANGE_KEY, Outcome
from finpath.paper.context import CaseStudyRun
from finpath.paper.design import ARRAYS, ArrayDesign
from finpath.paper.figures import panels
from finpath.report.figures.basemap import Basemap
from finpath.report.figures.paths import select_most_probable_paths

_TRUE_PATH_STYLE: dict[str, Any] = {"color": style.TEXT_COLOUR, "lw": 0.35, "zorder": 3}
_ALGORITHM_COLOURS = {"even": "#999999", "coa": style.GREEN, "acpf": style.ORANGE, "acdcpf": style.BLUE}
# The algorithm and the kind of map, by panel index.
_FIGURE_1_MAPS = {
    2: ("dc", "pou"),
    3: ("ac", "pou"),
    4: ("acdc", "pou"),
    8: ("acpf", "pou"),
    9: ("acdcpf", "pou"),
    10: ("acpf", "ud"),
    11: ("acdcpf", "ud"),
}
_FIGURE_2_TITLES = {
    "array": "(a) Array",
    "truth": "(b) Truth",
    "coa": "(c) COA",
    "acpf": "(d) ACPF",
    "acdcpf": "(e) ACDCPF",
}
_ARRANGEMENT_ORDER = ("regular", "random", "clustered")


def plot_figure_1(run: CaseStudyRun) -> Figure:
    """Plot the observations of the illustrated walk, and every algorithm's estimate."""
    figure, axes = panels.create_panel_grid(9.6, 4, 3)
    axes = axes.ravel()
    basemap = run.build_basemap("fish")
    truth = run.read_truth("fish")
    window = panels.get_full_window(basemap)

    panels.add_depth_colourbar(axes[0], panels.draw_seabed(axes[0], basemap, window))
    handles = panels.draw_basemap(axes[0], basemap, window, "(a) Array, ranges and true path")
    [handles["True path"]] = axes[0].plot(truth["x"], truth["y"], **_TRUE_PATH_STYLE)
    assert run.config.detection
    range_circle = run.config.detection.range * np.exp(1j * np.linspace(0, 2 * np.pi, 60))
    for x, y in basemap.receivers[["x", "y"]].to_numpy():
        axes[0].plot(x + range_circle.real, y + range_circle.imag, ":", color="white", lw=0.6, zorder=2)

    _plot_observations(axes[1], run, truth["time"].iloc[0])
    for panel_index, (algorithm, kind) in _FIGURE_1_MAPS.items():
        panels.draw_isopleths(axes[panel_index], basemap, window, run.read_map("fish", algorithm, kind))
        title = panels.format_panel_title(panel_index, f"{algorithm.upper()}, {'use' if kind == 'pou' else 'smoothed'}")
        panels.draw_basemap(axes[panel_index], basemap, window, title)
    handles |= _plot_release_paths(axes[5], run)

    # These show a sampled path. Over a long walk the most probable path is atypical: it stays in corners during gaps.
    for panel_index, algorithm in ((6, "acpf"), (7, "acdcpf")):
        ax = axes[panel_index]
        panels.draw_seabed(ax, basemap, window)
        ax.plot(truth["x"], truth["y"], **_TRUE_PATH_STYLE)
        panels.draw_paths(ax, basemap, run.read_paths("fish", algorithm).cells[1:2], width=0.5)
        title = panels.format_panel_title(panel_index, f"{algorithm.upper()}, one drawn path")
        panels.draw_basemap(ax, basemap, window, title)

    handles["Estimated path"] = Line2D([], [], color=style.RED)
    handles["Next best paths"] = Line2D([], [], color=style.ORANGE)
    panels.add_legend(figure, handles)
    return figure


def _plot_observations(ax: Axes, run: CaseStudyRun, start_time: pd.Timestamp) -> None:
    fish = run.read_animal("fish")
    depth_hours = (fish.depths["time"] - start_time) / pd.Timedelta(hours=1)
    detection_hours = (fish.detections["time"] - start_time) / pd.Timedelta(hours=1)
    ax.plot(depth_hours, fish.depths["depth"], color=style.BLUE, lw=0.5)
    ax.plot(detection_hours, np.zeros(len(detection_hours)), "|", color="black", ms=5)
    ax.set(xlabel="Hours")
    ax.tick_params(labelsize=7)
    ax.set_title("(b) Detections and depths (m)", fontsize=8, pad=3)
    ax.invert_yaxis()


def _plot_release_paths(ax: Axes, run: CaseStudyRun) -> panels.LegendHandles:
    basemap = run.build_basemap("released")
    paths = run.read_paths("released", "dcpf")
    truth = run.read_truth("released")
    best_paths = paths.cells[select_most_probable_paths(paths, 10)]
    window = panels.compute_window_around(basemap, np.r_[best_paths.ravel(), run.grid.cells_at(truth["x"], truth["y"])])
    panels.draw_seabed(ax, basemap, window)
    ax.plot(truth["x"], truth["y"], color=style.TEXT_COLOUR, lw=1, zorder=6)
    panels.draw_paths(ax, basemap, best_paths)
    return panels.draw_basemap(ax, basemap, window, "(f) DCPF, ten best paths")


def plot_figure_2(grid: Grid, data_by_array: dict[ArrayDesign, dict[str, np.ndarray]]) -> Figure:
    """Plot the true and estimated UDs of the illustrated walk, from each array's `ArrayResults.figure_arrays`."""
    figure, axes_rows = panels.create_panel_grid(1.36 * len(data_by_array) + 0.7, len(data_by_array), 5)
    arrays = sorted(data_by_array, key=lambda array: (_ARRANGEMENT_ORDER.index(array.arrangement), array.receivers))
    handles = {}
    for row_index, (row_axes, array) in enumerate(zip(axes_rows, arrays, strict=True)):
        data = data_by_array[array]
        has_estimates = "truth" in data
        basemap = Basemap(grid, None, pd.DataFrame(data["receivers"], columns=["x", "y"]).assign(heard=True))
        window = panels.get_full_window(basemap)
        axes = dict(zip(_FIGURE_2_TITLES, row_axes, strict=True))
        for name, ax in axes.items():
            if name == "array":
                panels.draw_seabed(ax, basemap, window)
            elif name in data:
                panels.draw_isopleths(ax, basemap, window, data[name])
            else:
                reason = "No path" if has_estimates else "Too few\ndetections"
                ax.text(0.5, 0.6, reason, transform=ax.transAxes, ha="center", va="center", fontsize=7, zorder=9)
            panels.draw_basemap(ax, basemap, window, _FIGURE_2_TITLES[name] if row_index == 0 else "")

        row_label = f"{array.number}: {array.title}\n"
        if has_estimates:
            detection_count, step_count = data["counts"]
            row_label += f"{detection_count} detections, {step_count} steps"
            [handles["True path"]] = axes["truth"].plot(*data["path"].T, **_TRUE_PATH_STYLE | {"lw": 0.2})
            [handles["Centre of activity"]] = axes["coa"].plot(
                *data["centres"].T, "o", ms=3, mfc=style.GREEN, mec="white", mew=0.4, zorder=7
            )
        axes["array"].set_ylabel(row_label, fontsize=6.5)
    handles["Receiver"] = Line2D([], [], ls="", marker="^", color="black")
    panels.add_legend(figure, handles)
    return figure


def plot_array_scores(summary: pd.DataFrame) -> Figure:
    """Plot three scores of each algorithm and solver, with one row per array, from `summarise_scores`."""
    score_labels = {
        "total_variation": "Share of use misplaced",
        "mean_error": "Mean position error (m)",
        "range_coverage": "True use inside the 95% range",
    }
    methods = [
        ("even", ""),
        ("coa", ""),
        ("acpf", "exact"),
        ("acpf", "particles"),
        ("acdcpf", "exact"),
        ("acdcpf", "particles"),
    ]
    figure, axes = style.create_figure(5.4, 1, len(score_labels), sharey=True)
    arrays = sorted(ARRAYS.values(), key=lambda array: (array.receivers, array.number))
    row_by_array = {array.number: row_index for row_index, array in enumerate(arrays)}
    for ax, (score, score_label) in zip(axes, score_labels.items(), strict=True):
        score_rows = summary[summary["score"] == score]
        for method_index, (algorithm, solver) in enumerate(methods):
            rows = score_rows[(score_rows["algorithm"] == algorithm) & (score_rows["solver"] == solver)]
            label = "An even map" if algorithm == "even" else f"{algorithm.upper()} {solver}"
            marker_style = {"color": _ALGORITHM_COLOURS[algorithm], "label": label if ax is axes[0] else None}
            if solver == "particles":
                marker_style["mfc"] = "white"
                # Few walks use the particle solver, so its wide intervals would obscure the others.
                rows = rows.assign(lower=np.nan, upper=np.nan)
            y_positions = rows["array"].map(row_by_array).to_numpy(float) + 0.13 * (method_index - 2.5)
            plot_intervals(ax, rows, y_positions, **marker_style)
        for row_index in range(0, len(arrays), 2):
            ax.axhspan(row_index - 0.5, row_index + 0.5, color="#f3f4f5", lw=0, zorder=0)
        ax.set(xlabel=score_label, xlim=(0, 1.25 * score_rows["mean"].max() if score == "mean_error" else 1.02))
    style.set_row_labels(axes[0], [array.title for array in arrays])
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def plot_sensitivity_curves(outcome_counts: pd.DataFrame, changes: pd.DataFrame) -> Figure:
    """Plot the failure rate and the change in the map against the scale factor of range and of mobility."""
    figure, axes = style.create_figure(6.4, 3, 2, sharex=True, sharey="row")
    run_counts = outcome_counts[[outcome.value for outcome in Outcome]].sum(axis=1)
    failure_rate = 1 - outcome_counts[Outcome.MAPPED.value] / run_counts
    # Each row of panels has a table, and the value of its score when the factor is 1.
    panel_rows = {
        "Runs without a map": (outcome_counts.assign(mean=failure_rate, lower=np.nan, upper=np.nan), 0),
        "Share of use\nthat moved": (changes[changes["score"] == "moved"], 0),
        "95% range ÷ that\nwith the true value": (changes[changes["score"] == "area95_ratio"], 1),
    }
    for row_axes, (y_label, (table, baseline_value)) in zip(axes.reshape(3, 2), panel_rows.items(), strict=True):
        row_axes[0].set_ylabel(y_label)
        baseline = pd.DataFrame({"factor": [1.0], "mean": [baseline_value], "lower": np.nan, "upper": np.nan})
        for ax, parameter in zip(row_axes, (RANGE_KEY, MOBILITY_KEY), strict=True):
            for (algorithm, guards), rows in table[table["parameter"] == parameter].groupby(["algorithm", "guards"]):
                curve = pd.concat([rows[baseline.columns], baseline]).sort_values("factor")
                x = curve["factor"] + (0.02 if guards == "on" else 0)
                colour = _ALGORITHM_COLOURS[str(algorithm)]
                label = f"{str(algorithm).upper()}, reconciling and outliers {guards}" if ax is axes[0] else None
                ax.plot(x, curve["mean"], "o--" if guards == "on" else "o-", ms=3, lw=1, color=colour, label=label)
                ax.vlines(x, curve["lower"].clip(lower=0), curve["upper"].clip(upper=3), color=colour, lw=0.8)
            ax.axvline(1, color=style.LIGHT_GREY, zorder=0)
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    for ax, name in zip(axes[-2:], ("range", "mobility"), strict=True):
        ax.set_xlabel(f"Assumed {name} ÷ true {name}")
    figure.legend(loc="outside lower center", ncols=2)
    return figure
