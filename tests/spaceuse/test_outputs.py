"""The study's maps and tables, written from stored estimates."""

from dataclasses import replace

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from sites import NORTH, START, STEP, WEST, make_animal, make_grid, make_site, parse_ascii_seabed
from spaceuse.position_summaries import make_summary

from finpath.config import Config
from finpath.files import read_csv
from finpath.grid.layers import Zones
from finpath.results.estimate import Estimate, Paths
from finpath.results.geotiff import read_map
from finpath.spaceuse.animal_outputs import (
    SpaceUseContext,
    read_partial_tables,
    write_animal_outputs,
    write_behaviour_outputs,
    write_partial_tables,
)
from finpath.spaceuse.detection_outputs import write_detection_tables, write_presence
from finpath.spaceuse.study_outputs import write_pairs, write_study_tables
from finpath.study.store import write_study
from finpath.study.study import Study

SITE = make_site(make_grid(parse_ascii_seabed("........#")), [(0, 0), (0, 7)])
ZONES = Zones(
    ("=west", "east"), tuple(shapely.box(WEST + np.array([0, 700]), NORTH - 100, WEST + np.array([100, 800]), NORTH))
)
CONFIG = Config(
    space_use={"bandwidth": 50, "periods": [{"name": "day two", "start": "2020-01-02", "end": "2020-01-02"}]}
)
ALGORITHMS = {"007": "acpf", "brief": "acdcpf"}
# The first animal spends one day in the west and one in the east. The second is in the west for 20 minutes.
TRUE_PATHS = {"007": np.repeat([0, 7], 720), "brief": np.zeros(10, int)}
ANIMALS = {name: make_animal([(0, 0), (len(path) - 1, path[-1] // 7)], [50], name) for name, path in TRUE_PATHS.items()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture(scope="module", autouse=True)
def context(results):
    context = SpaceUseContext(SITE, ZONES, None, CONFIG, results, results)
    write_study(Study(SITE, ANIMALS, pd.DataFrame(), pd.DataFrame()), results / "study")
    for name, path in TRUE_PATHS.items():
        positions = make_summary(path, SITE.grid)
        # The most probable path is in another cell, and must not affect any interval.
        paths = Paths(positions.times, np.stack([np.full_like(path, 4), path, path]), np.zeros(3))
        summary = {
            "steps": len(path),
            "unknown_steps": 3 * len(path),
            "step_seconds": 120,
            "share_could_be_outside": 0.1,
        }
        context.writer.write_estimate(Estimate(positions.use, summary, paths=paths), name, ALGORITHMS[name])
        tables = write_animal_outputs(context, ANIMALS[name], name, [ALGORITHMS[name]])
        write_partial_tables(tables, results / "parts" / name)
    animal_tables = [read_partial_tables([results / "parts" / name]) for name in ANIMALS]
    write_study_tables(context, animal_tables, ("maps", "residency"), results)
    return context


def test_residency_table_has_expected_columns_and_values(results):
    table = read_csv(results / "residency.csv", text_columns=("animal", "zone"))
    assert list(table)[:6] == ["animal", "algorithm", "zone", "share", "lower", "upper"]
    assert table.iloc[0, :15].tolist() == ["007", "acpf", "=west", 0.5, 0.5, 0.5, 0.75, 0.1, 1, 2, 2, 6, 0.01, 0, 0]
    assert table["share_while_present"][0] == 0.5
    assert table.loc[0, "monitored_days":].isna().all()
    assert read_csv(results / "space_use/residency_any_zone.csv")["share"].tolist() == [1, 1]


def test_every_listed_map_exists_and_short_record_has_low_weight(results):
    maps = read_csv(results / "space_use/maps.csv")
    for directory, area_km2 in zip(maps["folder"], maps["area95_km2"], strict=True):
        for name in ("pou.tif", "ud.tif"):
            values = read_map(results / directory / name)
            assert np.isnan(values[0, -1])
            assert values[0, :-1].sum() == pytest.approx(1)
        home_range = geopandas.read_file(results / directory / "ranges.gpkg").geometry[1]
        assert home_range.area == pytest.approx(area_km2 * 1e6)
    # The short record lasts 20 minutes, and one day would have full weight.
    assert read_map(results / "population/fullest/pou.tif")[0, [0, 7]] == pytest.approx([37 / 73, 36 / 73])
    [day_two] = maps.query("name == 'day two' and algorithm == 'fullest'").itertuples()
    assert day_two.animals == 1
    assert read_map(results / day_two.folder / "pou.tif")[0, 7] == 1


def test_pair_and_detection_tables_have_expected_values(context, results):
    write_pairs(context, [(animal, name) for name, animal in ANIMALS.items()], set(ALGORITHMS.items()))
    write_detection_tables(context, [*ANIMALS.values(), make_animal(name="never detected")])
    [pair] = read_csv(results / "space_use/pairs.csv", text_columns=("animal",)).itertuples()
    assert (pair.animal, pair.other_algorithm, pair.times, pair.share_within) == ("007", "acdcpf", 10, 1)
    assert pd.read_parquet(results / "space_use/pair_distances.parquet")["distance"].max() < 142
    days = read_csv(results / "space_use/detection_days.csv", time_columns=("last",))
    assert days["detection_days"].tolist() == [2, 1, 0]
    assert days["last"][1] == START + 9 * STEP
    assert read_csv(results / "space_use/transits.csv")["metres"].tolist() == [700]


def test_presence_has_every_monitored_day_and_every_zone(context, results):
    animal = replace(ANIMALS["007"], monitored_until=START + 1500 * STEP)
    write_presence(context, [animal, make_animal(name="undated")], [read_partial_tables([results / "parts/007"]), {}])
    table = read_csv(results / "space_use/presence.csv", text_columns=("animal", "zone")).fillna(-1)
    assert table.pop("timezone").unique().tolist() == ["UTC"]
    assert list(table) == ["animal", "date", "zone", "share", "detections"]
    assert table.iloc[:, 1:].to_numpy().tolist() == [
        ["2020-01-01", "=west", 1, 1],
        ["2020-01-01", "east", 0, 0],
        ["2020-01-02", "=west", 0, 0],
        ["2020-01-02", "east", 1, 1],
        ["2020-01-03", "=west", -1, 0],
        ["2020-01-03", "east", -1, 0],
    ]


def test_time_in_zones_is_split_by_behaviour_cluster(context, results):
    starts = START + np.array([-6, 18]) * np.timedelta64(1, "h")
    days = pd.DataFrame({"animal": "007", "cluster": [1, 2], "start": starts, "end": starts + np.timedelta64(1, "D")})
    tables = [write_behaviour_outputs(context, ANIMALS[name], name, [ALGORITHMS[name]], days) for name in ANIMALS]
    write_study_tables(context, tables, ("behaviour_maps",), results)
    table = read_csv(results / "space_use/behaviour_zones.csv")
    assert table[["cluster", "share", "upper"]].to_numpy().tolist() == [
        [1, 1, 1],
        [1, 0, 0],
        [2, 0.25, 0.25],
        [2, 0.75, 0.75],
    ]
    assert read_map(results / "population/fullest/behaviours/2/pou.tif")[0, 7] == 0.75


def test_study_without_estimates_has_empty_tables(context, tmp_path):
    empty_context = replace(context, output_directory=tmp_path)
    write_study_tables(empty_context, [{}], ("maps", "residency"), tmp_path)
    write_pairs(empty_context, [], set())
    for name in ("residency.csv", "space_use/maps.csv", "space_use/pairs.csv"):
        assert read_csv(tmp_path / name).empty
