"""Analyses A1 to A4: the movements of real flapper skate."""

import numpy as np
import pandas as pd
import shapely

from finpath.evaluation.intervals import Interval
from finpath.files import read_csv
from finpath.model.depth import compute_depth_windows
from finpath.paper.claims import Claim, Verdict, check_below, check_close, check_condition
from finpath.paper.context import AnalysisContext, CaseStudyRun
from finpath.paper.design import ALGORITHM_LABELS, INTERACTION_DISTANCE_M
from finpath.paper.figures.skate import plot_figure_3
from finpath.paper.inputs import DEPTH_CLASSES
from finpath.paper.utilisation import compute_range_km2
from finpath.report.figures.panels import ISOPLETH_PERCENTAGES, classify_by_isopleth
from finpath.study.store import read_habitat

_STUDY_AREA_WIDTH_M = 13_000


def analyse_skate(context: AnalysisContext, _subject: str) -> list[Claim]:
    """Write figure 3 and the tables of A2, and test the claims of A1 to A4."""
    month_run = context.get_run("skate")
    release_run = context.get_run("release")
    pair_run = context.get_run("pair")
    area_mask = _build_study_area_mask(month_run)
    habitat_fractions = _compute_habitat_fractions(month_run, area_mask)
    context.write_table("A2_core_habitats", habitat_fractions.reset_index())
    for name, path in (("habitat_use", "space_use/habitat.csv"), ("residency", "residency.csv")):
        context.write_table(f"A2_{name}", read_csv(month_run.results_directory / path, text_columns=("animal",)))
    context.write_figure("flapper_3", plot_figure_3, month_run, area_mask, habitat_fractions, release_run, pair_run)
    return [
        *_check_depth_use_claims(month_run, area_mask),
        *_check_space_use_claims(month_run, area_mask, habitat_fractions),
        *_check_release_claims(release_run),
        *_check_pair_claims(pair_run),
    ]


def _build_study_area_mask(run: CaseStudyRun) -> np.ndarray:
    """Select the water in a square of the published size, centred on the receivers that detected skate 540.

    The corners of the paper's square are not available.
    """
    grid = run.grid
    detecting_deployments = run.read_animal("540").detections["deployment"].unique()
    receiver_xy = run.site.deployments.iloc[detecting_deployments][["x", "y"]]
    centre_xy = (receiver_xy.min() + receiver_xy.max()).to_numpy(float) / 2
    offsets = np.column_stack(grid.centres(np.arange(grid.water.size))) - centre_xy
    return grid.water & (np.abs(offsets).max(axis=1) <= _STUDY_AREA_WIDTH_M / 2).reshape(grid.shape)


def _compute_habitat_fractions(run: CaseStudyRun, area_mask: np.ndarray) -> pd.DataFrame:
    """Compute the fraction of each depth class (rows) in the study area and in each algorithm's 50% core range."""
    habitat = read_habitat(run.results_directory / "study")
    assert habitat is not None
    core_class = len(ISOPLETH_PERCENTAGES) - ISOPLETH_PERCENTAGES.index(50)
    masks = {"available": area_mask}
    for algorithm, label in ALGORITHM_LABELS.items():
        masks[label] = classify_by_isopleth(run.read_map("540", algorithm)) >= core_class
    fractions = {
        label: [(habitat.classes[mask] == class_index).mean() for class_index in range(len(habitat.names))]
        for label, mask in masks.items()
    }
    return pd.DataFrame(fractions, pd.Index(habitat.names, name="depth")).reindex(list(DEPTH_CLASSES), fill_value=0)


def _check_depth_use_claims(run: CaseStudyRun, area_mask: np.ndarray) -> list[Claim]:
    """Test the claims of A1, about the cells that are compatible with the depth readings."""
    grid = run.grid
    assert run.config.depth and grid.seabed_quantiles is not None
    windows = compute_depth_windows(np.unique(run.read_animal("540").depths["depth"]), run.config.depth, grid)
    cell_min_depths = grid.seabed_quantiles[0][area_mask][:, None]
    cell_max_depths = grid.seabed_quantiles[-1][area_mask][:, None]
    is_compatible = (cell_min_depths <= windows.deepest) & (cell_max_depths >= windows.shallowest)
    compatible_fraction = is_compatible.any(axis=1).mean()
    core_km2 = compute_range_km2(np.where(area_mask, run.read_map("540", "dc", "pou"), np.nan), grid, 50)
    core_fraction = core_km2 * 1e6 / grid.cell_size**2 / area_mask.sum()
    return [
        Claim(
            analysis="A1",
            claim="Most of the study area could have been used",
            published="most",
            ours=f"{compatible_fraction:.0%} of its water fits some depth reading",
            agrees=check_condition(compatible_fraction > 0.5),
            test="over half",
            data="skate 540",
        ),
        Claim(
            analysis="A1",
            claim="Some parts fit the depths much more often",
            published="specific areas",
            ours=f"half of DC's use is in {core_fraction:.0%} of the water",
            agrees=check_condition(core_fraction < 0.25),
            test="under a quarter",
            data="skate 540",
        ),
    ]


