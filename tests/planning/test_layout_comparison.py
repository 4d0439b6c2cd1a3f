"""Compare receiver layouts on a grid 1.4 km wide."""

import numpy as np
import pandas as pd
import pytest
import shapely
from workflow.tiny_study import NORTH, WEST, run_finpath, write_tiny_study

from finpath.config import load_config
from finpath.errors import InputError
from finpath.planning.comparison import compare_layouts
from finpath.planning.layouts import build_candidates, read_layout, select_layout
from finpath.planning.options import make_plan
from finpath.planning.trials import LayoutTrial
from finpath.simulation.inputs import write_polygons

INPUTS = {"bathymetry": "seabed.tif", "zones": {"path": "zones.gpkg", "name": "name"}}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_polygons({"west": shapely.box(WEST, NORTH - 1000, WEST + 700, NORTH)}, "EPSG:32629", tmp_path / "zones.gpkg")
    (tmp_path / "corner.csv").write_text(f"Receiver;X;Y\nA;{WEST + 10};{NORTH - 10}\n")
    return load_config(write_tiny_study(tmp_path, {}, inputs=INPUTS))


def make_trial(config, layout, **options):
    plan = make_plan(config, [layout], duration="3h", **options)
    [layout_name] = plan.layouts
    study, release = build_candidates(config, plan)
    return LayoutTrial(select_layout(study.site, layout_name), study.zones, config, plan, release)


def test_plan_command_reports_lower_errors_for_regular_array_than_for_one_receiver(config, tmp_path):
    process = run_finpath(
        "plan", "config.yaml", "corner.csv", "regular:12", "--replicates", 8, "--duration", "3h", cwd=tmp_path
    )
    assert process.returncode == 0 and "position error" in process.stdout, process.stdout
    table = pd.read_csv(tmp_path / "results/plan/comparison.csv")
    errors = table[(table["layout"] == "regular:12") & table["score"].isin(["position_error", "residency_error"])]
    assert len(errors) == 6
    assert (errors["change_upper"] < 0).all()
    assert table.query("layout == 'regular:12' and score == 'coverage'")["mean"].min() > 0.88
    assert (tmp_path / "results/plan/comparison.png").stat().st_size > 10_000


def test_track_and_depths_do_not_depend_on_layout(config):
    first = make_trial(config, "corner.csv").simulate_animal(3)
    second = make_trial(config, "random:9").simulate_animal(3)
    assert first.truth.equals(second.truth)
    assert first.animal.depths.equals(second.animal.depths)


def test_undetected_animal_is_scored_at_centroid_with_uniform_map(config):
    undetectable = config.model_copy(update={"detection": config.detection.model_copy(update={"alpha": -50})})
    trial = make_trial(undetectable, "corner.csv")
    scores = trial.run_replicates([1]).query("algorithm == 'acpf'").set_index("score")["value"]
    truth = trial.simulate_animal(1).truth
    assert scores["time_mapped"] == 0
    assert "coverage" not in scores
    assert scores["position_error"] == pytest.approx(np.hypot(truth.x - WEST - 700, truth.y - NORTH + 500).mean())
    assert scores["residency_error"] == pytest.approx(abs(0.5 - (truth.x < WEST + 700).mean()))


def test_walks_start_at_release_and_swapped_coordinates_are_rejected(config):
    grid = make_trial(config, "corner.csv").site.grid
    lon, lat = grid.to_lon_lat(WEST + 900, NORTH - 300)
    truth = make_trial(config, "corner.csv", release=(lon, lat)).simulate_animal(1).truth
    assert truth.loc[0, ["x", "y"]].tolist() == pytest.approx([WEST + 900, NORTH - 300])
    with pytest.raises(InputError, match="longitude, then latitude"):
        make_trial(config, "corner.csv", release=(lat, lon))


def test_differences_between_layouts_are_paired_by_replicate():
    runs = pd.DataFrame({"layout": list("aaabbb"), "replicate": [1, 2, 3, 3, 2, 1], "value": [10, 50, 90, 85, 45, 5]})
    [_, second] = compare_layouts(runs.assign(algorithm="acpf", zone="", score="position_error")).to_dict("records")
    assert (second["mean"], second["change_lower"], second["change_upper"]) == (45, -5, -5)


def test_read_layout_accepts_a_study_receivers_table(config, tmp_path):
    assert list(read_layout(tmp_path / "receivers.csv")["receiver"]) == ["A", "B"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("a,b\n1,2\n", "needs the columns receiver"),
        (f"receiver,x,y\nA,{WEST + 50},{NORTH - 50}\nB,,\n", "line 3: this receiver has no position"),
        (f"receiver,x,y\nA,{WEST + 50},north\n", "line 2.*north"),
        (f"receiver,x,y\nA,{WEST + 9000},{NORTH}\n", "line 2: the receiver is off the grid"),
    ],
)
def test_invalid_layout_error_names_file_and_line(config, tmp_path, contents, message):
    (tmp_path / "bad.csv").write_text(contents)
    with pytest.raises(InputError, match=rf"bad\.csv.*{message}"):
        make_trial(config, "bad.csv")


def test_make_plan_reports_all_option_errors_together(config, tmp_path):
    unfitted_config = load_config(write_tiny_study(tmp_path, {}, inputs=INPUTS, detection={"range": 250}))
    with pytest.raises(InputError, match=r"(?s)parameter of: detection.*gone\.csv: no such.*regular:0.*--duration"):
        make_plan(unfitted_config, ["gone.csv", "regular:0"], duration="soon")
