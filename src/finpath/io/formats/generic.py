"""finpath's generic ("plain") formats, with common synonyms for each column name."""

from finpath.io.formats.declaration import GENERIC_FORMAT_NAME, Format
from finpath.io.tables.headers import combine_names


def _build_time_names(events: str) -> str:
    """Return the common column names for the time of each of `events`. Both are separated by `|`."""
    templates = ("{} date time", "{} timestamp", "{} date", "{} time", "date {}", "date of {}", "{} on", "{} at")
    return "|".join(template.format(event) for event in events.split("|") for template in templates)


_ANIMAL_NAMES = "animal|animal id|individual id|individual|fish id"
_TAG_NAMES = "tag|tag id|transmitter|transmitter id|tag code|transmitter code|acoustic tag id"
NUMBERED_TAG_NAMES = "transmitter|transmitter id|transmitter code|tag id|tag code"
"""Names that, followed by 1 or 2, label the codes of a tag's two sensors."""
_RECEIVER_NAMES = combine_names("receiver", "|id|serial|sn|serial number|serial no|number|no|name")
_STATION_NAMES = combine_names("station", "|name|id|code")
RELEASE_TIME_NAMES = "|".join(
    [
        "release_time",
        _build_time_names("release|released|rel"),
        "release|released",
        _build_time_names("tagging|tagged|tag"),
        combine_names("surgery|implant|implantation|capture", "date time|date"),
    ]
)
_END_TIME_NAMES = (
    f"end_time|end date|end|{_build_time_names('end|death|mortality|harvest|caught|recapture|recaptured|recap')}|"
    "recovery date|date recovered"  # Not "recovery time", which is the time to recover from anaesthesia.
)
_TIMEZONE_COLUMNS = {"zone": "timezone|tz"}
_TIME_COLUMNS = {
    "time": f"time|timestamp|date time|date and time|date|corrected time|{_build_time_names('detection')}",
    "date": "date|day",
    **_TIMEZONE_COLUMNS,
}
_PERIOD_COLUMNS = {
    "start": f"start|start time|start date|deployed|{_build_time_names('start|deploy|deployment|deployed')}|date in",
    "end": "end|end time|end date|stop|"
    f"{_build_time_names('end|recovery|recover|retrieval|recovered|retrieved')}"
    "|date out|recovered",
    **_TIMEZONE_COLUMNS,
}
_LON_LAT_COLUMNS = {"lon": "lon|longitude|long", "lat": "lat|latitude"}
_POSITION_COLUMNS = {**_LON_LAT_COLUMNS, "x": "x|easting", "y": "y|northing"}


def _build_position_columns(prefixes: str) -> dict[str, str]:
    """Return the position columns, with each name also preceded by each of `prefixes` (separated by `|`)."""
    return {name: combine_names(f"|{prefixes}", names) for name, names in _POSITION_COLUMNS.items()}


FORMATS = (
    # A column called `depth` may be the receiver's depth, so only names that refer to the animal or its sensor match.
    Format(
        GENERIC_FORMAT_NAME,
        "detections",
        {
            **_TIME_COLUMNS,
            **_LON_LAT_COLUMNS,
            "receiver": _RECEIVER_NAMES,
            "station": _STATION_NAMES,
            "animal": _ANIMAL_NAMES,
            "tag": _TAG_NAMES,
            "depth": "animal depth|sensor depth",
            "code_space": "code space",
            "sensor_value": "sensor value|sensor 1|sensor value 1|sensor 1 value",
            "sensor_unit": "sensor unit|sensor units|units 1|unit 1|sensor unit 1|sensor 1 unit",
            "sensor_type": "sensor type",
        },
        needs="time receiver|station animal|tag",
    ),
    Format(
        GENERIC_FORMAT_NAME,
        "receivers",
        {
            "receiver": _RECEIVER_NAMES,
            "station": _STATION_NAMES,
            **_PERIOD_COLUMNS,
            **_build_position_columns("deploy|deployment|receiver|station"),
        },
        needs="receiver|station start end lon+lat|x+y",
    ),
    Format(
        GENERIC_FORMAT_NAME,
        "depths",
        {
            **_TIME_COLUMNS,
            "animal": _ANIMAL_NAMES,
            "depth": "depth|pressure|corrected depth",
            "unit": "depth unit|sensor unit",
        },
        needs="time depth",
    ),
    Format(
        GENERIC_FORMAT_NAME, "states", {**_TIME_COLUMNS, "animal": _ANIMAL_NAMES, "state": "state"}, needs="time state"
    ),
    Format(
        GENERIC_FORMAT_NAME,
        "fixes",
        {
            **_TIME_COLUMNS,
            "animal": _ANIMAL_NAMES,
            "tag": f"{_TAG_NAMES}|signal",
            **_POSITION_COLUMNS,
            "returned": "returned",
            "time": f"{_TIME_COLUMNS['time']}|{_build_time_names('recapture|fix|sighting|pop up')}",
        },
        needs="time animal|tag lon+lat|x+y",
    ),
    Format(
        GENERIC_FORMAT_NAME,
        "bathymetry",
        {**_POSITION_COLUMNS, "value": "elevation|altitude|depth|z|bathymetry|topo"},
        needs="lon+lat|x+y value",
    ),
    Format(
        GENERIC_FORMAT_NAME, "servicing", {"receiver": _RECEIVER_NAMES, **_PERIOD_COLUMNS}, needs="receiver start end"
    ),
    Format(
        GENERIC_FORMAT_NAME,
        "animals",
        {
            "animal": _ANIMAL_NAMES,
            "tag": f"{_TAG_NAMES}|{combine_names(NUMBERED_TAG_NAMES, '1')}",
            "code_space": "code space",
            **_TIMEZONE_COLUMNS,
            "release_time": RELEASE_TIME_NAMES,
            "end_time": _END_TIME_NAMES,
            "battery_days": "tag_life|battery life|est tag life|estimated tag life|battery days",
            "battery_end": "battery_end|battery end date|tag expiry|tag expiry date",
        }
        | _build_position_columns("release|released|rel"),
        needs="animal|tag+release_time",
    ),
)
