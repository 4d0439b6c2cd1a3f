"""File names, columns and column types of a results directory, as documented in docs/outputs.md.

Paths are POSIX strings, relative to the results directory unless their section says otherwise. The files of `study/`
are named in `finpath.study.index`. Rule files import this module, so it must import only the standard library.
"""

from typing import Any, Literal, TypedDict

FORMAT_VERSION = 1
"""Version of the results directory's format, stored in provenance.json."""

# Files that describe the run.
STATUS = "status.csv"
PROVENANCE = "provenance.json"
REPORT = "report.html"
STUDY_DIRECTORY = "study"
ANIMALS_DIRECTORY = "animals"
POPULATION_DIRECTORY = "population"
FIGURES_DIRECTORY = "figures"
LOGS_DIRECTORY = "logs"
DROPPED_RECORDS = "inputs/dropped.csv"
INPUT_FILES = "inputs/files.csv"
NOTES = "inputs/notes.csv"

# The fitted model and its checks.
PARAMETERS = "parameters.csv"
CROSS_VALIDATED_NOTE = "chosen on hidden detections"
"""The `note` in parameters.csv of a value that was selected by cross-validation."""
FIT_MODEL = "fit/model.json"
FIT_SUMMARY = "fit/summary.json"
FIT_FROZEN_CONFIG = "fit/frozen.yaml"
VALIDATION_VERDICT = "validation/verdict.json"
VALIDATION_SCORES = "validation/scores.csv"
VALIDATION_ANIMALS = "validation/animals.csv"
VALIDATION_RECEIVERS = "validation/receivers.csv"
VALIDATION_DEPTH_RESIDUALS = "validation/depth_residuals.csv"
SENSITIVITY_VERDICT = "sensitivity/verdict.json"
SENSITIVITY_MAPS = "sensitivity/maps.csv"
SENSITIVITY_RESIDENCY = "sensitivity/residency.csv"

# Behaviour classification.
BEHAVIOUR_DIRECTORY = "behaviour"
BEHAVIOUR_CLASSIFIER = "behaviour/classifier.json"
BEHAVIOUR_CLUSTERS = "behaviour/clusters.csv"
BEHAVIOUR_CLUSTER_STATISTICS = "behaviour/cluster_statistics.csv"
BEHAVIOUR_DAYS = "behaviour/days.csv"
BEHAVIOUR_K_CURVES = "behaviour/k_curves.csv"
BEHAVIOUR_MONTHS = "behaviour/months.csv"
BEHAVIOUR_NOTES = "behaviour/notes.csv"
BEHAVIOUR_OUTLYING_DAYS = "behaviour/outlying_days.csv"
BEHAVIOUR_PERIODS = "behaviour/periods.csv"
BEHAVIOUR_RECORDS = "behaviour/records.csv"

# Depth, temperature and other sensors.
SENSORS_DIRECTORY = "sensors"
SENSOR_DAYS = "sensors/days.csv"
SENSOR_GROUPS = "sensors/groups.csv"
SENSOR_SUMMARY = "sensors/summary.csv"
TIME_AT_DEPTH = "sensors/time_at_depth.csv"

