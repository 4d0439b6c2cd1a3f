"""Derivation of the time up to which each deployment has data. After it, the absence of detections is uninformative."""

import re

import numpy as np
import pandas as pd

from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable
from finpath.io.tables.rows import Mask

_ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d"
_STATUS_TEXT_PATTERN = rf"[a-z][a-z /]*(: *{_ISO_DATE_PATTERN})?"
_FAILED_STATUS_PATTERN = (
    r"l|n|no|false|unknown|.*(lost|fail|missing|stolen|flood|damage|broken|dead|caught|moved|malfunction|not |unrec).*"
)
_NORMAL_STATUS_PATTERN = (
    r"y|yes|true|ok|good|recover(ed)?|retrieved|deployed|active|inactive|in water|complete(d)?|ended|closed|new|"
    rf"removed|pulled|working|operational|ongoing|retired|found|downloaded|returned.*|available|{MISSING_PATTERN}"
)
_DOWNLOAD_TOLERANCE = pd.Timedelta(days=1)
"""A last download this close to the end of a deployment counts as covering all of it."""


def extract_failures_from_end_column(table: RawTable) -> None:
    """Move statuses from the `end` column to `has_failed` and `failure_date`. Call this before times are converted.

    OTN writes `lost`, or `failed: 2010-03-28`, in place of a recovery date.
    """
    texts = table.cells["end"].astype("str").str.lower()
    is_failure = texts.str.fullmatch(_STATUS_TEXT_PATTERN) & ~texts.str.fullmatch(MISSING_PATTERN)
    if table.format.name != "OTN":
        is_failure &= texts.str.fullmatch(_FAILED_STATUS_PATTERN)
    if not is_failure.any():
        return
    table.cells["end"] = table.cells["end"].mask(is_failure, "")
    dates = texts.str.extract(f"({_ISO_DATE_PATTERN})", expand=False).fillna("")
    table.cells["failure_date"] = dates.where(is_failure, "")
    table.qualifiers["failure_date"] = ""
    table.cells["has_failed"] = is_failure


def resolve_deployment_ends(table: RawTable) -> None:
    """Set `end` to the time up to which the table confirms that there are data, or to NaT if it confirms none.

    A deployment that did not end in a normal recovery is marked `unfinished`. Its detections may later extend it, up
    to `latest_end`.
    """
    cells = table.cells
    limit_fields = ["end", "failure_date", "valid_until"]
    times = cells.reindex(columns=[*limit_fields, "last_download"]).astype("datetime64[ns]")
    latest_end = times[limit_fields].min(axis=1)
    # A download before the start belongs to the previous deployment.
    last_download = times["last_download"].where(times["last_download"] > cells["start"])
    has_failed = (
        _find_failed_statuses(table) | cells.get("has_failed", False) | table.match_rows("downloaded", "n|no|false|0")
    )
    is_unfinished = has_failed | latest_end.isna() | (last_download < latest_end - _DOWNLOAD_TOLERANCE)
    cells["end"] = latest_end.mask(is_unfinished, last_download.mask(last_download > latest_end, latest_end))
    cells["latest_end"] = latest_end
    cells["unfinished"] = is_unfinished


def _find_failed_statuses(table: RawTable) -> Mask:
    """Return a mask of the deployments whose `status` means loss or failure, and record errors for unknown statuses."""
    if "status" not in table:
        return np.zeros(table.row_count, bool)
    has_failed = table.match_rows("status", _FAILED_STATUS_PATTERN + "|0")
    is_unknown = ~has_failed & ~table.match_rows("status", rf"{_NORMAL_STATUS_PATTERN}|1|.*\d.*")
    header = table.get_header("status")
    is_in_keep_option = any(re.fullmatch(re.escape(name), header, re.IGNORECASE) for name in table.source.keep or ())
    if not is_in_keep_option:
        table.add_row_errors(
            is_unknown,
            "status",
            "is a status that finpath does not know. Write recovered, deployed, lost or failed, or set "
            f"`keep: {{{header}: all}}` for this input if those rows have all their data",
        )
    if table.format.status_is_current:
        last_start = table.cells.groupby("receiver", observed=True)["start"].transform("max")
        has_failed = has_failed & (table.cells["start"] == last_start)
    return np.asarray(has_failed)
