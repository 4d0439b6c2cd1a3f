"""The representation of booleans in CSV files."""

import numpy as np
import pandas as pd

from finpath.files import read_csv, write_csv


def test_booleans_are_written_in_upper_case_and_text_is_unchanged(tmp_path):
    table = pd.DataFrame(
        {
            "plain": [True, False],
            "nullable": pd.array([None, True], "boolean"),
            "concatenated": np.array([False, np.nan], object),
            "count": [1, 0],
            "animal": ["True", "False"],
        }
    )
    path = tmp_path / "table.csv"
    write_csv(table, path)
    assert path.read_text().splitlines()[1:] == ["TRUE,,FALSE,1,True", "FALSE,TRUE,,0,False"]
    assert read_csv(path, text_columns=("animal",))[["plain", "animal"]].equals(table[["plain", "animal"]])


def test_booleans_of_earlier_releases_are_read_as_booleans(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("absent\nTrue\nFalse\n")
    assert read_csv(path)["absent"].tolist() == [True, False]
