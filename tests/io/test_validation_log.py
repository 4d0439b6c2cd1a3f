"""Drop reasons, note kinds and the validation log."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from finpath.io.reasons import DropReason, NoteKind, classify_drop_reason
from finpath.io.validation_log import ValidationLog


@pytest.mark.parametrize("reason", DropReason)
def test_stored_reason_is_classified_as_its_member(reason):
    assert classify_drop_reason(reason.format("QC (flag)")) is reason


def test_unknown_reason_is_classified_as_none():
    assert classify_drop_reason("a reason from another release") is None


def test_reason_written_by_keep_option_is_classified(read_content):
    text = "time,depth,qc\n2020-01-01T00:00Z,1,1\n2020-01-01T00:02Z,2,4\n"
    dropped = read_content("depths", text, keep={"qc": [1]}).dropped
    assert list(map(classify_drop_reason, dropped["reason"])) == [DropReason.EXCLUDED_BY_KEEP]


def test_log_stores_enum_members_as_their_values():
    log = ValidationLog()
    table = pd.DataFrame({"file": ["a.csv", "a.csv"], "line": [2, 3]})
    remaining = log.drop_rows("depths", table, np.array([False, True]), DropReason.DUPLICATE)
    log.add_note(NoteKind.DEPTH_SPIKES, 7, "Text.")
    assert list(remaining["line"]) == [2]
    assert log.build_dropped_table().to_csv(index=False).splitlines()[1:] == ["a.csv,3,duplicate,,depths"]
    assert log.build_notes_table().to_numpy().tolist() == [["spikes", "7", "Text."]]


def test_reasons_module_imports_no_array_library():
    script = "import sys, finpath.io.reasons; sys.exit(bool({'pandas', 'numpy', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
