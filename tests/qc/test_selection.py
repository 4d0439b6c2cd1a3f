"""The `select` setting."""

import pytest

from finpath.errors import InputError
from finpath.io.reasons import NoteKind


def test_select_filters_animals_and_dates_without_dropping_records(two_animals):
    study = two_animals.build_study(select={"animals": ["a"], "start": "2020-01-02", "end": "2020-01-03"})
    [animal] = study.animals.values()
    assert list(animal.detections["time"].dt.day) == [2, 3]
    assert animal.release_xy is None
    assert study.dropped.empty
    assert "10 detections" in two_animals.get_notes(study, NoteKind.SELECT)["study"]
    assert two_animals.build_study(select={"end": "2020-01-01"}).animals["b"].release_xy is not None
    local_study = two_animals.build_study(select={"end": "2020-01-01"}, timezone="America/New_York")
    assert len(local_study.animals["b"].detections) == 2


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ({"animals": ["c"]}, "names c, which the files do not have. They have a, b"),
        ({"start": "2021-01-01"}, "`select` leaves no detections"),
        ({"start": "1/2/2021"}, "2021-05-01"),
        ({"start": "2021-01-02", "end": "2021-01-01"}, "before its start"),
    ],
)
def test_invalid_selection_is_an_error(two_animals, select, message):
    with pytest.raises(InputError, match=message):
        two_animals.build_study(select=select)
