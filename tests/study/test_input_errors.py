"""Errors for unusable inputs name their cause, and are all reported together."""

import re

import pytest
from sites import requires_reference_data
from study.sample_studies import SAMPLES_DIRECTORY, build_sample_study, get_sample_config_path
from study_files import get_station_sequence
from typer.testing import CliRunner

from finpath.cli import app
from finpath.commands.inspect import inspect_file
from finpath.errors import InputError


def test_all_errors_are_reported_together(open_water):
    open_water.write_table("receivers", "receiver start end x y", [("A", 0, 900, 550, 50), ("A", 500, 2000, 950, 50)])
    open_water.write_table("animals", "animal tag release_time", [("one", "T", 0), ("two", "T", 0)])
    open_water.write_detections((10, "A"))
    open_water.inputs["zones"] = "absent.gpkg"
    with pytest.raises(InputError) as error:
        open_water.build_study(movement=None)
    patterns = [
        r"movement\.mobility is missing",
        "line 2 and line 3: tag T",
        "line 2 and line 3.*overlap",
        "absent.gpkg",
    ]
    assert all(re.search(pattern, problem) for pattern, problem in zip(patterns, error.value.problems, strict=True))


def test_dropping_every_detection_is_an_error(open_water):
    open_water.write_detections((0, "Z"), (2, "Z"))
    with pytest.raises(InputError, match=r"None of the 2 detections.*not in the receivers table"):
        open_water.build_study()


def test_coa_needs_no_map_and_other_algorithms_report_missing_settings(open_water):
    del open_water.inputs["bathymetry"]
    open_water.write_detections((0, "A"), (2, "C"))
    assert get_station_sequence(open_water.build_study(algorithms=["coa"], detection=None, movement=None)) == "AC"
    with pytest.raises(InputError, match=r"detection\.range is missing"):
        open_water.build_study(detection=None)


def test_timeline_over_step_limit_is_an_error(open_water):
    open_water.write_table("depths", "time depth", [("1920-01-01T00:00:00Z", 5), (0, 5)])
    with pytest.raises(InputError, match=r"line 2.*limit is 20,000,000"):
        open_water.build_study()


@requires_reference_data
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("signal-two-code-spaces", r"A69-1601-501.*A69-1303-501.*Code\.space"),
        ("gebco-tid", "Type Identifier.*Download the elevation grid"),
    ],
)
def test_build_error_names_cause(name, message):
    with pytest.raises(InputError, match=message):
        build_sample_study(name)


@requires_reference_data
def test_raw_download_error_explains_how_to_export():
    with pytest.raises(InputError, match=r"raw download.*Export it as CSV"):
        inspect_file(next((SAMPLES_DIRECTORY / "vrl-message").iterdir()))


@requires_reference_data
@pytest.mark.parametrize(
    ("command", "path", "message"),
    [
        ("check", get_sample_config_path("more/datum-unknown"), r"datum 'D_Unknown.*108 m.*crs: EPSG:31370"),
        (
            "check",
            get_sample_config_path("more/datum-unknown:line"),
            r"datum 'D_Unknown.*receivers are typically 10\d m.*EPSG:31370",
        ),
        ("check", get_sample_config_path("more/misplaced-receiver"), r"^(?!.*mobility: ).*Without receiver S2 "),
        ("check", get_sample_config_path("more/unmatched-codes"), r"S256-71kHz-21 was detected.*has S256-21"),
        ("inspect", SAMPLES_DIRECTORY / "more/empty-sheet/specs.xlsx", r"^(?!.*Cover).*Specs: no header"),
    ],
)
def test_command_error_names_cause(command, path, message):
    result = CliRunner().invoke(app, [command, str(path)])
    assert result.exit_code == 1
    assert re.search(message, result.output)
