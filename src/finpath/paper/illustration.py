"""Analysis S1: illustrate every algorithm on one simulated walk."""

import numpy as np

from finpath.evaluation.maps import compute_range_coverage, compute_true_use
from finpath.evaluation.tracks import compute_position_errors
from finpath.paper.claims import Claim, check_condition
from finpath.paper.context import AnalysisContext
from finpath.paper.figures.simulations import plot_figure_1
from finpath.paper.utilisation import clip_to_detection_period, compute_range_km2, compute_true_ud

_NEAR_DETECTION_STEPS = 5


def analyse_illustration(context: AnalysisContext, site: str) -> list[Claim]:
    """Write figure 1 for `site`, and test the claims of S1."""
    run = context.get_run(site)
    context.write_figure(f"flapper_1_{site}", plot_figure_1, run)
    grid = run.grid
    fish = run.read_animal("fish")
    truth = clip_to_detection_period(run.read_truth("fish"), fish)

    ac_km2 = compute_range_km2(run.read_map("fish", "ac", "pou"), grid)
    acdc_km2 = compute_range_km2(run.read_map("fish", "acdc", "pou"), grid)
    acpf_km2 = compute_range_km2(run.read_map("fish", "acpf"), grid)
    true_km2 = compute_range_km2(compute_true_ud(truth, grid, run.config), grid)
    range_coverage = compute_range_coverage(run.read_map("fish", "acdcpf"), compute_true_use(grid, truth))

    sampled_paths = run.read_paths("released", "dcpf").cells[1:]
    distinct_path_count = len(np.unique(sampled_paths, axis=0))

    track = run.read_estimate("fish", "acdcpf").track
    assert track is not None
    errors = compute_position_errors(track, truth)
    time_to_detection = np.abs(errors["time"].to_numpy()[:, None] - fish.detections["time"].to_numpy()).min(axis=1)
    is_near_detection = time_to_detection <= _NEAR_DETECTION_STEPS * np.timedelta64(run.config.time_step)
    near_error_m = errors["error"][is_near_detection].mean()
    gap_error_m = errors["error"][~is_near_detection].mean()
    return [
        Claim(
            analysis="S1",
            claim="Depth narrows the region that detections allow",
            published="ACDC is narrower than AC",
            ours=f"95% of use in {acdc_km2:.1f} km² against {ac_km2:.1f} km²",
            agrees=check_condition(acdc_km2 < ac_km2),
            test="a smaller 95% range",
        ),
        Claim(
            analysis="S1",
            claim="DCPF finds many paths from a release",
            published="multiple paths",
            ours=f"{distinct_path_count} distinct in {len(sampled_paths)} draws",
            agrees=check_condition(distinct_path_count > 1),
            test="more than one",
        ),
        Claim(
            analysis="S1",
            claim="Paths follow the true one best near detections",
            published="they spread out in gaps",
            ours=f"ACDCPF errs by {near_error_m:.0f} m near a detection and {gap_error_m:.0f} m elsewhere",
            agrees=check_condition(near_error_m < gap_error_m),
            test=f"a smaller mean error within {_NEAR_DETECTION_STEPS} steps of a detection",
        ),
        Claim(
            analysis="S1",
            claim="ACPF's pattern is broader than the true one",
            published="broader",
            ours=f"95% range of {acpf_km2:.1f} km² against {true_km2:.1f} km²",
            agrees=check_condition(acpf_km2 > true_km2),
            test="a larger 95% range",
        ),
        Claim(
            analysis="S1",
            claim="ACDCPF's pattern encloses the true path",
            published="it encapsulates the path",
            ours=f"its 95% range holds {range_coverage:.0%} of true positions",
            agrees=check_condition(range_coverage >= 0.9),
            test="at least 90%",
        ),
    ]
