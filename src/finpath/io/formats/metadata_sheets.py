"""Formats of the metadata sheets that researchers submit to OTN and GLATOS, and of Movebank's tables."""

from finpath.io.formats.declaration import NON_RECEIVER_MODEL_RULE, Format

_DEPLOYMENT_COLUMNS = {
    "receiver": "INS_SERIAL_NO",
    "start": "DEPLOY_DATE_TIME",
    "lon": "DEPLOY_LONG",
    "lat": "DEPLOY_LAT",
}
_GLATOS_STATION_COLUMNS = {
    "station_prefix": "GLATOS_ARRAY",
    "station": "STATION_NO",
    "visit": "CONSECUTIVE_DEPLOY_NO",
    "local_zone": "GLATOS_TIMEZONE",
}
_TAGGING_COLUMNS = {
    "animal": "ANIMAL_ID",
    "tag": "TAG_ID_CODE",
    "code_space": "TAG_CODE_SPACE",
    "device": "TAG_SERIAL_NUMBER",
    "release_time": "UTC_RELEASE_DATE_TIME",
    "lon": "RELEASE_LONGITUDE",
    "lat": "RELEASE_LATITUDE",
    "end_time": "GLATOS_CAUGHT_DATE|HARVEST_DATE",
    "battery_days": "EST_TAG_LIFE",
}
_ANIMAL_PLACEHOLDERS = {"animal": r"(?i)^(n/?a|none|unknown|-+)$"}
_MOVEBANK_COLUMNS = {"time": "timestamp", "animal": "individual-local-identifier"}

FORMATS = (
    Format(
        "OTN deployment sheet",
        "receivers",
        _DEPLOYMENT_COLUMNS | {"station": "station|STATION_NO", "end": "RECOVER_DATE_TIME", "model": "INS_MODEL_NO"},
        needs="receiver station start end lon lat",
        marker_columns="OTN_ARRAY|DATA_DOWNLOADED",
        timezone="UTC",
        drop_rules=(NON_RECEIVER_MODEL_RULE,),
    ),
    Format(
        "GLATOS workbook",
        "animals",
        _TAGGING_COLUMNS | {"local_time": "GLATOS_RELEASE_DATE_TIME", "local_zone": "GLATOS_TIMEZONE"},
        needs="tag code_space release_time local_time",
        timezone="UTC",
        strip_patterns=_ANIMAL_PLACEHOLDERS,
    ),
    Format(
        "GLATOS workbook",
        "receivers",
        _DEPLOYMENT_COLUMNS
        | _GLATOS_STATION_COLUMNS
        | {"local_time": "GLATOS_DEPLOY_DATE_TIME", "end": "RECOVER_DATE_TIME"},
        needs="receiver station station_prefix start local_time lon lat",
        timezone="UTC",
    ),
    Format(
        "GLATOS workbook",
        "recoveries",
        _GLATOS_STATION_COLUMNS
        | {
            "receiver": "INS_SERIAL_NUMBER",
            "end": "RECOVER_DATE_TIME",
            "local_time": "GLATOS_RECOVER_DATE_TIME",
            "status": "RECOVERED",
            "downloaded": "DATA_DOWNLOADED",
        },
        needs="receiver station station_prefix end",
        timezone="UTC",
        auxiliary_for="receivers",
    ),
    Format(
        "OTN tagging sheet",
        "animals",
        _TAGGING_COLUMNS,
        needs="tag code_space release_time",
        timezone="UTC",
        strip_patterns=_ANIMAL_PLACEHOLDERS,
    ),
    Format(
        "OTN moorings",
        "receivers",
        {
            "receiver": "rcvrserial",
            "station": "station_name",
            "start": "deploy_date",
            "end": "recovery_date",
            "lon": "deploy_long",
            "lat": "deploy_lat",
            "model": "instrument",
        },
        needs="receiver station start end lon lat",
        timezone="UTC",
        drop_rules=(NON_RECEIVER_MODEL_RULE,),
    ),
    Format(
        "Movebank",
        "depths",
        _MOVEBANK_COLUMNS | {"depth": "depth|barometric-depth", "device": "tag-local-identifier"},
        needs="time depth animal",
        timezone="UTC",
        depth_unit="m",
    ),
    Format(
        "Movebank",
        "detections",
        _MOVEBANK_COLUMNS
        | {"receiver": "receiver-id", "tag": "tag-local-identifier", "lon": "location-long", "lat": "location-lat"},
        needs="time receiver animal",
        timezone="UTC",
    ),
    Format(
        "Movebank",
        "fixes",
        _MOVEBANK_COLUMNS | {"lon": "location-long", "lat": "location-lat"},
        needs="time animal lon lat",
        timezone="UTC",
    ),
    Format(
        "Movebank",
        "animals",
        {
            "animal": "animal-id|animal-local-identifier",
            "tag": "tag-id|tag-local-identifier",
            "release_time": "deploy-on-date|deploy-on-timestamp",
            "end_time": "deploy-off-date|deploy-off-timestamp",
            "lon": "deploy-on-longitude",
            "lat": "deploy-on-latitude",
        },
        needs="animal release_time",
        timezone="UTC",
    ),
)
