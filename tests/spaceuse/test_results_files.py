"""The results schema, reader and writer."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sites import NORTH, START, STEP, WEST, make_grid

from finpath.results import schema
from finpath.results.estimate import DailyUse, Estimate
from finpath.results.estimate_files import quantize_estimate
from finpath.results.reader import ResultsReader
from finpath.results.writer import ResultsWriter

GRID = make_grid(np.full((4, 4), 50))


def test_schema_imports_without_numpy_or_pandas():
    code = "import sys, finpath.results.schema; assert not {'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_table_round_trips_with_schema_columns_and_types(tmp_path):
    table = pd.DataFrame({"days": [1 / 3], "start": [START], "animal": ["007"], "unlisted": [1]})
    ResultsWriter(tmp_path, GRID).write_table(table, schema.GAPS)
    stored = ResultsReader(tmp_path).read_table(schema.GAPS)
    assert tuple(stored) == schema.TABLE_COLUMNS[schema.GAPS]
    assert stored.loc[0, ["animal", "start", "days", "to_station"]].tolist() == ["007", START, 0.333333, ""]


@pytest.mark.parametrize(
    ("current_paths", "expected"), [(None, True), ({"animals/a"}, True), ({"animals/b"}, False), (set(), False)]
)
def test_reader_ignores_results_outside_current_paths(tmp_path, current_paths, expected):
    ResultsWriter(tmp_path, GRID).write_centres(pd.DataFrame({"time": [START], "x": WEST, "y": NORTH}), "a")
    reader = ResultsReader(tmp_path, current_paths)
    assert reader.has_result("a", "coa") == expected
    assert not reader.has_result("a", "acpf")


def test_quantized_estimate_equals_stored_estimate(tmp_path):
    rng = np.random.default_rng(0)
    node_to_cell_matrix = sparse.csr_array(np.kron(np.eye(8), [0.5, 0.5]))
    use, absence_use = (
        DailyUse(np.array([START], "M8[D]"), sparse.csr_array(sums), np.ones(1), node_to_cell_matrix)
        for sums in (rng.random((2, 1, 8)) * (rng.random((2, 1, 8)) < 0.6)).astype(np.float32)
    )
    x, y, lost = rng.random((3, 3))
    times = START + STEP * np.arange(3)
    track = pd.DataFrame({"time": times, "x": WEST + 300 * x, "y": NORTH - 300 * y, "lost": lost, "absent": False})
    estimate = Estimate(use, {"steps": 3}, track, absence_use=absence_use)
    ResultsWriter(tmp_path, GRID).write_estimate(estimate, "a", "acpf")

    stored = ResultsReader(tmp_path, grid=GRID).read_estimate("a", "acpf")
    quantized = quantize_estimate(estimate, GRID)
    pd.testing.assert_frame_equal(quantized.track, stored.track, check_exact=True)
    np.testing.assert_array_equal(quantized.use.compute_pou(GRID), stored.use.compute_pou(GRID))
    np.testing.assert_array_equal(quantized.absence_use.compute_pou(GRID), stored.absence_use.compute_pou(GRID))
