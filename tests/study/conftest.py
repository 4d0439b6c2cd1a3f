"""Studies written as files, as a user would bring them."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from sites import NORTH, START, WEST

from finpath.config import parse_config
from finpath.study.build import build_study


class Files:
    """Positions are metres east and south of the north-west corner, and times are minutes from START."""

    def __init__(self, folder):
        self.folder, self.inputs = folder, {}

    def raster(self, values, pixel=100.0, kind="bathymetry", crs="EPSG:32629", transform=None):
        values = np.asarray(values, np.float32)
        transform = transform or Affine(pixel, 0, WEST, 0, -pixel, NORTH)
        layout = {"height": values.shape[0], "width": values.shape[1], "count": 1, "dtype": "float32", "nodata": np.nan}
        with rasterio.open(self.folder / f"{kind}.tif", "w", crs=crs, transform=transform, **layout) as raster:
            raster.write(values, 1)
        self.inputs[kind] = f"{kind}.tif"

    def polygons(self, kind, *shapes, names=None):
        features = [
            {
                "type": "Feature",
                "properties": {"name": names[number]} if names else {},
                "geometry": shapely.transform(shape, lambda xy: xy * (1, -1) + (WEST, NORTH)).__geo_interface__,
            }
            for number, shape in enumerate(shapes)
        ]
        (self.folder / f"{kind}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        self.inputs[kind] = {"path": f"{kind}.geojson", "crs": "EPSG:32629"}

    def table(self, kind, columns, rows):
        table = pd.DataFrame(list(rows), columns=columns.split())
        for name, column in table.items():
            if name in ("time", "start", "end", "release_time", "end_time"):
                table[name] = [value if isinstance(value, str) else self.stamp(value) for value in column]
        if "x" in table:
            table["x"], table["y"] = WEST + table["x"], NORTH - table["y"]
        table.to_csv(self.folder / f"{kind}.csv", index=False)
        self.inputs[kind] = {"path": f"{kind}.csv", "crs": "EPSG:32629"} if "x" in table else f"{kind}.csv"

    def receivers(self, **places):
        self.table("receivers", "receiver start end x y", [(name, -1e4, 1e5, *at) for name, at in places.items()])

    def heard(self, *rows):
        self.table("detections", "animal time receiver", [("fish", *row) for row in rows])

    def config(self, **settings):
        defaults = {"inputs": self.inputs, "detection": {"range": 200}, "movement": {"mobility": 300}}
        return parse_config(defaults | settings, self.folder)

    def build(self, **settings):
        return build_study(self.config(**settings))

    def grid(self, **settings):
        if "detections" not in self.inputs:
            self.table("depths", "time depth", [(0, 5.0)])
        return self.build(grid=settings).site.grid

    @staticmethod
    def time(minutes):
        return START + np.timedelta64(round(minutes * 60), "s")

    def stamp(self, minutes):
        return "" if pd.isna(minutes) else np.datetime_as_string(self.time(minutes), "s", "UTC")

    @staticmethod
    def dropped(study, kind):
        rows = study.dropped[study.dropped["file"].astype(str).str.endswith(f"{kind}.csv")]
        return dict(zip(rows["line"], rows["reason"], strict=True))

    @staticmethod
    def notes(study, kind):
        rows = study.notes[study.notes["kind"] == kind]
        return dict(zip(rows["subject"], rows["message"], strict=True))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def sea(files):
    """6 km of open water, with three receivers in a row."""
    files.raster(np.full((20, 60), 40.0))
    files.receivers(A=(550, 1050), B=(1550, 1050), C=(5550, 1050))
    return files
