"""Detection of a raster's or a bathymetry's file format, and dispatch to its reader."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

lazy import rasterio

from finpath.config.inputs import Source
from finpath.errors import InputError
from finpath.io.spatial.rasters import Raster, open_gdal_raster
from finpath.io.spatial.soundings import Soundings, open_soundings
from finpath.io.spatial.vector_layers import is_vector
from finpath.io.tables.documents import MAX_BYTES, UnrecognisedTableError
lazy from finpath.io.spatial.netcdf import open_netcdf
lazy from finpath.io.spatial.point_tables import open_point_table

SOURCE_ID_GRID_PATTERN = re.compile(r"(?i)(?<![a-z])[ts]id(?![a-z])|(type|source) identifier")
"""The name of GEBCO's type or source identifier grid, which holds the provenance of each depth."""
_RENDERED_IMAGE_PATTERN = re.compile(r"(?i)relief|colou?r|shade")
_NETCDF_MAGIC = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ASCII_GRID_MAGIC = b"ncols"
_RASTER_SUFFIXES = (".nc", ".tif", ".tiff", ".asc", ".grd", ".bag", ".img")
"""In order of preference."""
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xyz", ".gz", ".xlsx", ".parquet")
_MAX_ARCHIVED_RASTER_BYTES = MAX_BYTES / 8


def is_raster(path: Path) -> bool:
    """Return whether the file is a TIFF, NetCDF or ASCII grid, or a zip archive that contains a raster.

    It is false for a grid stored as a table of points, which only its columns identify.
    """
    with path.open("rb") as stream:
        magic = stream.read(5)
    if magic.startswith(_TIFF_MAGIC + _NETCDF_MAGIC) or magic.lower() == _ASCII_GRID_MAGIC:
        return True
    return bool(_list_archived_rasters(path))


def open_raster(path: Path, source: Source | None = None) -> Raster:
    """Open a file as `open_raster_or_soundings` does, but raise `InputError` unless it is a regular grid."""
    raster = open_raster_or_soundings(path, source)
    if isinstance(raster, Soundings):
        raise InputError(f"{path}: its points do not lie on a regular grid. Interpolate them to one, as a GeoTIFF.")
    return raster


def open_raster_or_soundings(path: Path, source: Source | None = None) -> Raster | Soundings:
    """Open a file of spatial values, such as a bathymetry, in any supported format.

    Args:
        path: A raster, a zip archive of rasters, a vector layer of contours or soundings, or a table of points.
        source: The input's options. `crs` overrides the file's CRS, and `name` selects a variable, band or attribute.

    Returns:
        A `Raster` for a regular grid, and otherwise `Soundings`.

    Raises:
        InputError: If the file cannot be read.
    """
    source = source or Source(path=path)
    suffix = path.suffix.lower()
    try:
        if members := _list_archived_rasters(path):
            return _open_archived_raster(path, members, source)
        if is_vector(path) and not _is_raster_geopackage(path):
            return open_soundings(path, source)
        with path.open("rb") as stream:
            magic = stream.read(4)
        if magic in _NETCDF_MAGIC and suffix != ".bag":
            return open_netcdf(path, source.crs, source.name)
        if suffix in _TABLE_SUFFIXES and not is_raster(path):
            try:
                return open_point_table(path, source)
            except UnrecognisedTableError:
                if suffix != ".xyz":  # GDAL reads XYZ files that have no header.
                    raise
        return open_gdal_raster(path, str(path), source.crs, source.name)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} could not be read as a raster ({error}). Save it as GeoTIFF or NetCDF.") from None


def _is_raster_geopackage(path: Path) -> bool:
    """Return whether a file that looks like a vector layer holds raster tiles, as a GeoPackage may."""
    with suppress(OSError), rasterio.open(path):
        return True
    return False


def _list_archived_rasters(path: Path) -> list[zipfile.ZipInfo]:
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return [
            member
            for member in archive.infolist()
            if member.filename.lower().endswith(_RASTER_SUFFIXES) and not Path(member.filename).name.startswith(".")
        ]


def _is_data_grid(member: zipfile.ZipInfo) -> bool:
    name = Path(member.filename).name
    return not SOURCE_ID_GRID_PATTERN.search(name) and not _RENDERED_IMAGE_PATTERN.search(name)


def _open_archived_raster(path: Path, members: list[zipfile.ZipInfo], source: Source) -> Raster:
    """Open the one data grid in an archive.

    A GEBCO download holds that grid in each requested format, a source identifier grid, and rendered images.
    """
    grids = list(filter(_is_data_grid, members)) or members
    if len({Path(grid.filename).stem for grid in grids}) > 1:
        names = ", ".join(grid.filename for grid in grids)
        raise InputError(f"{path} holds the rasters {names}. Unpack it, and give one.")
    member = min(grids, key=lambda grid: _RASTER_SUFFIXES.index(Path(grid.filename).suffix.lower()))
    if member.file_size > _MAX_ARCHIVED_RASTER_BYTES:
        raise InputError(f"{path}: {member.filename} is too large to read from an archive. Unpack it first.")
    if member.filename.lower().endswith(".nc"):
        with zipfile.ZipFile(path) as archive:
            return open_netcdf(path / member.filename, source.crs, source.name, archive.read(member))
    return open_gdal_raster(path / member.filename, f"/vsizip/{path}/{member.filename}", source.crs, source.name)
