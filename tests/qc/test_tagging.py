"""Assignment of records to animals by tag and date."""

import pytest
from study_files import count_detections

from finpath.errors import InputError
from finpath.io.reasons import NoteKind


def test_tags_are_assigned_to_animals_by_code_and_date(open_water):
    rows = [("one", "A69-1-5", 0, 50), ("one", "A69-2-6", 0, 50), ("two", "A69-1-5", 100, None), ("lost", "9", 0, None)]
    open_water.write_table("animals", "animal tag release_time end_time", rows)
    detections = [("A69-1-5", -5), ("A69-1-5", 10), ("A69-2-6", 50), ("A69-1-5", 70), ("A69-1-5", 110), ("A69-3-5", 20)]
    open_water.write_table("detections", "tag time receiver", [(*row, "A") for row in detections])
    study = open_water.build_study()
    assert count_detections(study) == {"lost": 0, "one": 2, "two": 1}
    assert list(open_water.get_drop_reasons(study, "detections")) == [2, 5, 7]
    assert list(open_water.get_notes(study, NoteKind.NO_RECORDS)) == ["lost"]


def test_each_tag_is_an_animal_without_animals_table(open_water):
    open_water.write_table("detections", "tag time receiver", [("T1", 0, "A"), ("T2", 0, "C")])
    assert list(open_water.build_study().animals) == ["T1", "T2"]


def test_depths_are_assigned_to_animal_that_carried_their_tag(two_animals):
    two_animals.write_table("depths", "tag time depth", [(1, 60, 5), (2, 60, 9)])
    assert [list(animal.depths["depth"]) for animal in two_animals.build_study().animals.values()] == [[5], [9]]


def test_invalid_optional_value_is_ignored_but_malformed_date_is_an_error(open_water):
    open_water.write_detections((5, "A"))
    row = ("fish", 0, "alive", "?", 56, "long")
    open_water.write_table("animals", "animal release_time end_time lon lat tag_life", [row])
    study = open_water.build_study()
    assert count_detections(study) == {"fish": 1}
    assert study.animals["fish"].release_time == open_water.to_time(0)
    assert study.notes["kind"].isin([NoteKind.VALUE_NOT_USED, NoteKind.BATTERY_LIFE]).sum() == 4
    open_water.write_table("animals", "animal release_time end_time", [("fish", 0, "2020-13-45")])
    with pytest.raises(InputError, match="2020-13-45"):
        open_water.build_study()
