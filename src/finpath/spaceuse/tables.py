"""Concatenation of the rows that make up the study's space-use tables."""

from collections.abc import Iterable, Mapping

import pandas as pd

from finpath.results import schema

type Tables = dict[str, pd.DataFrame]
"""Tables by name. The name of a table that is published is the stem of its file name."""

LOSS_TABLE = "loss"
"""Name of an animal's row from `fates.summarize_loss`, which is not published as a table of its own."""


def concatenate_rows(parts: Iterable[pd.DataFrame], table_name: str) -> pd.DataFrame:
    """Concatenate `parts` into a table with exactly the columns that the schema gives for `table_name`."""
    # Empty parts are skipped because they would change the dtypes of the result.
    nonempty_parts = [part for part in parts if len(part)]
    table = pd.concat(nonempty_parts, ignore_index=True) if nonempty_parts else pd.DataFrame()
    return table.reindex(columns=get_columns(table_name))


def concatenate_by_name(parts_by_name: Mapping[str, list[pd.DataFrame]]) -> Tables:
    """Concatenate the parts of each table, keeping the columns that they have."""
    return {name: pd.concat(parts, ignore_index=True) for name, parts in parts_by_name.items()}


def get_columns(table_name: str) -> list[str]:
    """Return the columns of the space-use table `table_name`, in their published order."""
    return list(schema.TABLE_COLUMNS[schema.get_space_use_table_path(table_name)])
