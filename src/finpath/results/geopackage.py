"""Writing geometries and their attributes as a GeoPackage."""

from io import BytesIO
from pathlib import Path

import pandas as pd
lazy import geopandas
lazy import pyogrio

from finpath.files import write_atomically

_GDAL_OPTIONS = {
    # A fixed timestamp makes equal results byte-identical.
    "OGR_CURRENT_DATE": "1970-01-01T00:00:00.000Z",
    # With the default page size and a spatial index, an empty file takes 100 kB.
    "OGR_SQLITE_PRAGMA": "page_size=512",
}


def write_geopackage(table: pd.DataFrame, geometry_type: str, crs: str, path: Path) -> None:
    """Write a table as a GeoPackage with one layer, which is named after the file.

    Args:
        table: A `geometry` column of Shapely objects, and any attribute columns.
        geometry_type: The layer's OGR geometry type, such as "MultiPolygon".
        crs: The coordinate reference system of the geometries.
        path: The file to write.
    """
    buffer = BytesIO()
    previous_options = {name: pyogrio.get_gdal_config_option(name) for name in _GDAL_OPTIONS}
    pyogrio.set_gdal_config_options(_GDAL_OPTIONS)
    try:
        geopandas.GeoDataFrame(table, crs=crs).to_file(
            buffer,
            driver="GPKG",
            layer=path.stem,
            index=False,
            geometry_type=geometry_type,
            promote_to_multi=True,
            layer_options={"SPATIAL_INDEX": "NO"},
        )
    finally:
        pyogrio.set_gdal_config_options(previous_options)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())
