"""Enumerations of the reasons in `inputs/dropped.csv` and the note kinds in `inputs/notes.csv`.

Stored results contain these values, so they must not change. This module imports only the standard library.
"""

import re
from enum import StrEnum, unique


@unique
class DropReason(StrEnum):
    """Reason why an input record was not used.

    A value that contains `{}` is a template: fill it with `format`, and recover the member from the stored text with
    `classify_drop_reason`.
    """

    # Lines that are not records of the input.
    COMMENT_OR_TOTAL = "a comment or a total, not a record"
    FAST_LOG = "fast log, not part of the regular series"
    RELEASE_ROW = "a release, not a detection"
    RECEIVER_CLOCK = "the receiver's clock, not a tag"
    NOT_A_RECEIVER = "not a receiver"
    TAG_NOT_ON_ANIMAL = "the tag is not on an animal"

    # Parsing errors.
    UNREADABLE_FILE = "the file could not be read"
    UNREADABLE_NUMBER = "unreadable number"
    UNREADABLE_TIME = "unreadable time"
    UNREADABLE_FIELD = "unreadable {}"
    TOO_MANY_CELLS = "more cells than the header"
    AMBIGUOUS_LOCAL_TIME = "in the hour repeated by a clock change, and the order of records does not tell which"

    # Missing values.
    NO_TIME = "no time"
    NO_START = "no start"
    NO_START_TIME = "no start time"
    NO_END = "no end"
    NO_RECEIVER = "no receiver"
    NO_STATION = "no station"
    NO_RECEIVER_OR_STATION = "no receiver or station"
    NO_ANIMAL = "no animal"
    NO_TAG = "no tag"
    NO_ANIMAL_OR_TAG = "no animal or tag"
    NO_DEPTH = "no depth"
    NO_STATE = "no state"
    NO_POSITION = "no position"
    INCOMPLETE_POSITION = "half a position"

    # Invalid values.
    IMPOSSIBLE_DEPTH = "impossible depth"
    IMPOSSIBLE_POSITION = "impossible position"
    END_BEFORE_START = "ends before it starts"
    CLOCK_RESET = "a reset clock: it is years apart from the other records"

    # Quality flags in the file, and the input's `keep` option.
    FAILED_FALSE_DETECTION_FILTER = "failed the false-detection filter (passed_filter)"
    FAILED_IMOS_QC = "invalid or likely invalid by IMOS's quality control (Detection_QC 3 or 4)"
    FAILED_ETN_QC = "has quality issues by ETN's checks (qc_flag)"
    FLAGGED_NOT_VISIBLE = "marked as an outlier (visible is false)"
    FLAGGED_INVALID = "marked as not valid"
    FLAGGED_FALSE_DETECTION = "marked as a false detection"
    FLAGGED_OUTLIER = "marked as an outlier"
    INVALID_LOCATION_CLASS = "Argos marks the location as invalid (class Z)"
    EXCLUDED_BY_KEEP = "its {} is not among those listed under `keep`"

    # Duplicates.
    DUPLICATE = "duplicate"
    DUPLICATE_DEPLOYMENT = "duplicate: it overlaps a deployment of that receiver at that place"
    DUPLICATE_OF_NEXT_ANIMAL = "duplicate: the same detection is given to the tag's next animal"
    SIMULTANEOUS_READING = "another reading at the same time was used"
    CONFLICTING_VALUE = "conflicts with another value at the same time"

    # Deployments and servicing periods.
    EMPTY_DEPLOYMENT = "no time in the water"
    DEPLOYMENT_WITHOUT_DATA = "no sign of data: it was lost, failed or never downloaded, and has no detections"
    OVERLAPPING_DEPLOYMENT = "it overlaps a deployment of that receiver elsewhere, and heard nothing"
    SERVICED_THROUGHOUT = "serviced throughout"
    SERVICING_OUTSIDE_DEPLOYMENT = "falls in no deployment of that receiver"

    # Detections without a usable deployment.
    RECEIVER_ADRIFT = "the receiver was adrift, so where it heard this is unknown"
    RECEIVER_IN_SERVICING = "the receiver was out of the water for servicing"
    UNKNOWN_RECEIVER = "matches no deployment: the receiver is not in the receivers table"
    OUTSIDE_DEPLOYMENT = "matches no deployment of that receiver at that time"
    RECEIVER_OFF_GRID = "the receiver is off the grid, and out of range of its water"
    RECEIVER_ON_LAND = "the receiver is on land, too far from water to be moved (grid.snap)"

    # Records that belong to no study animal at their time.
    NOT_AN_ANIMAL = "not an animal: a receiver's own transmitter, or a sync, sentinel or test tag"
    UNKNOWN_TAG = "the tag is on no animal in the animals table"
    TAG_NOT_DEPLOYED = "the tag was on no animal then: before its release or after its end"
    TAG_UNASSIGNED_IN_FILE = "the file gives this tag to no animal then"
    BEFORE_RELEASE = "before the animal's release"
    AFTER_CAPTURE = "after the animal was caught"
    AFTER_END_TIME = "after the animal's end_time"

    # Records from a tag that was not on a live animal, and depth spikes.
    BEFORE_ATTACHMENT = "on deck or afloat, before the tag was on the animal"
    AFTER_DETACHMENT = "on deck or afloat, after the tag left the animal"
    MORTALITY = "lying still: the animal had died or shed the tag"
    PREDATION = "at a mammal's body temperature: the tag had been eaten"
    DEPTH_SPIKE = "a spike: the animal cannot have gone there and back"

    # Records that are inconsistent with the animal's other records.
    ISOLATED_DETECTION = "isolated: no other detection at that receiver near that time"
    UNREACHABLE_DETECTION = "unreachable: too far through water from the animal's other detections or its release"
    DISCONNECTED_RECEIVER = "unreachable: no water joins this receiver to where the animal was"
    UNREACHABLE_FIX = "unreachable: too far from the animal's detections or its release"

    # Fixes and states that cannot be used.
    FIX_OF_UNKNOWN_ANIMAL = "that animal has no release or other records"
    FIX_OFF_GRID = "it is off the grid"
    FIX_ON_LAND = "it is on land, too far from water to be moved (grid.snap)"
    FIX_WITHOUT_GRID = "depths give positions only with inputs.bathymetry"
    STATE_OF_UNKNOWN_ANIMAL = "that animal has no detections or depths"


