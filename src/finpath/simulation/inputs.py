"""Write a simulated study as the pipeline's input files."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
import yaml
from rasterio import features
lazy import geopandas

from finpath.config import Model
from finpath.config.fields import format_duration
from finpath.files import write_atomically, write_csv
from finpath.grid.grid import Grid
from finpath.results.geotiff import get_grid_transform, write_map
from finpath.simulation.animals import DEFAULT_TIME_STEP, SimulatedAnimal


def write_simulation(
    folder: Path,
    chart: Grid,
    deployments: pd.DataFrame,
    tagged: Sequence[SimulatedAnimal],
    model: Model,
    *,
    cell_size: float,
    time_step: timedelta = DEFAULT_TIME_STEP,
    **settings: Any,
) -> Path:
    """Write the input files, truth.csv and a config.yaml that reads the inputs.

    Args:
        folder: Output directory.
        chart: Bathymetry to use for inference, which may differ from the true seabed.
        deployments: Receiver deployments, as returned by `deploy`.
        tagged: Simulated animals, as returned by `tag`.
        model: Model to write to the config.
        cell_size: Cell side of the inference grid, in metres.
        time_step: Time step to write to the config.
        **settings: Further top-level config keys.

    Returns:
        The path of config.yaml.
    """
    config = {
        "inputs": write_inputs(folder, chart, deployments, tagged),
        "grid": {"cell_size": float(cell_size), "bounds": [float(edge) for edge in chart.bounds]},
        "time_step": format_duration(time_step),
        **model.model_dump(mode="json", exclude_none=True),
        **settings,
    }
    config_path = folder / "config.yaml"
    with write_atomically(config_path) as temporary_path:
        temporary_path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return config_path


def write_inputs(
    output_directory: Path,
    bathymetry: Grid,
    deployments: pd.DataFrame,
    simulated_animals: Sequence[SimulatedAnimal],
    metadata: pd.DataFrame | None = None,
) -> dict[str, str]:
    """Write every non-empty input file, and truth.csv.

    Args:
        output_directory: Directory for the files.
        bathymetry: Bathymetry to use for inference.
        deployments: Receiver deployments, as returned by `deploy`.
        simulated_animals: Observations and true track of each animal.
        metadata: Extra columns for animals.csv, indexed by animal name.

    Returns:
        The config's `inputs` block: the file name of each kind of input.
    """
    animals = [simulated.animal for simulated in simulated_animals]
    receivers, servicing = _split_receivers_and_servicing(deployments)

    detections = _concat_by_animal({animal.name: animal.detections for animal in animals})
    detections = detections.sort_values("time", kind="stable")
    detections["receiver"] = deployments["receiver"].to_numpy()[detections.pop("deployment")]

    states = _concat_by_animal({animal.name: animal.states for animal in animals})
    states["state"] = np.where(states.pop("resting"), "resting", "active")

    releases = [(animal.name, animal.release_time, *(animal.release_xy or (np.nan, np.nan))) for animal in animals]
    animal_table = pd.DataFrame(releases, columns=["animal", "release_time", "x", "y"])
    if metadata is not None:
        animal_table = animal_table.join(metadata, on="animal")

    tables = {
        "detections": detections,
        "receivers": receivers,
        "servicing": servicing,
        "animals": animal_table,
        "depths": _concat_by_animal({animal.name: animal.depths for animal in animals}),
        "states": states,
    }
    file_names = {}
    for kind, table in tables.items():
        if len(table):
            file_names[kind] = f"{kind}.csv"
            write_csv(table.round({"x": 3, "y": 3, "depth": 3}), output_directory / file_names[kind])
    if bathymetry.seabed is not None:
        file_names["bathymetry"] = "bathymetry.tif"
        write_map(bathymetry.seabed, bathymetry, output_directory / file_names["bathymetry"])
    # No-data in a raster could be land or unsurveyed water, so only a complete raster needs no water polygon.
    if bathymetry.seabed is None or not np.isfinite(bathymetry.seabed).all():
        file_names["water"] = "water.gpkg"
        water = polygonize_mask(bathymetry.water, bathymetry)
        write_polygons({"water": water}, bathymetry.crs, output_directory / file_names["water"])

    truth = _concat_by_animal({simulated.animal.name: simulated.truth for simulated in simulated_animals})
    write_csv(truth.round({"x": 1, "y": 1}), output_directory / "truth.csv")
    return file_names


def _concat_by_animal(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, with their keys as a first column named `animal`."""
    return pd.concat(tables, names=["animal", None]).reset_index("animal").reset_index(drop=True)


def _split_receivers_and_servicing(deployments: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Merge a receiver's consecutive deployments at one position, and list the gaps between them as servicing."""
    key_columns = ["receiver", "station", "x", "y"]
    current = deployments.sort_values(["receiver", "start"])
    previous = current.shift()
    is_redeployment = (current[key_columns] == previous[key_columns]).all(axis=1)

    gaps = pd.DataFrame({"receiver": current["receiver"], "start": previous["end"], "end": current["start"]})
    servicing = gaps[is_redeployment]
    aggregations = dict.fromkeys([*key_columns, "start"], "first") | {"end": "last"}
    receivers = current.groupby((~is_redeployment).cumsum()).agg(aggregations)
    return receivers, servicing[servicing["start"] < servicing["end"]]


def polygonize_mask(mask: np.ndarray, grid: Grid) -> shapely.MultiPolygon:
    """Convert a boolean raster to polygons that follow the cell edges exactly.

    Args:
        mask: Cells to include, shape (rows, columns).
        grid: Grid that georeferences `mask`.

    Returns:
        The union of the cells, in `grid.crs`.
    """
    shapes = features.shapes(mask.astype(np.uint8), mask, transform=get_grid_transform(grid))
    return shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])


def write_polygons(polygons: Mapping[str, shapely.Geometry], crs: str, path: Path) -> None:
    """Write a GeoPackage whose bytes depend only on the arguments.

    Args:
        polygons: Geometries, keyed by the value of their `name` attribute.
        crs: Coordinate reference system of the geometries.
        path: Output file. Its stem names the layer.
    """
    layer = geopandas.GeoDataFrame({"name": list(polygons)}, geometry=list(polygons.values()), crs=crs)
    # GDAL would otherwise store the current time in the file.
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"})
    try:
        with write_atomically(path) as temporary_path:
            layer.to_file(temporary_path, layer=path.stem, geometry_type="MultiPolygon", promote_to_multi=True)
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})
