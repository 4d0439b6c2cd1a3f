"""Notes on unused columns whose headers suggest that they affect results."""

import re
from collections.abc import Collection
from typing import NamedTuple

from finpath.io.reasons import NoteKind
from finpath.io.tables.raw_table import MISSING_PATTERN, RawTable


class _Topic(NamedTuple):
    """A class of column.

    Attributes:
        kinds: The kinds of table in which it matters, separated by spaces.
        pattern: A regular expression to search for in normalised headers.
        fields: Fields, separated by spaces. If the table has one, further columns on the topic need no note.
        hint: The text of the note after "It may hold".
    """

    kinds: str
    pattern: str
    fields: str
    hint: str


_TOPICS = (
    _Topic(
        "fixes",
        "err|accura|uncertain|precision|radius|axis|dop$|^hpe|^[xy]s[de]$|^(sd|se|rmse)$|class|quality",
        "error semi_major",
        "the fix's error. If so, and it is a distance, set `columns: {error: ...}`",
    ),
    _Topic(
        "detections receivers servicing animals fixes depths states",
        "timezone|^tz|tz$|(utc|gmt)(offset|diff)|offset(from|to)?(utc|gmt)",
        "zone local_zone correction",
        "the zone of the times. If so, set `columns: {zone: ...}` or this input's `timezone`",
    ),
    _Topic(
        "detections",
        r"^sensor(value|data|reading|raw|counts?)?$|^(adc|counts|data|press(ure)?|temp(erature)?)$",
        "sensor_value",
        "a tag's sensor values. If so, set `columns: {sensor_value: ...}`",
    ),
    _Topic("detections", r"^sensor(value)?[2-9]|^sensor[2-9]value", "", "a second sensor's values, which are not read"),
    _Topic(
        "detections receivers",
        "beacon|sentinel|sync(tag|id|code)|ref(erence)?tag",
        "",
        "tags that are not animals. If so, list their codes in a `sync_tag` column of the receivers table",
    ),
    _Topic("receivers", "project", "project", "the station's project. If so, set `columns: {project: ...}`"),
    _Topic(
        "animals",
        "^rel(eas.*)?(date|time|day|dt)|(date|time|day).*releas",
        "",
        "the time of release. If so, set `columns: {release_time: ...}`",
    ),
)
_TOPICS_BY_KIND = {
    kind: [topic for topic in _TOPICS if kind in topic.kinds.split()]
    for topic in _TOPICS
    for kind in topic.kinds.split()
}


def note_unused_relevant_columns(table: RawTable, used_indices: Collection[int]) -> None:
    """Add a note for each column outside `used_indices` that matches a topic and has a value in the sample rows."""
    layout = table.layout
    for topic in _TOPICS_BY_KIND.get(table.format.kind, ()):
        if not layout.column_indices.keys().isdisjoint(topic.fields.split()):
            continue
        for index, header in enumerate(layout.column_headers):
            if index in used_indices or not re.search(topic.pattern, header.base_key):
                continue
            texts = (row[index] for row in layout.sample_rows if index < len(row))
            if any(not re.fullmatch(MISSING_PATTERN, text, re.IGNORECASE) for text in texts):
                table.add_note(NoteKind.COLUMNS, f"The column {header.text!r} is not used. It may hold {topic.hint}")
