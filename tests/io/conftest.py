import pytest

from finpath.config.inputs import Source
from finpath.io.tables.records import read_records


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes `content` to a file and reads it as the input `kind`."""

    def read_content(kind, content, default_timezone=None, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_records(kind, [Source(path=path, **options)], default_timezone)

    return read_content


@pytest.fixture
def read_table(read_content):
    """Return a function like `read_content` that asserts that there are no errors, and returns the table."""

    def read_table(*arguments, **options):
        records = read_content(*arguments, **options)
        assert records.problems == []
        return records.table

    return read_table


@pytest.fixture
def read_errors(read_content):
    """Return a function like `read_content` that asserts that there are errors, and returns their text."""

    def read_errors(*arguments, **options):
        problems = read_content(*arguments, **options).problems
        assert problems
        return "\n".join(problems)

    return read_errors
