"""Tracks over the whole life of a tag, on shortened simulations. `benchmarks.lives` runs every kind for 60 days."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from sites import REFERENCE_DATA_DIRECTORY, START, STEP, make_animal, make_grid, make_site, requires_reference_data

import finpath
from finpath.config import Config
from finpath.errors import NotApplicableError
from finpath.grid.layers import Zones
from finpath.locate import locate
from finpath.results.estimate import OFF_GRID
from finpath.results.estimate_files import read_estimate, write_estimate
from finpath.seeding import generator
from finpath.simulation.lives import LIVES, simulate_lives
from finpath.spaceuse.animal_outputs import SpaceUseContext, write_animal_outputs
from finpath.study.build import build_study
from finpath.study.study import Site
from workflow import tiny_study as tiny


def simulate_and_locate(kind, directory, days=24):
    world = simulate_lives(LIVES[kind], generator(11, kind), 1, days)
    (animal, truth), site, config = world.tagged[0], Site(world.chart, world.deployments), Config(**world.settings)
    write_estimate(estimate := locate(site, animal, "acpf", config), site.grid, directory / "animals/one/acpf")
    context = SpaceUseContext(site, Zones(*zip(*world.zones.items(), strict=True)), None, config, directory, directory)
    tables = write_animal_outputs(context, animal, "one", ["acpf"])
    true = {
        name: shapely.intersects_xy(zone, truth["x"], truth["y"]).sum() / (144 * days)
        for name, zone in world.zones.items()
    }
    return estimate, tables, true, world


def test_a_fish_that_left_for_good_is_not_counted_as_resident(tmp_path):
    estimate, tables, true, world = simulate_and_locate("emigrants", tmp_path)
    (row,) = tables["residency"].itertuples()
    assert row.lower - 0.01 <= true["reserve"] <= row.upper + 0.01 < 0.5 < row.share_while_present
    assert (row.monitored_days, row.absent_share) == pytest.approx((24, 0.73), abs=0.1)
    days = tables["presence"]["share"]
    assert len(days) in (25, 26)
    assert days[:3].mean() > 0.5 > 0.05 > days[-10:].max()

    track = estimate.track
    assert track["time"].iloc[[0, -1]].dt.round("10min").tolist() == [
        world.tagged[0].animal.release_time,
        world.tagged[0].animal.end_time,
    ]
    matched = (
        track.assign(time=track["time"].dt.round("10min"))
        .merge(world.tagged[0].truth, on="time", suffixes=("", "_true"))
        .query("absent")
    )
    assert (
        np.hypot(matched["x"] - matched["x_true"], matched["y"] - matched["y_true"]) < matched["radius95"]
    ).mean() > 0.85
    # The map leaves the absence out, and a stored result gives the same.
    assert estimate.use.step_counts.sum() == pytest.approx((~track["absent"]).sum())
    stored = read_estimate(tmp_path / "animals/one/acpf", world.chart)
    for one, other in ((stored.use, estimate.use), (stored.absence_use, estimate.absence_use)):
        np.testing.assert_allclose(one.compute_pou(world.chart), other.compute_pou(world.chart), rtol=1e-3, atol=1e-12)


def test_fish_caught_in_a_closed_lake_is_lost_and_not_placed_out_of_range(tmp_path):
    estimate, tables, true, _ = simulate_and_locate("caught in a lake", tmp_path, days=40)
    assert estimate.summary["probability_lost"] > 0.7
    assert (estimate.paths.cells[1:, -1] == OFF_GRID).mean() == pytest.approx(
        estimate.summary["probability_lost"], abs=0.12
    )
    for row in tables["residency"].itertuples():
        assert row.share == pytest.approx(true[row.zone], abs=0.15)


def test_smolts_keep_their_direction_and_their_steps_keep_within_mobility(tmp_path):
    estimate, _, _, world = simulate_and_locate("smolts", tmp_path, days=8)
    cells = estimate.drop_absences().paths.cells[1:]
    x, y = np.where(cells == OFF_GRID, np.nan, world.chart.centres(cells))
    assert estimate.summary["movement"]["directional_bias"] > 0.1
    assert (np.nansum(np.diff(x), axis=1) > 0).all()
    assert np.nanmax(np.hypot(np.diff(x), np.diff(y))) <= 420


def test_a_recapture_shows_that_it_was_alive_and_where():
    site, until = make_site(make_grid(np.full((60, 60), 20)), [(10, 10)]), START + 9000 * STEP
    (x, y), config = (
        site.grid.centres(50 * 60 + 50),
        Config(detection={"range": 500}, movement={"mobility": 150}, paths=10),
    )
    animal = make_animal([(step, 0) for step in range(0, 200, 2)], monitored_until=until)
    fixed = replace(animal, fixes=pd.DataFrame({"time": [until], "x": x, "y": y, "error": 100.0}))
    without_fix, with_fix = (locate(site, item, "acpf", config).track.iloc[-1] for item in (animal, fixed))
    assert without_fix["lost"] > 1e-3 > with_fix["lost"]
    assert np.hypot(with_fix["x"] - x, with_fix["y"] - y) < 100 < with_fix["radius95"] < 400 < without_fix["radius95"]


def test_a_recapture_after_the_battery_ended_shows_it_was_alive_and_adds_no_time():
    site, until = make_site(make_grid(np.full((30, 30), 20)), [(15, 15)]), START + 4000 * STEP
    (x, y), config = (
        site.grid.centres(15 * 30 + 15),
        Config(detection={"range": 500}, movement={"mobility": 150}, paths=3),
    )
    fixes = pd.DataFrame({"time": [until + 9000 * STEP], "x": x, "y": y, "error": 100.0})
    estimate = locate(
        site, make_animal([(step, 0) for step in range(0, 200, 2)], monitored_until=until, fixes=fixes), "acpf", config
    )
    assert estimate.track["time"].iloc[-1] == estimate.paths.times[-1] == until
    assert (
        estimate.summary["monitored_steps"],
        estimate.use.add(estimate.absence_use).step_counts.sum(),
    ) == pytest.approx((4001, 4001))
    assert estimate.summary["probability_lost"] < 1e-3


def test_depths_alone_require_a_depth_block():
    site, animal = (
        make_site(make_grid(np.tile(np.linspace(20, 200, 30), (30, 1)))),
        make_animal([], np.linspace(50, 150, 200)),
    )
    with pytest.raises(NotApplicableError, match="keeps to the bottom"):
        locate(site, animal, "dcpf", Config(movement={"mobility": 200}))
    track = locate(site, animal, "dcpf", Config(movement={"mobility": 200}, depth={"error": 5})).track
    assert np.abs(site.grid.seabed.flat[site.grid.cells_at(track["x"], track["y"])] - animal.depths["depth"]).mean() < 8


def test_a_long_record_draws_fewer_paths_unless_told_otherwise():
    site, config = make_site(make_grid(np.full((6, 6), 50)), [(3, 3)]), {"detection": {"range": 500}, "max_gap": "60d"}
    for last, paths, expected in [(50, None, 100), (26_000, None, 40), (26_000, 60, 60)]:
        estimate = locate(
            site, make_animal([(0, 0), (last, 0)]), "acpf", Config(**config, movement={"mobility": 150}, paths=paths)
        )
        assert len(estimate.paths.cells) - 1 == estimate.summary["paths"] == expected


@requires_reference_data
def test_real_skate_ascends_with_its_tag_only_given_a_depth_block(tmp_path):
    study = finpath.load_study(REFERENCE_DATA_DIRECTORY / "studies/skate/config.yaml", select={"animals": ["1507"]})
    paths, bathymetry = study.locate("1507", "dcpf").paths, build_study(study.config).site.grid
    cells = bathymetry.cells_at(*(np.nan_to_num(paths[axis].to_numpy()[1:]) for axis in "xy"))
    seabed_m = np.nanmedian(np.append(bathymetry.seabed, np.nan)[cells], axis=0)
    assert seabed_m[:-16].min() > 125 > 60 > seabed_m[-1]

    minimal_config = REFERENCE_DATA_DIRECTORY / "studies/skate/fitted.yaml"
    process = tiny.run_finpath(
        "run", minimal_config, "--cores", "1", "--", "--config", "select={animals: ['1507']}", cwd=tmp_path
    )
    assert process.returncode == 0, process.stdout
    assert 'skipped,"with no detections, nothing shows whether' in (tmp_path / "results/status.csv").read_text()


@requires_reference_data
@pytest.mark.parametrize(
    ("config", "animal", "expected"), [("config.yaml", "b", (0.25, 1)), ("config_select.yaml", "a", (1, 1))]
)
def test_the_residency_index_comes_in_both_forms_and_respects_select(tmp_path, config, animal, expected):
    path = REFERENCE_DATA_DIRECTORY / "faults/more/residency-index" / config
    assert (
        tiny.run_finpath("run", path, "--cores", "1", "--", "--config", "algorithms=[coa]", cwd=tmp_path).returncode
        == 0
    )
    row = (
        finpath.open_results(tmp_path / "results").table("space_use/detection_days.csv").set_index("animal").loc[animal]
    )
    assert (row["residency_index"], row["residency_index_to_last"]) == pytest.approx(expected, abs=0.01)


@requires_reference_data
def test_with_steps_of_hours_paths_are_within_range_at_each_detection():
    study = finpath.load_study(REFERENCE_DATA_DIRECTORY / "faults/more/coarse-steps/config.yaml", paths=20)
    estimate, detections = study.locate(name := study.animals[0], "acpf"), study.detections(name)
    receiver_positions = detections.merge(
        study.receivers[["receiver", "x", "y"]].drop_duplicates(), on="receiver", suffixes=("_heard", "")
    )
    at_detections = estimate.paths.sel(time=receiver_positions["time"].to_numpy(), method="nearest").transpose(
        "path", "time"
    )
    assert (
        np.hypot(
            at_detections["x"].to_numpy() - receiver_positions["x"].to_numpy(),
            at_detections["y"].to_numpy() - receiver_positions["y"].to_numpy(),
        ).max()
        <= 500
    )
