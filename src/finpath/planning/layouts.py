"""Read or generate the candidate layouts, and position them on the grid that a run would build."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from finpath.config import Config
from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.grid.builder import build_grid
from finpath.grid.grid import Grid
from finpath.grid.grid_spec import choose_fixed_grid_spec, choose_grid_spec_around
from finpath.grid.layer_builder import build_water_outline, build_zones
from finpath.grid.spatial_inputs import has_position, open_layers, open_spatial_inputs, project_positions
from finpath.io.reasons import NoteKind
from finpath.io.spatial.coordinates import LON_LAT, reproject_points
from finpath.io.tables.records import read_records
from finpath.io.validation_log import ValidationLog, format_location
from finpath.planning.options import GENERATED_LAYOUT_PATTERN, MAX_RECEIVERS, Plan
from finpath.seeding import generator
from finpath.simulation.arrays import clustered_array, deploy, random_array, regular_array
from finpath.study.snapping import snap_receivers, snap_release
from finpath.study.study import Site, Study

_LAYOUT_GENERATORS = {"regular": regular_array, "random": random_array, "clustered": clustered_array}


class Candidates(NamedTuple):
    """All candidate layouts on one grid."""

    study: Study
    """A study without animals. Its deployments are the receivers of every layout, with its name as `station`."""
    release: tuple[float, float] | None
    """x and y of the release, in a water cell."""


def read_layout(path: Path) -> pd.DataFrame:
    """Read a table of receiver positions. Deployment dates are optional, and are ignored.

    Args:
        path: A table with a receiver or station column, and either lon and lat or x and y.

    Returns:
        One row per distinct position, with columns receiver, lon, lat, x, y, crs, file and line.

    Raises:
        InputError: If a column is missing, a row is invalid, or the number of receivers is out of range.
    """
    records = read_records("receivers", [Source(path=path)], "UTC")
    table = records.table
    problems = []
    if records.problems:
        # Retry with the animals schema, which is the only one with named positions and no required dates.
        for name_column in ("receiver", "station"):
            records = read_records("animals", [Source(path=path, columns={"animal": name_column})], "UTC")
            if records.read_count:
                table = records.table.assign(receiver=records.table["animal"], station=None)
                unparsed = records.notes[records.notes["kind"] == NoteKind.VALUE_NOT_USED]
                problems = [*records.problems, *(f"{path}: {message}." for message in unparsed["message"])]
                break
        else:
            problems = [f"{path}: a layout needs the columns receiver, and either lon, lat or x, y."]
    for _, row in records.dropped.head().iterrows():
        problems.append(f"{format_location(row)}: {row['reason']}. Fix or delete that row.")
    for _, row in table[~has_position(table)].head().iterrows():
        problems.append(f"{format_location(row)}: this receiver has no position.")
    if problems:
        raise InputError(*problems)

    names = table["receiver"].astype(object).fillna(table["station"].astype(object))
    # A study's receivers table repeats a position for each deployment there.
    table = table.assign(receiver=names).drop_duplicates(["lon", "lat", "x", "y"])
    if not 1 <= len(table) <= MAX_RECEIVERS:
        raise InputError(f"{path} has {len(table):,} receivers. Give from 1 to {MAX_RECEIVERS:,}.")
    return table.reset_index(drop=True)


def build_candidates(config: Config, plan: Plan) -> Candidates:
    """Build the grid and the zones, and position every layout and the release on the grid.

    Args:
        config: Supplies the spatial inputs, the grid settings and the seed.
        plan: The layouts and the release.

    Returns:
        The layouts as one study, and the release.

    Raises:
        InputError: With every problem found in the spatial inputs, the layouts or the release.
    """
    log = ValidationLog()
    spatial_inputs = open_spatial_inputs(config, log)
    zone_layers = [
        (layer, layer.get_feature_names(source.name)) for source, layer in open_layers(config.inputs.zones, log)
    ]
    layout_tables = {}
    for name, path in plan.layouts.items():
        if path:
            with log.collect_problems():
                layout_tables[name] = read_layout(path)
    if log.problems or spatial_inputs is None:
        raise InputError(*log.problems)

    xy_crs = spatial_inputs.xy_crs
    receiver_lon_lat = [np.array(project_positions(table, xy_crs, LON_LAT)) for table in layout_tables.values()]
    release_lon_lat = np.reshape(plan.release or (), (2, -1))
    lon, lat = np.hstack([*receiver_lon_lat, release_lon_lat])
    grid_spec = choose_fixed_grid_spec(config, spatial_inputs)
    if grid_spec is None:
        if not len(lon):
            raise InputError("The map is too large to use in full. Give grid.bounds and grid.crs, or --release.")
        grid_spec = choose_grid_spec_around((lon, lat), config, spatial_inputs)
    grid, coast = build_grid(grid_spec, spatial_inputs, config.grid, (lon, lat), log)

    layout_deployments = []
    for name in plan.layouts:
        if name in layout_tables:
            x, y = project_positions(layout_tables[name], xy_crs, grid_spec.crs)
            deployments = _snap_layout(layout_tables[name].assign(x=x, y=y, station=name), grid, config, log)
        else:
            deployments = _generate_layout(name, grid, config.seed)
        layout_deployments.append(deployments.assign(station=name))

    release_xy = None
    if plan.release:
        release_lon, release_lat = plan.release
        x, y = reproject_points(np.array([release_lon]), np.array([release_lat]), LON_LAT, grid_spec.crs)
        release_xy = snap_release("--release", (float(x[0]), float(y[0])), grid, coast, config, log)
        if release_xy is None:
            log.problems.append(
                f"--release {release_lon} {release_lat} is off the grid or far from water. "
                "Give longitude, then latitude."
            )
    zones = build_zones(zone_layers, grid_spec, build_water_outline(grid_spec, coast), log)
    if log.problems:
        raise InputError(*log.problems)

    site = Site(grid, pd.concat(layout_deployments, ignore_index=True))
    return Candidates(Study(site, {}, log.build_dropped_table(), log.build_notes_table(), zones=zones), release_xy)


def _snap_layout(receivers: pd.DataFrame, grid: Grid, config: Config, log: ValidationLog) -> pd.DataFrame:
    """Snap receivers to water and return their deployments. Each that cannot be snapped is a problem in `log`."""
    snapped = snap_receivers(receivers, grid, config, log)
    rejected = snapped[snapped["reason"].notna()]
    log.add_problems(
        [f"{format_location(row)}: {row['reason']}. Move it, or widen the grid." for _, row in rejected.iterrows()]
    )
    return deploy(snapped[["x", "y"]].to_numpy()).assign(receiver=snapped["receiver"].astype(str).to_numpy())


def _generate_layout(name: str, grid: Grid, seed: int) -> pd.DataFrame:
    """Generate the deployments of a layout from its name, such as `regular:20`."""
    [(arrangement, receiver_count)] = GENERATED_LAYOUT_PATTERN.findall(name)
    return deploy(_LAYOUT_GENERATORS[arrangement](grid, int(receiver_count), generator(seed, "plan", name)))


def select_layout(site: Site, name: str) -> Site:
    """Select the receivers of one layout.

    Args:
        site: The site of `Candidates.study`.
        name: Name of the layout.

    Returns:
        A site with the same grid and only that layout's deployments.
    """
    return Site(site.grid, site.deployments[site.deployments["station"] == name].reset_index(drop=True))


def list_receivers(site: Site) -> pd.DataFrame:
    """List the receivers of every layout.

    Args:
        site: The site of `Candidates.study`.

    Returns:
        The rows of layouts.csv: layout, receiver, x, y, lon and lat.
    """
    table = site.deployments.rename(columns={"station": "layout"})[["layout", "receiver", "x", "y"]]
    lon, lat = site.grid.to_lon_lat(table["x"], table["y"])
    return table.assign(lon=lon, lat=lat).round({"x": 2, "y": 2, "lon": 7, "lat": 7})