# Space use.
SPACE_USE_DIRECTORY = "space_use"
ANIMAL_METADATA = "space_use/animals.csv"
BEHAVIOUR_MAPS = "space_use/behaviour_maps.csv"
BEHAVIOUR_ZONES = "space_use/behaviour_zones.csv"
COVERAGE = "space_use/coverage.csv"
DETECTION_DAYS = "space_use/detection_days.csv"
FATES = "space_use/fates.csv"
GAPS = "space_use/gaps.csv"
GATES = "space_use/gates.json"
GROUPS = "space_use/groups.csv"
GROUPS_BY_TIME = "space_use/groups_by_time.csv"
GROUP_DIFFERENCES = "space_use/group_differences.csv"
GROUP_RANGES = "space_use/group_ranges.csv"
GROUP_RANGE_RATIOS = "space_use/group_range_ratios.csv"
HABITAT = "space_use/habitat.csv"
HABITAT_BY_TIME = "space_use/habitat_by_time.csv"
MAPS = "space_use/maps.csv"
MOVES = "space_use/moves.csv"
OVERLAP = "space_use/overlap.csv"
PAIRS = "space_use/pairs.csv"
PAIR_DISTANCES = "space_use/pair_distances.parquet"
PASSAGE = "space_use/passage.csv"
PASSAGE_CHANNELS = "space_use/passage_channels.csv"
PASSAGE_TIMES = "space_use/passage_times.csv"
POPULATION_ANY_ZONE = "space_use/population_any_zone.csv"
POPULATION_RESIDENCY = "space_use/population_residency.csv"
PRESENCE = "space_use/presence.csv"
RESIDENCY = "residency.csv"
RESIDENCY_ANY_ZONE = "space_use/residency_any_zone.csv"
RESIDENCY_BY_TIME = "space_use/residency_by_time.csv"
STATION_DAYS = "space_use/station_days.csv"
TRANSITS = "space_use/transits.csv"
TRAVEL = "space_use/travel.csv"
VISITS = "space_use/visits.csv"

# Relative to an estimate's directory: see `get_estimate_directory`.
SUMMARY = "summary.json"
DAILY_USE = "daily_use.npz"
TRACK = "track.csv"
PATHS = "paths.parquet"
PATH_LINES = "paths.gpkg"
ABSENCE_LINES = "absences.gpkg"
STEP_MAPS = "maps.zarr"
CENTRES_OF_ACTIVITY = "coa.csv"
MONTHS_DIRECTORY = "months"
PERIODS_DIRECTORY = "periods"
BEHAVIOURS_DIRECTORY = "behaviours"

# Relative to a map's directory, which is a value of the `folder` column of maps.csv.
POU = "pou.tif"
UD = "ud.tif"
RANGES = "ranges.gpkg"
RECEIVERS = "receivers.csv"
MAP_FILES = (POU, UD, RANGES, RECEIVERS)

PREFERRED_ALGORITHM = "fullest"
"""Algorithm label of the population maps that take each animal's first result in `ALGORITHMS_BY_PREFERENCE`."""


def get_estimate_directory(animal_slug: str, algorithm: str) -> str:
    """Return the relative path of the directory that holds one animal's results from one algorithm."""
    return f"{ANIMALS_DIRECTORY}/{animal_slug}/{algorithm}"


def get_space_use_table_path(table_name: str) -> str:
    """Return the relative path of the space-use table whose file name has the stem `table_name`."""
    if table_name == "residency":
        return RESIDENCY
    return f"{SPACE_USE_DIRECTORY}/{table_name}.csv"


# Column types, which depend only on the column's name. The type of any other column is inferred from its values.
TEXT_COLUMNS = (
    *("animal", "other", "algorithm", "zone", "from_zone", "to_zone", "habitat", "grouping", "group", "name"),
    *("station", "receiver", "from_station", "to_station", "file", "folder", "date"),
    *("description", "kind", "subject", "message", "reason", "note", "failure"),
    *("first_date", "last_date", "timezone", "sun", "rhythm", "month", "measure", "unit"),
    *("gate", "last_gate", "last_station", "fate", "channel", "next_gate", "level"),
)
"""Columns that are read as strings, because a user's name may look like a number and an empty note is not NaN."""
TIME_COLUMNS = (
    *("time", "start", "end", "first", "last", "departed", "arrived", "sunrise", "sunset"),
    *("arrival", "arrival_lower", "arrival_upper", "departure", "departure_lower", "departure_upper"),
    *("last_heard", "monitored_until", "arrival_10", "arrival_50", "arrival_90"),
)
"""Columns that are read as naive UTC datetime64[ns]."""
FEATURE_TABLE_STEMS = ("features", "depth_statistics")
FEATURE_TABLE_KEY_COLUMNS = ("animal", "date", "sunrise", "sunset")
"""The only columns of the `FEATURE_TABLE_STEMS` tables that are typed by name. Their other names are arbitrary."""

