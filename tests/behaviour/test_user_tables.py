import pytest

from finpath.behaviour.user_tables import read_daily_features, read_positions
from finpath.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffdate,lat,lon\r\n13-Jan-2000,-2.5,10\r\n",
        "Positions\n\nDate;Latitude;Longitude;note\n13/01/2000;-2,5;10;x\n;;;\n14/01/2000;NA;;\n",
        "lon\tlat\tDATE\n10\t-2.5\t2000-01-13 12:00:00\n",
    ],
)
def test_read_positions_accepts_common_formats(tmp_path, text):
    path = tmp_path / "positions.csv"
    path.write_text(text, encoding="utf-8")
    assert read_positions(path).to_numpy().tolist() == [["2000-01-13", -2.5, 10]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,x\n2000-01-01,1\n", "no column is called date"),
        ("date,x\n2000-01-01,1\n\n2000-01-02,warm\n", "line 4: x 'warm' is not a number"),
        ("date,x\n02/01/2000,1\n", "line 2: '02/01/2000' may be day or month first"),
        ("date,x\n2000-01-01,1\n2000-01-01,2\n", "line 3: 2000-01-01 is given twice"),
        ("date,x\n2000-01-01,1,5\n", "line 2: has more cells"),
    ],
)
def test_read_daily_features_reports_invalid_line(tmp_path, text, message):
    path = tmp_path / "daily_features.csv"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_daily_features(path)
