"""Separation of stations and arrays that share a name, but belong to different projects."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fclusterdata

from finpath.io.reasons import NoteKind
from finpath.io.validation_log import ValidationLog
from finpath.study.study import Site

_MAX_SAME_PLACE_DISTANCE_M = 1000.0
"""Two projects that list a station within this distance share one mooring."""

_MIN_SUSPECT_DISTANCE_M = 5000.0
"""A gap this wide between one station's positions gets a note. A mooring that is reset moves far less."""


def qualify_shared_names(site: Site, projects: np.ndarray, log: ValidationLog) -> Site:
    """Append the project to each station or array name that several projects use at different places.

    Args:
        site: The site, whose deployments have station, x, y and optionally array.
        projects: The project of each deployment, or a missing value, shape (deployments,).
        log: Receives a note for each name that is qualified, and each station that is still at several places.

    Returns:
        The site, with names such as `BAY-001 (WEST)`.
    """
    deployments = site.deployments.copy()
    project_names = pd.Series(projects, deployments.index, "str").fillna("no project")
    for column in deployments.columns.intersection(["station", "array"]) if project_names.nunique() > 1 else ():
        for name, rows in deployments.groupby(column)[["x", "y"]]:
            row_projects = project_names[rows.index]
            if row_projects.nunique() == 1:
                continue
            # A cluster takes its first project's name, so that projects that share a mooring keep one station.
            labels = row_projects.groupby(_cluster(rows, _MAX_SAME_PLACE_DISTANCE_M)).transform("min")
            if labels.nunique() > 1:
                deployments.loc[rows.index, column] = f"{name} (" + labels + ")"
                new_names = " and ".join(sorted(set(deployments.loc[rows.index, column])))
                message = f"Several projects have a {column} of this name, so it became {new_names}."
                log.add_note(NoteKind.SHARED_STATION_NAME, name, message)
    _flag_scattered_stations(deployments, log)
    return replace(site, deployments=deployments)


def _flag_scattered_stations(deployments: pd.DataFrame, log: ValidationLog) -> None:
    positions = deployments.loc[deployments["station"] != deployments["receiver"], ["station", "x", "y"]]
    positions = positions.drop_duplicates()
    for name, rows in positions[positions.duplicated("station", keep=False)].groupby("station")[["x", "y"]]:
        if _cluster(rows, _MIN_SUSPECT_DISTANCE_M).max() > 1:
            message = (
                f"Its deployments are over {_MIN_SUSPECT_DISTANCE_M / 1000:g} km apart, and count as one station. If "
                "they are several, rename them or add a `project` column."
            )
            log.add_note(NoteKind.SHARED_STATION_NAME, name, message)


def _cluster(positions: pd.DataFrame, max_gap_m: float) -> np.ndarray:
    """Label at least two `positions` (x and y in metres) from 1, by single-linkage clustering."""
    return fclusterdata(positions.to_numpy(), max_gap_m, criterion="distance", method="single")
