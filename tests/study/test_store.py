"""Writing and reading a study, and its summary in `finpath check`."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shapely

from finpath.commands.check import check_study
from finpath.errors import InputError
from finpath.study.index import read_index
from finpath.study.store import read_animal, read_dropped, read_study, write_study


def get_modification_times(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {str(path.relative_to(directory)): path.stat().st_mtime_ns for path in files}


def assert_fields_equal(expected, actual):
    for name in expected.__dataclass_fields__:
        if isinstance(getattr(expected, name), pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(expected, name), getattr(actual, name))
        else:
            np.testing.assert_equal(getattr(expected, name), getattr(actual, name))


def test_study_round_trips(open_water):
    open_water.write_detections((0, "A"), (30, "B"), (30, "B"), (20_000, "C"))
    open_water.write_table("depths", "animal time depth", [("fish", 0, 30), ("fish", 10, 31)])
    open_water.write_table("states", "animal time state", [("fish", 0, "resting"), ("nobody", 0, "active")])
    open_water.write_table("animals", "animal release_time x y", [("fish", -10, 500, 500)])
    open_water.write_polygons("zones", shapely.box(0, 0, 500, 500), names=["=reserve"])
    open_water.write_raster([[1, 2]], pixel=2000, kind="habitat")
    study = open_water.build_study()
    directory = open_water.directory / "study"
    write_study(study, directory)
    restored = read_study(directory)
    assert_fields_equal(study.site.grid, restored.site.grid)
    assert_fields_equal(study.animals["fish"], restored.animals["fish"])
    assert_fields_equal(study.zones, restored.zones)
    assert_fields_equal(study.habitat, restored.habitat)
    for name in ("dropped", "notes", "counts"):
        assert getattr(study, name).values.tolist() == getattr(restored, name).values.tolist()
    pd.testing.assert_frame_equal(study.site.deployments, restored.site.deployments)
    [entry] = read_index(directory).animals
    assert (entry.steps, entry.detection_steps, entry.depth_steps) == (10_006, 22, 6)


def test_dropped_records_are_attributed_to_animal_and_file(two_animals, tmp_path):
    study = two_animals.build_study()
    assert list(study.dropped["animal"].astype(object).fillna("")) == ["a", "b", "b", ""]
    assert study.files.set_index("input").loc["detections", ["read", "used", "dropped"]].tolist() == [12, 8, 4]
    directory = tmp_path / "study"
    write_study(study, directory)
    pd.testing.assert_frame_equal(read_study(directory).files, study.files)
    # Reduce the files to what version 0.1.0 stored.
    study.dropped[["file", "line", "reason"]].to_parquet(directory / "dropped.parquet")
    (directory / "files.parquet").unlink()
    assert read_dropped(directory)["animal"].isna().sum() == 4
    assert read_study(directory).files.empty


def test_only_changed_files_are_rewritten(open_water):
    directory = open_water.directory / "study"
    open_water.write_table("detections", "animal time receiver", [("kept", 0, "A"), ("removed", 0, "B")])
    write_study(open_water.build_study(), directory)
    before = get_modification_times(directory)
    open_water.write_table("detections", "animal time receiver", [("added", 0, "C"), ("kept", 0, "A")])
    write_study(open_water.build_study(), directory)
    after = get_modification_times(directory)
    changed = {name for name in after if name in before and after[name] != before[name]}
    assert changed == {"index.json", "notes.parquet", "metadata.parquet"}
    assert sorted(path.name for path in (directory / "animals").iterdir()) == ["added", "kept"]


def test_unsafe_and_case_colliding_names_get_distinct_directories(open_water):
    names = ["Ray", "ray", "../up", "CON", "é"]
    rows = [(name, minute, "A") for minute, name in enumerate(names)]
    open_water.write_table("detections", "animal time receiver", rows)
    directory = open_water.directory / "study"
    write_study(open_water.build_study(), directory)
    assert len({entry.folder.lower() for entry in read_index(directory).animals}) == 5
    (directory / "index.json").unlink()
    for minute, name in enumerate(names):
        assert read_animal(directory, name).detections["time"].tolist() == [open_water.to_time(minute)]


def test_index_and_cost_modules_do_not_import_numpy():
    code = "import sys, finpath.study.index, finpath.jobs.cost; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_check_lists_dropped_records_and_estimates_run_time(open_water):
    open_water.write_detections((0, "A"), (0, "A"), (9000, "B"))
    text = check_study(open_water.build_config())
    assert "detections.csv, line 3: duplicate" in text
    assert "coa acpf" in text
    assert "seconds on one core" in text
    fine_grid = {"errors": "independent", "grid": {"cell_size": 4}, "reconcile": {"unreachable": "keep"}}
    open_water.write_detections((0, "A"), *((day * 1440, "B") for day in range(1, 130)))
    assert "Doubling grid.cell_size" in check_study(open_water.build_config(**fine_grid, movement={"mobility": 250}))
    with pytest.raises(InputError, match=r"(?s)lost\.json.*too fine for the exact solver"):
        check_study(
            open_water.build_config(**fine_grid, movement={"mobility": 900}, behaviour={"classifier": "lost.json"})
        )
