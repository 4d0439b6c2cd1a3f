"""Directories of unedited downloads, built into studies through `finpath init --from`."""

import pandas as pd

from finpath.commands.init import write_config_for_downloads
from finpath.config import load_config
from finpath.study.build import build_study

FISH_CODE = "A69-9006-11"
OTHER_CODE = "A69-9006-12"
RECEIVERS_HEADER = "station,receiver,lat,lon,start (UTC),end (UTC)"
VUE_HEADER = "Date and Time (UTC),Receiver,Transmitter,Transmitter Name,Sensor Value,Sensor Unit\n"


def format_timestamp(minutes):
    return f"{pd.Timestamp('2023-06-10') + pd.Timedelta(minutes=minutes):%Y-%m-%d %H:%M:%S}"


def format_receivers(header=RECEIVERS_HEADER, first_row_suffix=""):
    rows = [f"S{index},{index},56.5,{11 + 0.015 * index},2023-05-01 00:00,2023-09-01 00:00" for index in range(5)]
    rows[0] += first_row_suffix
    return "\n".join([header, *rows])


def format_detections(code, name="", start=0):
    return "".join(f"{format_timestamp(start + 10 * index)},0,{code},{name},40,ADC\n" for index in range(4))


def build_from_downloads(directory, **csv_texts):
    defaults = {"detections": VUE_HEADER + format_detections(FISH_CODE), "receivers": format_receivers()}
    for name, text in (defaults | csv_texts).items():
        (directory / f"{name}.csv").write_text(text)
    write_config_for_downloads(directory, directory)
    return build_study(load_config(directory / "config.yaml"))