def _check_space_use_claims(run: CaseStudyRun, area_mask: np.ndarray, habitat_fractions: pd.DataFrame) -> list[Claim]:
    """Test the claims of A2, about one month of space use."""
    max_gap_hours = run.read_animal("540").detections["time"].diff().max() / pd.Timedelta(hours=1)
    contained_fractions = {}
    for algorithm in ("acpf", "acdcpf"):
        sampled_paths = run.read_paths("540", algorithm).cells[1:]
        contained_fractions[algorithm] = area_mask.ravel()[sampled_paths].all(axis=1).mean()
    coa_km2 = compute_range_km2(run.read_map("540", "coa"), run.grid)
    acpf_km2 = compute_range_km2(run.read_map("540", "acpf"), run.grid)
    acdcpf_km2 = compute_range_km2(run.read_map("540", "acdcpf"), run.grid)

    seabed_depths = np.nan_to_num(np.asarray(run.grid.seabed))
    used_depth_m = float(np.nansum(run.read_map("540", "acdcpf", "pou") * seabed_depths))
    available_depth_m = seabed_depths[area_mask].mean()
    selection_ratios = habitat_fractions.div(habitat_fractions["available"], axis=0)
    preferred_class = selection_ratios["COA"].idxmax()
    formatted_ratios = ", ".join(
        f"{label} {selection_ratios.loc[preferred_class, label]:.1f}" for label in ALGORITHM_LABELS.values()
    )
    claims = [
        Claim(
            analysis="A2",
            claim="The longest gap between detections",
            published="43.70 h",
            ours=f"{max_gap_hours:.2f} h",
            agrees=check_close(max_gap_hours, 43.7, 0.04),
            test="within one step",
        ),
        Claim(
            analysis="A2",
            claim="The skate could have stayed in the 13 × 13 km area all month",
            published="under ACPF and ACDCPF",
            ours=f"it stays in {contained_fractions['acpf']:.0%} of ACPF's drawn paths "
            f"and {contained_fractions['acdcpf']:.0%} of ACDCPF's",
            agrees=check_condition(min(contained_fractions.values()) > 0),
            test="some drawn path of each stays",
        ),
        Claim(
            analysis="A2",
            claim="ACPF and ACDCPF are more diffuse than centres of activity",
            published="more diffuse",
            ours=f"95% ranges: COA {coa_km2:.1f}, ACPF {acpf_km2:.1f}, ACDCPF {acdcpf_km2:.1f} km²",
            agrees=check_condition(min(acpf_km2, acdcpf_km2) > coa_km2),
            test="both larger than COA's",
        ),
        Claim(
            analysis="A2",
            claim="ACDCPF confines the skate to deep channels",
            published="relatively restricted, in deep water",
            ours=f"its range is {acdcpf_km2 / acpf_km2:.2f} of ACPF's, "
            f"on seabed {used_depth_m:.0f} m deep against {available_depth_m:.0f} m available",
            agrees=check_condition(acdcpf_km2 < acpf_km2 and used_depth_m > available_depth_m),
            test="smaller than ACPF's, and deeper than available",
        ),
        Claim(
            analysis="A2",
            claim="Centres of activity exaggerate a preference for muddy sand",
            published="marginal under ACPF and ACDCPF",
            ours=f"no sediment map. The depth class that COA favours most ({preferred_class}), "
            f"core ÷ available: {formatted_ratios}",
            agrees=Verdict.UNTESTED,
            test="needs the sediment map",
        ),
        Claim(
            analysis="A2",
            claim="Least time in the area, over all tagged skate",
            published="median 42 days, up from 34",
            ours="only one animal's month is public",
            agrees=Verdict.UNTESTED,
            test="needs the other animals",
        ),
    ]
    return [claim._replace(data="skate 540") for claim in claims]


def _check_release_claims(run: CaseStudyRun) -> list[Claim]:
    """Test the claims of A3, about the ascent after release."""
    outlier_count = len(run.read_estimate("1507", "dcpf").summary["depths_fitting_nowhere"])
    reading_count = len(run.read_animal("1507").depths)
    statement = "The rapid ascent after release fits movement along the seabed"
    return [
        Claim(
            analysis="A3",
            claim=statement,
            published="consistent",
            ours=f"{reading_count - outlier_count} of {reading_count} depths fit the seabed along its paths",
            agrees=check_condition(outlier_count == 0),
            test="all fit",
            data="skate 1507",
        ),
        Claim(
            analysis="A3",
            claim=statement,
            published="consistent",
            ours="its release is south of our grid",
            agrees=Verdict.UNTESTED,
            test="needs a wider chart",
            data="skate 1558",
        ),
    ]


def _check_pair_claims(run: CaseStudyRun) -> list[Claim]:
    """Test the claims of A4, about two skate that one receiver detected at the same time."""
    pair = read_csv(run.results_directory / "space_use/pairs.csv").iloc[0]
    time_in_proximity = Interval(pair["share_within"], pair["lower"], pair["upper"])
    paired_paths = np.hstack([run.read_paths(name, "acdcpf").cells[1:] for name in ("542", "560")])
    hulls = shapely.convex_hull(shapely.multipoints(np.stack(run.grid.centres(paired_paths), axis=-1)))
    # The hulls join cell centres, so they are buffered by half a cell.
    hull_km2 = float(np.median(shapely.area(shapely.buffer(hulls, run.grid.cell_size / 2)))) / 1e6
    return [
        Claim(
            analysis="A4",
            claim="Two skate heard at one receiver kept apart",
            published="fine-scale partitioning",
            ours=f"median distance {pair['median_distance']:.0f} m; within {INTERACTION_DISTANCE_M} m for "
            f"{time_in_proximity.mean:.0%} of the time "
            f"({time_in_proximity.lower:.0%} to {time_in_proximity.upper:.0%})",
            agrees=check_below(time_in_proximity, 0.5),
            test="an interval below half",
            data="skate 542 and 560",
        ),
        Claim(
            analysis="A4",
            claim="They shared a small area",
            published="under 0.5 km²",
            ours=f"a median pair of drawn paths spans {hull_km2:.2f} km²",
            agrees=check_condition(hull_km2 < 0.5),
            test="under 0.5 km²",
            data="skate 542 and 560",
        ),
    ]
