"""Write a study's input files to a temporary directory, and build the study from them.

A conftest.py provides the fixtures with `from study_files import open_water, study_files`.
"""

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

TIME_COLUMNS = ("time", "start", "end", "release_time", "end_time")


class StudyFiles:
    """Positions are metres east and south of the north-west corner, and times are minutes from START."""

    def __init__(self, directory):
        self.directory = directory
        self.inputs = {}

    def write_raster(self, values, pixel=100.0, kind="bathymetry", crs="EPSG:32629", transform=None):
        values = np.asarray(values, np.float32)
        transform = transform or Affine(pixel, 0, WEST, 0, -pixel, NORTH)
        layout = {"height": values.shape[0], "width": values.shape[1], "count": 1, "dtype": "float32", "nodata": np.nan}
        with rasterio.open(self.directory / f"{kind}.tif", "w", crs=crs, transform=transform, **layout) as raster:
            raster.write(values, 1)
        self.inputs[kind] = f"{kind}.tif"

    def write_polygons(self, kind, *shapes, names=None):
        features = [
            {
                "type": "Feature",
                "properties": {"name": names[index]} if names else {},
                "geometry": shapely.transform(shape, lambda xy: xy * (1, -1) + (WEST, NORTH)).__geo_interface__,
            }
            for index, shape in enumerate(shapes)
        ]
        (self.directory / f"{kind}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        self.inputs[kind] = {"path": f"{kind}.geojson", "crs": "EPSG:32629"}

    def write_table(self, kind, columns, rows):
        table = pd.DataFrame(list(rows), columns=columns.split())
        for name, column in table.items():
            if name in TIME_COLUMNS:
                table[name] = [value if isinstance(value, str) else self.format_time(value) for value in column]
        if "x" in table:
            table["x"] = WEST + table["x"]
            table["y"] = NORTH - table["y"]
        table.to_csv(self.directory / f"{kind}.csv", index=False)
        self.inputs[kind] = {"path": f"{kind}.csv", "crs": "EPSG:32629"} if "x" in table else f"{kind}.csv"

    def write_receivers(self, **positions):
        rows = [(name, -1e4, 1e5, *position) for name, position in positions.items()]
        self.write_table("receivers", "receiver start end x y", rows)

    def write_detections(self, *rows):
        self.write_table("detections", "animal time receiver", [("fish", *row) for row in rows])

    def build_config(self, **settings):
        defaults = {"inputs": self.inputs, "detection": {"range": 200}, "movement": {"mobility": 300}}
        return parse_config(defaults | settings, self.directory)

    def build_study(self, **settings):
        return build_study(self.build_config(**settings))

    def build_grid(self, **settings):
        if "detections" not in self.inputs:
            self.write_table("depths", "time depth", [(0, 5.0)])
        return self.build_study(grid=settings).site.grid

    @staticmethod
    def to_time(minutes):
        return START + np.timedelta64(round(minutes * 60), "s")

    def format_time(self, minutes):
        return "" if pd.isna(minutes) else np.datetime_as_string(self.to_time(minutes), "s", "UTC")

    @staticmethod
    def get_drop_reasons(study, kind):
        """Return the drop reason by line number for the input `kind`."""
        rows = study.dropped[study.dropped["file"].astype(str).str.endswith(f"{kind}.csv")]
        return dict(zip(rows["line"], rows["reason"], strict=True))

    @staticmethod
    def get_notes(study, kind):
        """Return the message by subject for the notes of `kind`."""
        rows = study.notes[study.notes["kind"] == kind]
        return dict(zip(rows["subject"], rows["message"], strict=True))


def count_detections(study):
    return {name: len(animal.detections) for name, animal in study.animals.items()}


def get_station_sequence(study, name="fish"):
    """Return the station of each of an animal's detections, concatenated."""
    return "".join(study.site.deployments["station"].to_numpy()[study.animals[name].detections["deployment"]])


@pytest.fixture
def study_files(tmp_path):
    return StudyFiles(tmp_path)


@pytest.fixture
def open_water(study_files):
    """6 km of open water, with three receivers in a row."""
    study_files.write_raster(np.full((20, 60), 40.0))
    study_files.write_receivers(A=(550, 1050), B=(1550, 1050), C=(5550, 1050))
    return study_files


@pytest.fixture
def two_animals(open_water):
    """Two released animals that are detected on four days, and four detections that must be dropped."""
    open_water.write_table("animals", "animal tag release_time x y", [("a", 1, 0, 550, 1050), ("b", 2, 0, 1550, 1050)])
    rows = [(tag, day * 1440 + 60, receiver) for day in range(4) for tag, receiver in ((1, "A"), (2, "B"))]
    unusable_rows = [(1, -5, "A"), (2, 9, "Z"), (2, "", "B"), (3, 9, "A")]
    open_water.write_table("detections", "tag time receiver", [*rows, *unusable_rows])
    return open_water