# Column order of the tables. docs/space-use.md and docs/sensors.md define each column.
_BOUNDS = ("lower", "upper")
_HABITAT_USE = ("use", *_BOUNDS, "available", "ratio", "ratio_lower", "ratio_upper")
_SENSOR_STATISTICS = ("readings", "mean", "median", "q05", "q95", "hours")
_MAP_COLUMNS = (
    *("animal", "algorithm", "kind", "name", "folder", "animals", "steps", "bandwidth", "bandwidth_method"),
    *("area50_km2", "area95_km2", "centres_moved", "grouping", "mapped_days", "share_off_grid"),
    *("used50_km2", "used50_lower", "used50_upper", "used95_km2", "used95_lower", "used95_upper"),
)
_RESIDENCY_COLUMNS = (
    *("animal", "algorithm", "zone", "share", *_BOUNDS),
    *("unknown_share", "outside_share", "detection_days", "all_detection_days", "mapped_days", "unknown_days"),
    *("zone_water_km2", "off_grid_share", "sd"),
    *("share_while_present", "monitored_days", "absent_share", "lost_share", "unmonitored_days"),
)
TABLE_COLUMNS: dict[str, tuple[str, ...]] = {
    BEHAVIOUR_MAPS: (*_MAP_COLUMNS, "timing"),
    BEHAVIOUR_ZONES: ("animal", "algorithm", "cluster", "zone", "share", *_BOUNDS, "steps", "timing"),
    COVERAGE: ("start", "end", "receivers", "area_km2", "share_of_water"),
    DETECTION_DAYS: (
        *("animal", "detections", "stations", "first", "last", "detection_days", "days_monitored"),
        *("residency_index", "residency_index_to_last", "longest_run_days", "longest_gap_days", "timezone"),
    ),
    FATES: (
        *("animal", "fate", "last_heard", "monitored_until", "reason"),
        *("last_station", "last_gate", "probability_lost"),
    ),
    GAPS: ("animal", "start", "end", "days", "from_station", "to_station", "unknown"),
    GROUPS: ("grouping", "group", "zone", "animals", "share", *_BOUNDS),
    GROUPS_BY_TIME: ("grouping", "group", "zone", "kind", "name", "animals", "share", *_BOUNDS),
    GROUP_DIFFERENCES: ("grouping", "group", "other", "zone", "difference", *_BOUNDS),
    GROUP_RANGES: ("grouping", "group", "animals", "used95_km2", *_BOUNDS),
    GROUP_RANGE_RATIOS: ("grouping", "group", "other", "ratio", *_BOUNDS),
    HABITAT: ("animal", "algorithm", "habitat", *_HABITAT_USE),
    HABITAT_BY_TIME: ("animal", "algorithm", "habitat", "kind", "name", *_HABITAT_USE, "mapped_days"),
    MAPS: _MAP_COLUMNS,
    MOVES: ("animal", "from_zone", "to_zone", "moves", *_BOUNDS, "probability", "algorithm"),
    OVERLAP: ("kind", "grouping", "name", "other", "overlap", "used_overlap", "used_lower", "used_upper"),
    PAIRS: (
        *("animal", "other", "algorithm", "other_algorithm", "shared_days", "times", "every", "median_distance"),
        *("within", "share_within", *_BOUNDS),
    ),
    PASSAGE: (
        *("gate", "group", "heard", "efficiency", "efficiency_lower", "efficiency_upper"),
        *("survival", "survival_lower", "survival_upper", "reached", "reached_lower", "reached_upper"),
        *("grouping", "km", "animals", "known", "timed", "travel_hours", "travel_hours_q1", "travel_hours_q3", "speed"),
        *("arrival_10", "arrival_50", "arrival_90", "share_at_night", "note"),
    ),
    PASSAGE_CHANNELS: (
        "gate",
        "channel",
        "heard",
        "next_gate",
        "known",
        "survival",
        "survival_lower",
        "survival_upper",
    ),
    PASSAGE_TIMES: ("animal", "gate", "arrival", "departure", "detections", "at_night", "travel_hours", "speed"),
    POPULATION_ANY_ZONE: ("animals", "share", *_BOUNDS),
    POPULATION_RESIDENCY: ("zone", "kind", "name", "animals", "share", *_BOUNDS),
    PRESENCE: ("animal", "date", "zone", "share", "detections", "timezone"),
    RESIDENCY: _RESIDENCY_COLUMNS,
    RESIDENCY_ANY_ZONE: _RESIDENCY_COLUMNS,
    RESIDENCY_BY_TIME: (
        *("animal", "algorithm", "zone", "kind", "name", "share", *_BOUNDS),
        *("mapped_days", "sd", "share_while_present", "monitored_days", "timezone"),
    ),
    SENSOR_DAYS: ("animal", "sensor", "date", *_SENSOR_STATISTICS),
    SENSOR_GROUPS: ("grouping", "group", "sensor", "by", "level", "animals", "readings", "mean", *_BOUNDS),
    SENSOR_SUMMARY: ("animal", "sensor", "by", "level", *_SENSOR_STATISTICS, "unit", "source", "timezone"),
    STATION_DAYS: ("animal", "date", "station", "detections"),
    TIME_AT_DEPTH: ("animal", "by", "level", "top", "bottom", "share"),
    TRANSITS: (
        *("animal", "departed", "arrived", "from_station", "to_station", "metres", "speed"),
        *("least_metres", "least_speed", "mobility_needed", "too_fast"),
    ),
    TRAVEL: (
        *("animal", "time", "stretch", "lat", "lat_lower", "lat_upper"),
        *("distance_km", "distance_lower", "distance_upper", "absent", "algorithm"),
    ),
    VISITS: (
        *("animal", "zone", "arrival", "departure", "probability", "timing", "hours_inside"),
        *("arrival_lower", "arrival_upper", "departure_lower", "departure_upper", "arrival_seen", "departure_seen"),
        *("absent_share", "algorithm"),
    ),
}


