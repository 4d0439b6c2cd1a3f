"""Groups, their means and differences, and overlap."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import shapely
from sites import NORTH, WEST, make_animal, make_grid, make_site, parse_ascii_seabed
from spaceuse.position_summaries import make_summary

from finpath.config import Config
from finpath.files import read_csv
from finpath.grid.layers import Zones
from finpath.results.estimate import OFF_GRID, Estimate, Paths
from finpath.results.geotiff import read_map
from finpath.spaceuse.animal_outputs import SpaceUseContext, write_animal_outputs
from finpath.spaceuse.group_comparisons import compare_ranges
from finpath.spaceuse.groups import (
    Group,
    compute_record_weights,
    estimate_mean_fraction,
    estimate_mean_logarithm,
    find_groups,
)
from finpath.spaceuse.study_outputs import write_study_tables
from finpath.study.store import write_study
from finpath.study.study import Study

METADATA = pd.DataFrame(
    {"animal": [*"abcd"], "sex": ["F", "F", "M", None], "species": "cod", "length": ["50", "61,5", "70", "90"]},
    dtype="str",
)


def test_default_groupings_are_those_that_vary_and_sizes_split_at_median():
    assert [(group.name, group.animals, group.subdirectory) for group in find_groups(METADATA, None)] == [
        ("F", [*"ab"], "groups/sex/F"),
        ("M", ["c"], "groups/sex/M"),
    ]
    members = {group.name: "".join(group.animals) for group in find_groups(METADATA, ["Length", "species"])}
    assert members == {"up to 65.75": "ab", "over 65.75": "cd", "cod": "abcd"}


def test_long_records_have_equal_weight_and_short_ones_proportional_weight():
    weights = compute_record_weights([365, 30, 7, 0.7], timedelta(days=7))
    assert weights / weights[0] == pytest.approx([1, 1, 1, 0.1])
    assert compute_record_weights([0.5, 0.4, 0.3], timedelta(days=7)) == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(("alpha", "beta", "animal_count"), [(20, 30, 4), (2, 2, 6), (1, 3, 12), (0.5, 0.5, 8)])
def test_intervals_cover_population_mean_and_difference(alpha, beta, animal_count):
    rng = np.random.default_rng(0)
    weights = np.full(animal_count, 1 / animal_count)
    sds = np.zeros((animal_count, 1))
    first = estimate_mean_fraction(rng.beta(alpha, beta, (animal_count, 3000)), sds, weights)
    second = estimate_mean_fraction(rng.beta(3, 1, (animal_count, 3000)), sds, weights)
    true_mean = alpha / (alpha + beta)
    for estimate, truth in ((first, true_mean), (first.minus(second), true_mean - 0.75)):
        assert np.mean((estimate.lower <= truth) & (truth <= estimate.upper)) == pytest.approx(0.955, abs=0.025)


def test_posterior_uncertainty_widens_interval_of_identical_animals():
    areas = np.full((9, 1), 2.0)
    mean = estimate_mean_logarithm(areas, areas * np.exp(1.96 * 0.3), np.full(9, 1 / 9))
    assert (mean.value[0], mean.upper[0] - mean.value[0]) == pytest.approx((np.log(2), 1.96 * 0.3))
    fraction = estimate_mean_fraction(np.full((9, 1), 0.5), np.full((9, 1), 0.06), np.full(9, 1 / 9))
    assert fraction.upper[0] - 0.5 == pytest.approx(1.96 * 0.02, rel=0.01)


def test_unused_zone_has_positive_upper_bound_and_one_animal_gives_no_interval():
    assert 0.3 < estimate_mean_fraction(np.zeros((5, 1)), np.zeros((5, 1)), np.full(5, 0.2)).upper[0] < 0.5
    single = estimate_mean_fraction(np.array([[0, 0.5, 1]]), np.zeros((1, 3)), np.ones(1))
    assert np.isnan([single.lower, single.upper]).all()


@pytest.mark.parametrize(
    ("insufficient_count", "expected_km2", "has_interval"), [(1, 4, True), (2, 8**0.5, False), (4, 2, False)]
)
def test_mean_excludes_insufficient_records_and_interval_needs_three_animals(
    insufficient_count, expected_km2, has_interval
):
    maps = pd.DataFrame({"animal": [*"abcd"], "used95_km2": [2, 4, 8, 0.25], "mapped_days": 9})
    maps = maps.assign(
        used95_upper=2 * maps["used95_km2"], has_insufficient_data=np.arange(4) >= 4 - insufficient_count
    )
    [row] = compare_ranges(maps, [Group("sex", "F", [*"abcd"], "")], timedelta(days=7))["group_ranges"][0].itertuples()
    assert row.used95_km2 == pytest.approx(expected_km2)
    assert np.isfinite(row.upper) == has_interval


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One female spends half its time in each of two cells, and the other half in the first and half off the grid."""
    directory = tmp_path_factory.mktemp("groups")
    site = make_site(make_grid(parse_ascii_seabed("....")), [(0, 0)])
    animals = {name: make_animal([(0, 0), (9, 0)], name=name) for name in "abcd"}
    write_study(Study(site, animals, pd.DataFrame(), pd.DataFrame(), metadata=METADATA), directory / "study")
    zones = Zones(("first", "far"), (shapely.box(WEST, NORTH - 100, WEST + 100, NORTH), shapely.box(0, 0, 1, 1)))
    context = SpaceUseContext(site, zones, None, Config(space_use={"bandwidth": 0}), directory, directory)
    animal_tables = []
    for name, cells in {"a": (0, 1), "b": (0, OFF_GRID), "c": (3, 3), "d": (1, 1)}.items():
        positions = make_summary([np.repeat(cells, 5)] * 3, site.grid)
        summary = {"steps": 10, "unknown_steps": 0, "step_seconds": 120, "share_could_be_outside": 0}
        estimate = Estimate(positions.use, summary, paths=Paths(positions.times, positions.draws, np.zeros(3)))
        context.writer.write_estimate(estimate, name, "acpf")
        animal_tables.append(write_animal_outputs(context, animals[name], name, ["acpf"]))
    write_study_tables(context, animal_tables, (), directory)
    return directory


def test_each_group_has_map_residency_and_range(results):
    assert read_map(results / "population/fullest/groups/sex/F/pou.tif")[0] == pytest.approx([2 / 3, 1 / 3, 0, 0])
    assert read_csv(results / "space_use/maps.csv").query("name == 'F'")["share_off_grid"].tolist() == [0.25]
    assert read_csv(results / "residency.csv").query("zone == 'first'")["off_grid_share"].tolist() == [0, 0.5, 0, 0]
    groups = read_csv(results / "space_use/groups.csv")
    assert groups.iloc[:, :5].to_numpy().tolist() == [["sex", "F", "first", 2, 0.5], ["sex", "M", "first", 1, 0]]
    assert read_csv(results / "space_use/group_differences.csv")["difference"].tolist() == [0.5]
    assert read_csv(results / "space_use/group_range_ratios.csv")["ratio"][0] == pytest.approx(2**0.5)


def test_overlap_equals_bhattacharyya_affinity(results):
    table = read_csv(results / "space_use/overlap.csv")
    expected = {"ab": 0.5**0.5, "ac": 0, "ad": 0.5**0.5, "bc": 0, "bd": 0, "cd": 0, "FM": 0}
    for column in ("overlap", "used_overlap"):
        overlaps = dict(zip(table["name"] + table["other"], table[column], strict=True))
        assert overlaps == pytest.approx(expected, abs=1e-5)
