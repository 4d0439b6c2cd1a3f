"""Metadata from the input files: the attributes of each animal, and the array of each station."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from finpath.config.settings import Config
from finpath.grid.layers import Zones
from finpath.io.reasons import NoteKind
from finpath.io.tables.headers import normalize_header
from finpath.io.tables.metadata_columns import STATION_METADATA_COLUMNS
from finpath.io.validation_log import ValidationLog
from finpath.study.study import Site

_MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?", "unknown")
_SEX_ABBREVIATIONS = {"female": "f", "male": "m"}


def build_animal_metadata(
    metadata: pd.DataFrame, taggings: pd.DataFrame, names: Sequence[str], config: Config, log: ValidationLog
) -> pd.DataFrame:
    """Pivot the files' metadata to one row for each animal.

    Args:
        metadata: animal, tag, column and value in long format. Where values conflict, the first is used.
        taggings: tag and animal, with a row for each tagging.
        names: The study's animals.
        config: The study's settings. It is an error if a column in `config.groups` has no values.
        log: Receives the errors and notes.

    Returns:
        `animal`, and a text column for each attribute that any of the animals has.
    """
    carriers = taggings[["tag", "animal"]].dropna().drop_duplicates().drop_duplicates("tag", keep=False)
    names_by_tag = metadata["tag"].map(carriers.set_index("tag")["animal"]).astype("str").fillna(metadata["tag"])
    metadata = metadata.assign(animal=metadata["animal"].where(metadata["animal"].isin(names), names_by_tag))
    table = pd.DataFrame({"animal": pd.Series(names, dtype="str")})
    for column, rows in metadata[metadata["animal"].isin(names)].groupby("column", sort=False):
        pairs = rows.assign(value=_unify_spellings(rows["value"], str(column)))[["animal", "value"]]
        pairs = pairs.dropna().drop_duplicates()
        for name, values in pairs[pairs.duplicated("animal", keep=False)].groupby("animal")["value"]:
            message = f"Its {column} is given as {' and as '.join(values[:3])}. The first is used."
            log.add_note(NoteKind.METADATA_CONFLICT, str(name), message)
        if len(pairs):
            table[str(column)] = table["animal"].map(pairs.drop_duplicates("animal").set_index("animal")["value"])
    attributes = table.columns[1:]
    normalized_attributes = set(map(normalize_header, attributes))
    if unknown_groups := [name for name in config.groups or () if normalize_header(name) not in normalized_attributes]:
        log.problems.append(
            f"groups names {', '.join(unknown_groups)}, which the files give for no animal. They give "
            f"{', '.join(attributes) or 'nothing to group by'}. Add the column to inputs.animals."
        )
    return table


def _unify_spellings(values: pd.Series, column: str) -> pd.Series:
    """Replace equivalent values, such as Wild and wild, or F and female, with their most frequent spelling."""
    values = values.str.strip()
    keys = values.str.casefold().mask(lambda text: text.isin(_MISSING_VALUES))
    if column == "sex":
        keys = keys.replace(_SEX_ABBREVIATIONS).mask(keys.isin(("u", "unk")))
    return keys.map(values.groupby(keys).agg(lambda spellings: spellings.mode().iloc[0]))


def add_array_column(metadata: pd.DataFrame, site: Site) -> Site:
    """Add each deployment's array, or else its section, as the column `array`, if `metadata` names at least two."""
    for column in STATION_METADATA_COLUMNS:
        rows = metadata[metadata["column"] == column]
        rows = rows.assign(value=_unify_spellings(rows["value"], column)).dropna(subset="value")
        # Two projects may give one station name to different arrays, so the receiver is matched too where possible.
        arrays = (
            _look_up_values(site.deployments, rows, ["station", "receiver"])
            .fillna(_look_up_values(site.deployments, rows, ["station"]))
            .fillna(_look_up_values(site.deployments, rows[rows["station"].isna()], ["receiver"]))
        )
        if arrays.nunique() > 1:
            return replace(site, deployments=site.deployments.assign(array=arrays))
    return site


def _look_up_values(deployments: pd.DataFrame, metadata: pd.DataFrame, key_columns: list[str]) -> pd.Series:
    """Return the first `value` in `metadata` for each deployment, joined on `key_columns`."""
    values = metadata.dropna(subset=key_columns).drop_duplicates(key_columns).set_index(key_columns)["value"]
    return deployments[key_columns].join(values, on=key_columns)["value"].astype("str")


def build_array_zones(site: Site, shore: shapely.Geometry | None, config: Config, log: ValidationLog) -> Zones | None:
    """Build a zone for each array, or else for each station, from the water in range of its receivers.

    Water in range of two zones belongs to the one with the nearer receiver, by Voronoi tessellation.

    Returns:
        The zones, or None if there are no receivers.
    """
    radius_m = config.detection.range if config.detection else site.grid.cell_size
    column = "array" if "array" in site.deployments else "station"
    positions = site.deployments[["x", "y", column]].dropna().drop_duplicates(["x", "y"])
    if positions.empty:
        return None
    points = shapely.points(positions[["x", "y"]].to_numpy())
    discs = shapely.buffer(points, radius_m)
    voronoi_cells = discs
    if len(points) > 1:
        extent = shapely.box(*shapely.total_bounds(discs))
        diagram = shapely.voronoi_polygons(shapely.multipoints(points), extend_to=extent, ordered=True)
        voronoi_cells = shapely.get_parts(diagram)
    message = f"No zones were given, so each {column} is one: the water within {radius_m:g} m of its receivers."
    log.add_note(NoteKind.ZONES_FROM_ARRAYS, "zones", message)
    names = sorted(set(positions[column]))
    geometries = []
    for name in names:
        is_member = np.asarray(positions[column] == name)
        geometries.append(shapely.union_all(discs[is_member]).intersection(shapely.union_all(voronoi_cells[is_member])))
    return Zones(tuple(names), tuple(geometries), shore)
