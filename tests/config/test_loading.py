from datetime import timedelta
from pathlib import Path

import pytest
from sites import REFERENCE_DATA_DIRECTORY, requires_reference_data

from finpath.config import Config, load_config, parse_config
from finpath.errors import InputError


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, **options):
        path = tmp_path / "config.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, **options)

    return load_text


@pytest.fixture
def collect_errors(load_text):
    def collect_errors(text, **options):
        with pytest.raises(InputError) as error_info:
            load_text(text, **options)
        return error_info.value.problems

    return collect_errors


def test_all_errors_are_reported_with_line_numbers(collect_errors):
    messages = collect_errors(
        "inputs:\n"
        "  detections:\n"
        "    - a.csv\n"
        "    - {path: b.csv, timezone: Mars}\n"
        "  depth: x.csv\n"
        "mobility: 500\n"
        "detection: {range: 750m}\n"
        "movement:\n"
        "  states: {active: {kernel: gamma, alpha: 1}}\n"
        "depth: {error: -3}\n"
        "behaviour: {k: 0}\n"
        "seed: 1\n"
        "seed: 2\n"
    )
    expected = [
        ("line 4: inputs.detections.timezone is 'Mars'", "Europe/London"),
        ("line 5: inputs.depth is not a setting", "Did you mean depths"),
        ("line 6: mobility is not a setting", "movement.mobility"),
        ("line 7: detection.range is '750m'", "without a unit"),
        ("line 8: movement.mobility is missing", "maximum distance"),
        ("line 9: movement.states.active.alpha", "another kind of kernel"),
        ("line 10: depth.error is -3", "greater than or equal to 0"),
        ("line 11: behaviour.k is 0", "or 'auto'"),
        ("line 13: seed is also given on line 12", "Keep one"),
    ]
    assert len(messages) == len(expected)
    for expected_error, expected_hint in expected:
        assert any(f"config.yaml, {expected_error}" in message and expected_hint in message for message in messages), (
            expected_error,
            messages,
        )


def test_scalars_are_parsed_by_field_type(load_text):
    config = load_text(
        "inputs:\n"
        "  depths:\n"
        "    - {path: a.csv, animal: 007}\n"
        "    - {path: b.csv, animal: 1.10}\n"
        "    - {path: c.csv, animal: NO}\n"
        "    - {path: 2020-01-01, animal: 12E3}\n"
        "depth: {outliers: 1e-4}\n"
        "behaviour: {sunrise: 06:00, sunset: 18:30}\n"
        "seed: 010\n"
        "save_maps: yes\n"
    )
    assert [source.animal for source in config.inputs.depths] == ["007", "1.10", "NO", "12E3"]
    assert config.inputs.depths[3].path.name == "2020-01-01"
    assert (config.depth.outliers, config.seed, config.save_maps) == (0.0001, 10, True)
    assert config.behaviour == load_text('behaviour: {sunrise: "06:00", sunset: "18:30"}').behaviour


def test_empty_key_keeps_default(load_text):
    assert load_text("behaviour:\n  # k: 3\ngrid:\ntime_step:\n") == Config()


def test_yaml_anchors_and_merges_are_not_duplicate_keys(load_text):
    states = "{active: &a {kernel: gamma, shape: 1, scale: 9}, resting: {<<: *a, scale: 2}}"
    resting = load_text(f"movement: {{mobility: 5, states: {states}}}").movement.states.resting
    assert (resting.shape, resting.scale) == (1, 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_with_byte_order_mark_are_read(load_text, encoding):
    assert load_text("# café\r\ntime_step: 5 min\r\n".encode(encoding)).time_step == timedelta(minutes=5)


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("", "no `key: value`"),
        ("animal,time\na,1\n", "no `key: value`"),
        ("grid:\n\tcell_size: 1\n", "line 2"),
        ("inputs:\n  depths: *.csv\n", "single quotes"),
        ('inputs:\n  depths: "C:\\Users\\x.csv"\n', "line 2"),
        ("grid: {cell_size: 1\nseed: 2\n", "from line 1"),
        (b"II*\x00\xff\xfe", "not YAML"),
        ("inputs: {depths: [[a]]}", "path of a file"),
        ("algorithms: acpf, coa", "square brackets"),
    ],
)
def test_invalid_file_error_includes_hint(collect_errors, text, expected_text):
    assert expected_text in collect_errors(text)[0]


def test_missing_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_config(tmp_path / "absent.yaml")


def test_later_files_and_overrides_take_precedence(tmp_path):
    (tmp_path / "sub").mkdir()
    first = tmp_path / "a.yaml"
    second = tmp_path / "sub/b.yaml"
    first.write_text("inputs: {depths: d.csv}\ngrid: {cell_size: 5, crs: 'EPSG:32629'}\n")
    second.write_text("grid: {cell_size: 7}\n")
    config = load_config(first, second, overrides={"seed": 3})
    assert (config.grid.cell_size, config.grid.crs, config.seed) == (7, "EPSG:32629", 3)
    assert config.inputs.depths[0].path == tmp_path / "d.csv"
    with pytest.raises(InputError, match=r"--config: sede is not a setting\. Did you mean seed"):
        load_config(first, overrides={"sede": 3})


@requires_reference_data
def test_reference_configs_round_trip_through_to_dict():
    paths = [
        *REFERENCE_DATA_DIRECTORY.glob("studies/*/*.yaml"),
        *REFERENCE_DATA_DIRECTORY.glob("reference/*/config.yaml"),
    ]
    assert paths
    for path in paths:
        settings = load_config(path).to_dict()
        assert parse_config(settings, Path("elsewhere")).to_dict() == settings
