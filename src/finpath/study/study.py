"""The data classes of a study, and of the site that its animals share."""

from dataclasses import dataclass, field
from datetime import timedelta

import pandas as pd
lazy from shapely import Geometry

from finpath.config.settings import Config
from finpath.grid.grid import Grid
from finpath.grid.layers import Habitat, Zones
from finpath.study.animal import Animal
from finpath.study.sentinels import summarise_sentinels

COUNT_COLUMNS = ["input", "read", "used", "dropped"]
FILE_COLUMNS = ["file", *COUNT_COLUMNS]


@dataclass(frozen=True, eq=False)
class Site:
    """The grid and the receivers, which all animals share.

    Attributes:
        grid: The grid on which positions are estimated.
        deployments: receiver, station, x, y (metres), start and end, with a row for each continuous time in the
            water, so excluding servicing. A receiver operates at times t with start ≤ t < end. The index is the row
            number. There is also a column `array`, if the files name any.
        sentinels: The hourly detection counts of stationary tags, as `summarise_sentinels` returns them.
    """

    grid: Grid
    deployments: pd.DataFrame
    sentinels: pd.DataFrame = field(default_factory=summarise_sentinels)


@dataclass(frozen=True, eq=False)
class Study:
    """All cleaned inputs, with the log of their validation.

    Attributes:
        site: The grid and the receivers, or None in a study with only depths.
        animals: Each animal's records, by name.
        dropped: file, line, reason, animal and input of every record that was read and not used.
        notes: kind, subject and message of every other change to the inputs, and of every warning about them.
        counts: input, read, used and dropped, with a row for each input. `read` always equals `used` + `dropped`.
        zones: The named areas, if any.
        habitat: The habitat class of each cell, if any.
        time_step: The time step with which detections were reconciled and steps are counted.
        max_gap: The `max_gap` setting with which steps are counted.
        metadata: animal, and a text column for each other attribute in the files, such as species, sex and length.
        shore: The outline of the water, or None if it follows the cell edges.
        files: The same counts as `counts`, for each file.
    """

    site: Site | None
    animals: dict[str, Animal]
    dropped: pd.DataFrame
    notes: pd.DataFrame
    counts: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COUNT_COLUMNS))
    zones: Zones | None = None
    habitat: Habitat | None = None
    time_step: timedelta = Config().time_step
    max_gap: timedelta = Config().max_gap
    metadata: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["animal"], dtype="str"))
    shore: Geometry | None = None
    files: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=FILE_COLUMNS))
