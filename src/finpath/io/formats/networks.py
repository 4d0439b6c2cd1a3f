"""Formats of the tracking networks OTN, GLATOS, ETN and IMOS, and of the R packages actel and RSP.

If two formats match, the earlier is used.
"""

from finpath.io.formats.declaration import NON_RECEIVER_MODEL_RULE, DropRule, Format, SeriesSelector
from finpath.io.reasons import DropReason

_OTN_COLUMNS = {
    "receiver": "receiver",
    "station": "station",
    "animal": "catalogNumber|organismID",
    "tag": "tagName|fieldNumber",
    "lon": "decimalLongitude|longitude",
    "lat": "decimalLatitude|latitude",
}
_OTN_TIME_NAMES = "dateCollectedUTC|datecollected"
_OTN_POSITION_COLUMNS = {"lon": "longitude", "lat": "latitude"}
_GLATOS_TAG_COLUMNS = {"animal": "animal_id", "tag": "transmitter_id", "code_space": "transmitter_codespace"}
_GLATOS_RELEASE_AND_CAPTURE_COLUMNS = {"release_time": "utc_release_date_time", "end_time": "glatos_caught_date"}
_GLATOS_STATION_COLUMNS = {"station": "station", "lon": "deploy_long", "lat": "deploy_lat"}
_ETN_TAG_COLUMNS = {"animal": "animal_id", "tag": "acoustic_tag_id"}
_ETN_STATION_COLUMNS = {
    "receiver": "receiver_id",
    "station": "station_name",
    "lon": "deploy_longitude",
    "lat": "deploy_latitude",
}
_IMOS_TAG_COLUMNS = {"animal": "transmitter_deployment_id", "tag": "transmitter_id"}
_IMOS_STATION_COLUMNS = {
    "receiver": "receiver_name",
    "station": "station_name",
    "lon": "receiver_deployment_longitude|station_longitude|longitude",
    "lat": "receiver_deployment_latitude|station_latitude|latitude",
}
_SENSOR_VALUE_COLUMNS = {"sensor_value": "sensor_value", "sensor_unit": "sensor_unit"}
_DEPLOYMENT_FIELDS = "receiver start end lon lat"