@unique
class NoteKind(StrEnum):
    """Category of a non-fatal finding about the inputs."""

    # Reading tables.
    FILE = "file"
    COLUMNS = "columns"
    NAMES = "names"
    TIME = "time"
    UNITS = "units"
    SENSORS = "sensors"
    RAW_COUNTS = "raw counts"
    BATTERY_LIFE = "battery life"
    VALUE_NOT_USED = "value not used"

    # Selection and metadata.
    SELECT = "select"
    METADATA_CONFLICT = "metadata differ"
    ZONES_FROM_ARRAYS = "zones from arrays"

    # Deployments.
    NO_DEPLOYMENT_TABLE = "no deployment table"
    NO_DEPLOYMENT = "no deployment"
    OPEN_ENDED_DEPLOYMENT = "deployment without an end"
    UNKNOWN_MOVE_TIME = "moved on an unknown hour"
    STATION_MISMATCH = "station differs"
    SHARED_STATION_NAME = "one name, several places"
    MIRRORED_POSITION = "mirrored position"

    # Tags and animals.
    NOT_AN_ANIMAL = "not an animal"
    UNMATCHED_CODE = "unmatched code"
    MERGED_TAG_CODES = "one tag"
    AFTER_BATTERY_END = "after the battery's life"
    NO_RECORDS = "no records"
    DEPTHS_WITHOUT_DETECTIONS = "depths without detections"

    # Time at liberty and depth records.
    OFF_ANIMAL = "off the animal"
    MORTALITY = "death"
    STOPPED_MOVING = "stopped moving"
    DETECTED_AFTER_DEPTHS = "heard after its depths"
    DEPTH_SPIKES = "spikes"
    BELOW_SEABED = "below the seabed"

    # Reachability of detections.
    ISOLATED_DETECTIONS = "isolated detections"
    UNREACHABLE = "unreachable"
    DISCONNECTED_WATER = "not joined by water"
    SUSPECTED_CAUSE = "suspect"

    # Positions snapped to the grid.
    RECEIVER_MOVED = "receiver moved"
    RECEIVER_KEPT = "receiver kept"
    RECEIVERS_NOT_USED = "receivers not used"
    DETECTIONS_NOT_USED = "detections not used"
    RELEASE_MOVED = "release moved"
    RELEASE_NOT_USED = "release not used"
    FIXES_MOVED = "fixes moved"
    IN_ASSUMED_WATER = "in assumed water"

    # The grid and its spatial inputs.
    EXTENT = "extent"
    CELL_SIZE_INCREASED = "cell size grew"
    MOBILITY_BELOW_CELL_SIZE = "mobility under a cell"
    BATHYMETRY = "bathymetry"
    BATHYMETRY_INTERPOLATED = "bathymetry interpolated"
    UNSURVEYED_WATER = "unsurveyed water"
    ASSUMED_WATER = "assumed water"
    WORLD_SHORELINE = "world shoreline"
    LAND_CUT_OFF = "land cut off"
    NOT_OPEN_WATER = "not open water"
    NOT_POLYGONS = "not polygons"
    ZONE_OFF_GRID = "zone off the grid"


_TEMPLATE_PATTERNS = {
    reason: re.compile(".*".join(map(re.escape, reason.split("{}"))), re.DOTALL)
    for reason in DropReason
    if "{}" in reason
}


def classify_drop_reason(text: str) -> DropReason | None:
    """Return the `DropReason` that produced a stored reason.

    Args:
        text: A value of the `reason` column of `inputs/dropped.csv`.

    Returns:
        The member equal to `text`, else the template that `text` fills, else None (a reason from another release).
    """
    if text in DropReason:
        return DropReason(text)
    return next((reason for reason, pattern in _TEMPLATE_PATTERNS.items() if pattern.fullmatch(text)), None)
