"""Known positions of animals."""

import numpy as np
import pytest
import shapely
from sites import NORTH, WEST

from finpath.io.reasons import DropReason
from finpath.study.store import read_study, write_study

DAY = 1440  # minutes


def test_fixes_are_snapped_to_water_or_dropped(study_files):
    study_files.write_polygons("water", shapely.box(0, 0, 6000, 1000), shapely.box(0, 0, 500, 5000))
    study_files.write_receivers(A=(550, 550))
    study_files.write_detections((0, "A"), (2, "A"))
    study_files.write_table("animals", "animal release_time", [("fish", -10)])
    rows = [
        ("fish", 900, 3000, 1200, ""),
        ("fish", 600, 2050, 550, 30),
        ("fish", 600, 2050, 550, 30),
        ("fish", 700, 4000, 4000, ""),
        ("fish", 5000, 90_000, 500, ""),
        ("fish", 4, 5500, 500, ""),
        ("fish", -20, 550, 550, ""),
        ("fsih", 600, 550, 550, ""),
    ]
    study_files.write_table("fixes", "animal time x y error", rows)
    study = study_files.build_study()
    fixes = study.animals["fish"].fixes
    assert fixes["time"].tolist() == [study_files.to_time(600), study_files.to_time(900)]
    assert fixes["error"].tolist() == [30, 200]
    np.testing.assert_allclose(fixes[["x", "y"]], [(WEST + 2050, NORTH - 550), (WEST + 3000, NORTH - 1000)], atol=25)
    assert list(study_files.get_drop_reasons(study, "fixes").items()) == [
        (4, DropReason.DUPLICATE),
        (5, DropReason.FIX_ON_LAND),
        (6, DropReason.FIX_OFF_GRID),
        (7, DropReason.UNREACHABLE_FIX),
        (8, DropReason.BEFORE_RELEASE),
        (9, DropReason.FIX_OF_UNKNOWN_ANIMAL),
    ]
    write_study(study, study_files.directory / "study")
    assert read_study(study_files.directory / "study").animals["fish"].fixes.equals(fixes)


def test_grid_extends_to_include_fix(study_files):
    study_files.write_polygons("water", shapely.box(0, 0, 200_000, 200_000))
    study_files.write_receivers(A=(50_000, 50_000))
    study_files.write_detections((0, "A"), (2, "A"))
    study_files.write_table("fixes", "animal time x y", [("fish", 5 * DAY, 80_000, 50_000)])
    study = study_files.build_study()
    _, _, east, _ = study.site.grid.bounds
    assert len(study.animals["fish"].fixes) == 1
    assert WEST + 80_000 < east < WEST + 100_000


def test_date_only_fix_is_at_noon_with_larger_error(open_water):
    open_water.write_detections((0, "A"), (2, "A"))
    dates = [open_water.format_time(day * DAY)[:10] for day in (3, 4)]
    open_water.write_table("fixes", "animal time x y error_km", [("fish", date, 1000, 1000, 0.5) for date in dates])
    fixes = open_water.build_study().animals["fish"].fixes
    assert fixes["time"].dt.strftime("%F %R").tolist() == [f"{date} 12:00" for date in dates]
    assert fixes["error"].tolist() == pytest.approx([np.hypot(500, 150 * 180**0.5)] * 2)