FORMATS = (
    Format(
        "OTN qualified",
        "detections",
        # These are other projects' tags, and the catalogue numbers are those of the detections.
        {name: names for name, names in _OTN_COLUMNS.items() if name != "animal"}
        | {"time": _OTN_TIME_NAMES, "zone": "timezone", "receiver": "receiverSerial|collectorNumber|receiver"},
        needs="time receiver tag",
        marker_columns="trackerCode|receiverSerial|collectorNumber|rcvrCatNumber",
        timezone="UTC",
    ),
    Format(
        "OTN",
        "detections",
        _OTN_COLUMNS
        | _SENSOR_VALUE_COLUMNS
        | {"time": _OTN_TIME_NAMES, "zone": "timezone", "sensor_type": "sensorType"},
        needs="time receiver animal|tag",
        timezone="UTC",
        drop_rules=(DropRule("receiver", "release", DropReason.RELEASE_ROW),),
        time_note="Times are dateCollected, which OTN corrects for clock drift",
    ),
    Format(
        "OTN",
        "animals",
        _OTN_COLUMNS | {"release_time": _OTN_TIME_NAMES, "zone": "timezone"},
        needs="release_time receiver animal",
        timezone="UTC",
        series_selector=SeriesSelector("receiver", ("release",)),
    ),
    Format(
        "OTN",
        "receivers",
        {
            "station": "station_name",
            "lon": "stn_long",
            "lat": "stn_lat",
            "type": "instrumenttype",
            "receiver": "serial_number|receiver",
            "start": "deploy_date",
            "end": "recovery_date",
            "model": "model",
        },
        needs="station start end lon lat",
        timezone="UTC",
        drop_rules=(
            DropRule(
                "type", ".*(rcvr|trncvr|receiver|transceiver|acoustic).*|", DropReason.NOT_A_RECEIVER, invert=True
            ),
            NON_RECEIVER_MODEL_RULE,
        ),
    ),
    Format(
        "OTN",
        "receivers",
        _OTN_POSITION_COLUMNS
        | {
            "receiver": "receiver_serial_number",
            "station": "receiver_reference_id",
            "start": "time",
            "end": "recovery_datetime_utc",
        },
        needs=_DEPLOYMENT_FIELDS,
        timezone="UTC",
        strip_patterns={"station": "^[A-Za-z0-9.]+_"},  # The project code, which detections omit.
    ),
    Format(
        "OTN",
        "animals",
        _OTN_POSITION_COLUMNS
        | {
            "animal": "release_reference_id",
            "tag": "transmittername|tag_device_id",
            "type": "release_reference_type",
            "release_time": "time",
            "battery_end": "expected_enddate",
        },
        needs="animal tag release_time",
        timezone="UTC",
        drop_rules=(DropRule("type", "animal|", DropReason.TAG_NOT_ON_ANIMAL, invert=True),),
    ),
    Format("OTN", "animal details", {"animal": "animal_reference_id"}, needs="animal", auxiliary_for="animals"),
    Format(
        "GLATOS",
        "detections",
        _GLATOS_TAG_COLUMNS
        | _GLATOS_STATION_COLUMNS
        | _SENSOR_VALUE_COLUMNS
        | _GLATOS_RELEASE_AND_CAPTURE_COLUMNS
        | {"time": "detection_timestamp_utc", "receiver": "receiver_sn"},
        needs="time receiver animal|tag",
        timezone="UTC",
    ),
    Format(
        "GLATOS",
        "animals",
        _GLATOS_TAG_COLUMNS
        | _GLATOS_RELEASE_AND_CAPTURE_COLUMNS
        | {"lon": "release_longitude", "lat": "release_latitude"},
        needs="animal tag release_time",
        timezone="UTC",
    ),
    Format(
        "GLATOS",
        "receivers",
        _GLATOS_STATION_COLUMNS
        | {"receiver": "ins_serial_no", "start": "deploy_date_time", "end": "recover_date_time"},
        needs=_DEPLOYMENT_FIELDS,
        timezone="UTC",
    ),
    Format(
        "ETN",
        "detections",
        _ETN_TAG_COLUMNS | _ETN_STATION_COLUMNS | _SENSOR_VALUE_COLUMNS | {"time": "date_time"},
        needs="time receiver tag",
        timezone="UTC",
    ),
    Format(
        "ETN",
        "receivers",
        _ETN_STATION_COLUMNS
        | {"start": "deploy_date_time", "end": "recover_date_time", "valid_until": "valid_data_until_date_time"},
        needs=_DEPLOYMENT_FIELDS,
        timezone="UTC",
    ),
    Format(
        "ETN",
        "animals",
        _ETN_TAG_COLUMNS
        | {
            "release_time": "release_date_time",
            "end_time": "recapture_date_time",
            "lon": "release_longitude",
            "lat": "release_latitude",
        },
        needs="animal tag release_time",
        timezone="UTC",
    ),
    Format(
        "ETN",
        "tags",
        {"tag": "acoustic_tag_id", "battery_end": "battery_estimated_end_date"},
        needs="tag battery_end",
        timezone="UTC",
        auxiliary_for="animals",
    ),
    Format(
        "IMOS",
        "detections",
        _IMOS_TAG_COLUMNS
        | _IMOS_STATION_COLUMNS
        | {
            "time": "detection_datetime|detection_timestamp",
            "sensor_type": "transmitter_sensor_type",
            "sensor_value": "transmitter_sensor_raw_value|transmitter_sensor_value|sensor_value",
            "sensor_unit": "transmitter_sensor_unit|sensor_unit",
            "slope": "transmitter_sensor_slope",
            "intercept": "transmitter_sensor_intercept",
        },
        needs="time receiver tag",
        timezone="UTC",
    ),
    Format(
        "IMOS",
        "receivers",
        _IMOS_STATION_COLUMNS
        | {
            "start": "receiver_deployment_datetime|deploymentdatetime_timestamp",
            "end": "receiver_recovery_datetime|recoverydatetime_timestamp",
        },
        needs=_DEPLOYMENT_FIELDS,
        status_is_current=True,
        timezone="UTC",
    ),
    Format(
        "IMOS",
        "animals",
        _IMOS_TAG_COLUMNS
        | {
            "release_time": "transmitter_deployment_datetime",
            "end_time": "transmitter_recovery_datetime",
            "lon": "transmitter_deployment_longitude",
            "lat": "transmitter_deployment_latitude",
            "battery_days": "transmitter_estimated_battery_life",
        },
        needs="animal tag release_time",
        timezone="UTC",
    ),
    Format(
        "IMOS",
        "animal details",
        _IMOS_TAG_COLUMNS,
        needs="animal tag",
        marker_columns="measurement_type",
        auxiliary_for="animals",
    ),
    Format(
        "actel",
        "detections",
        _SENSOR_VALUE_COLUMNS
        | {"time": "Timestamp", "receiver": "Receiver", "tag": "Signal", "code_space": "CodeSpace"},
        needs="time receiver tag code_space",
        timezone="UTC",
    ),
    Format(
        "actel",
        "receivers",
        {
            "receiver": "Receiver",
            "station": "Station.name",
            "start": "Start",
            "end": "Stop",
            "lon": "Longitude|lon",
            "lat": "Latitude|lat",
            "x": "x",
            "y": "y",
        },
        needs="receiver station start end",
    ),
    Format(
        "actel",
        "animals",
        {
            "animal": "animal",
            "tag": "Signal",
            "device": "Serial.nr",
            "code_space": "Code.space",
            "release_time": "Release.date",
            "station": "Release.site",
        },
        needs="tag release_time",
    ),
    Format(
        "RSP",
        "fixes",
        {"time": "Recapture.date", "tag": "Signal", "lon": "Longitude", "lat": "Latitude", "returned": "Returned"},
        needs="time tag lon lat returned",
    ),
    Format(
        "actel",
        "stations",
        {"station": "Station.name", "lon": "Longitude", "lat": "Latitude", "x": "x", "y": "y"},
        needs="station lon+lat|x+y",
        marker_columns="Array Type",
        auxiliary_for="receivers animals",
    ),
)