class TimeRange(TypedDict):
    """The ISO 8601 UTC times of the first and last steps of an interval."""

    first: str
    last: str


class DepthOutlier(TypedDict):
    """A depth reading, in metres, that the solver treated as an outlier."""

    time: str
    depth: float


class Approximation(TypedDict):
    """One numerical approximation that the solver made, with the result of its check."""

    name: str
    what: str
    check: str
    result: float
    passed: bool


class EstimateSummary(TypedDict, total=False):
    """The content of summary.json. Which keys are present depends on the solver and on the `errors` setting."""

    animal: str
    algorithm: str
    solver: Literal["exact", "particles", "containers"]
    log_likelihood: float | None
    steps: int
    """Number of mapped steps."""
    step_seconds: float
    first: str
    last: str
    unknown_steps: int
    """Number of steps between `first` and `last` that are neither mapped nor solved as an absence."""
    unknown: list[TimeRange]
    share_could_be_outside: float
    depths_fitting_nowhere: list[DepthOutlier]

    # PF algorithms.
    paths: int
    approximations: list[Approximation]
    movement: dict[str, Any]
    depth: dict[str, Any]

    # PF algorithms with `errors: persistent`.
    monitored: TimeRange
    monitored_steps: int
    absences: list[TimeRange]
    share_absent: float
    share_off_grid: float
    probability_lost: float
    node_size: float

    # The particle solver.
    particles: int
    mean_particles: float
    effective_sample_size: dict[str, dict[str, float]]
    retries: list[dict[str, Any]]

    # The container solver.
    containers_widened: list[str]


class GatesSummary(TypedDict):
    """The content of gates.json."""

    gates: dict[str, list[str]]
    """The stations of each gate, with the gates in route order."""
    left_out: list[str]
    """The arrays that detected animals but are not on the route."""
    reason: str
    """Why there are no gates. Empty if there are gates."""
