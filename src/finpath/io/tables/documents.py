"""Decompression and decoding of a file or directory into documents, one for each table that it contains."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, cast

import pyarrow as pa
from charset_normalizer import from_bytes
lazy import pyarrow.parquet as pq

from finpath.errors import InputError
from finpath.io.sources import (
    IGNORED_FILE_PREFIXES,
    WILDLIFE_COMPUTERS_TABLE,
    exclude_secondary_tables,
    list_data_files,
)
from finpath.io.tables.binary_tables import Workbook, cast_to_text, open_xls, open_xlsx

MAX_BYTES = 8 * 10**9
MAX_WORKBOOK_BYTES = 10**9
MAX_LINES = 50_000_000
MAX_LINE_LENGTH = 10**6
BLOCK_SIZE = 4 * 2**20
"""The number of bytes or characters that are read at a time."""
_NO_DIRECTORY = PurePath()
_PARQUET_SAMPLE_ROWS = 3
_PARQUET_BATCH_ROWS = 200_000
_WORKSHEET_BLOCK_ROWS = 20_000

_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_ENCRYPTED_FLAG = 1
_MAX_DEFLATE_RATIO = 1032
"""The highest compression ratio that gzip can achieve."""

_SOFTWARE_BY_PROPRIETARY_SUFFIX = {
    ".vrl": "VUE or Fathom Connect",
    ".vdb": "VUE",
    ".vdat": "Fathom Connect",
    ".tbdb": "ComPort",
    ".jst": "WHS Host",
    ".wch": "the Wildlife Computers portal",
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NON_ASCII_BYTES = bytes(range(128, 256))
_READ_ERRORS = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, NotImplementedError, UnicodeError)


class UnrecognisedTableError(InputError):
    """The document is not a table of the requested kind. This is not fatal if another in the same file is.

    Attributes:
        match_score: How closely it matches the nearest format. It is negative if the user need not be told.
        near_match: The name and kind of the format that it would match with one more column, if any.
    """

    def __init__(self, problem: str, match_score: float = 0, near_match: tuple[str, str] | None = None) -> None:
        super().__init__(problem)
        self.match_score = match_score
        self.near_match = near_match


@dataclass(frozen=True)
class Document:
    """The content of one table. It must be consumed before the next document is requested.

    Attributes:
        label: Its name in messages: the path, followed by the archive member or worksheet if there are several.
        stem: The file name without suffixes, which is the default name of the animal.
        blocks: Blocks of complete lines, each line ending in a line feed.
        has_siblings: Whether the file has other members or worksheets, which may belong to other inputs.
        epoch: For a worksheet, the day from which its serial dates count.
        batches: For a Parquet file, its records. `blocks` then holds only the first few, for format detection.
        directory: The directory or archive that contains the file.
    """

    label: str
    stem: str
    blocks: Iterator[str]
    has_siblings: bool = False
    epoch: date | None = None
    batches: Iterator[pa.RecordBatch] | None = None
    directory: PurePath = _NO_DIRECTORY


def iter_documents(path: Path, worksheet_title: str | None = None) -> Iterator[Document]:
    """Iterate over the tables in a file or directory. File types are detected from their content.

    Args:
        path: Delimited text, Parquet, a workbook, a gzip or zip archive of those, or a directory.
        worksheet_title: The one worksheet to read from each workbook. By default, all are read.

    Yields:
        A document for each text file, Parquet file or worksheet.

    Raises:
        InputError: If a file is missing, corrupt or over a size limit.
    """
    label = str(path)
    with _translate_read_errors(label):
        if path.is_dir():
            for file_path in list_data_files(path):
                stem = _get_member_stem(str(file_path.relative_to(path)), path.name)
                for document in iter_documents(file_path, worksheet_title):
                    yield replace(document, stem=stem, has_siblings=True)
            return
        _check_size(label, path.stat().st_size, MAX_BYTES)
        stem = _get_stem(path.name)
        with path.open("rb") as stream:
            is_compressed = stream.peek(2).startswith(_GZIP_MAGIC)
            if is_compressed:
                _check_gzip_size(path)
            with gzip.open(stream) if is_compressed else nullcontext(stream) as content:
                for document in _iter_stream_documents(cast(IO[bytes], content), label, stem, worksheet_title):
                    yield replace(document, directory=path.absolute().parent / document.directory)


def check_line_count(label: str, line_count: int) -> None:
    """Raise `InputError` if `line_count` exceeds `MAX_LINES`."""
    if line_count > MAX_LINES:
        raise InputError(f"{label}: has more than the limit of {MAX_LINES:,} lines. Keep only your study's records")


@contextmanager
def _translate_read_errors(label: str) -> Iterator[None]:
    """Re-raise I/O and decompression errors as `InputError`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{label}: no such file. Check the path") from None
    except _READ_ERRORS as error:
        raise InputError(f"{label}: cannot be read ({error}). Export or download it again") from None


def _get_stem(name: str) -> str:
    return PurePosixPath(re.sub(r"(?i)\.(gz|zip)$", "", name)).stem


def _get_member_stem(member_name: str, parent_name: str) -> str:
    """Return the stem of a file in an archive or directory. For a Wildlife Computers table, it is the tag's name."""
    member_path = PurePosixPath(member_name)
    match = WILDLIFE_COMPUTERS_TABLE.fullmatch(member_path.name)
    if not match:
        return _get_stem(member_name)
    tag_name = match[1]
    if tag_name not in ("", "out"):
        return tag_name
    return member_path.parent.name or parent_name


def _check_size(label: str, byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InputError(
            f"{label}: unpacks to more than the limit of {max_bytes / 1e9:g} GB. Split it into several files"
        )


def _check_gzip_size(path: Path) -> None:
    """Check the uncompressed size by decompressing, which is far faster than parsing. gzip stores it modulo 4 GiB."""
    if path.stat().st_size * _MAX_DEFLATE_RATIO > MAX_BYTES:
        with gzip.open(path) as stream:
            while stream.read(BLOCK_SIZE):
                _check_size(str(path), stream.tell(), MAX_BYTES)


def _iter_stream_documents(
    stream: IO[bytes], label: str, stem: str, worksheet_title: str | None, is_archive_member: bool = False
) -> Iterator[Document]:
    """Dispatch on the stream's magic number."""
    magic = stream.read(4)
    stream.seek(0)
    if software := _SOFTWARE_BY_PROPRIETARY_SUFFIX.get(PurePosixPath(label).suffix.lower()):
        problem = (
            f"{label}: this is a raw download, which only the manufacturer's software can read. "
            f"Export it as CSV from {software}"
        )
        yield Document(label, stem, _raise_on_read(problem))
    elif magic == _PARQUET_MAGIC:
        yield _open_parquet(stream, label, stem)
    elif magic == _XLS_MAGIC:
        yield from _iter_worksheet_documents(open_xls, stream, label, stem, worksheet_title)
    elif magic == _ZIP_MAGIC:
        with zipfile.ZipFile(stream) as archive:
            uncompressed_bytes = sum(member.file_size for member in archive.infolist())
            if "xl/workbook.xml" in archive.namelist():
                _check_size(label, uncompressed_bytes, MAX_WORKBOOK_BYTES)
                yield from _iter_worksheet_documents(open_xlsx, stream, label, stem, worksheet_title)
            elif is_archive_member:
                yield Document(label, stem, _raise_on_read(f"{label}: an archive within an archive. Unpack it first"))
            else:
                _check_size(label, uncompressed_bytes, MAX_BYTES)
                yield from _iter_archive_documents(archive, label, worksheet_title)
    else:
        yield Document(label, stem, _iter_text_blocks(stream, label))


def _raise_on_read(problem: str) -> Iterator[str]:
    """Return blocks that raise only when they are read, so that the other members of an archive are still read."""
    yield from ()
    raise UnrecognisedTableError(problem)


def _iter_archive_documents(archive: zipfile.ZipFile, label: str, worksheet_title: str | None) -> Iterator[Document]:
    members = [
        member
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(IGNORED_FILE_PREFIXES)
    ]
    has_several_members = len(members) > 1
    selected_names = set(exclude_secondary_tables([member.filename for member in members]))
    for member in members:
        if member.filename not in selected_names:
            continue
        if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise InputError(f"{label}: is protected by a password. Unpack it first")
        member_label = f"{label}/{member.filename}" if has_several_members else label
        stem = _get_member_stem(member.filename, _get_stem(label))
        with archive.open(member) as stream:
            for document in _iter_stream_documents(stream, member_label, stem, worksheet_title, is_archive_member=True):
                yield replace(
                    document,
                    has_siblings=document.has_siblings or has_several_members,
                    directory=PurePath(PurePath(label).name, member.filename).parent,
                )


def _iter_text_blocks(stream: IO[bytes], label: str) -> Iterator[str]:
    """Detect the encoding and yield blocks of complete lines."""
    with _translate_read_errors(label):
        sample = stream.read(BLOCK_SIZE)
        stream.seek(0)
        if len(sample) >= BLOCK_SIZE:
            sample = sample.rstrip(_NON_ASCII_BYTES)  # The sample may end within a multi-byte character.
        # Tables have too few words for language heuristics, which misdetect even UTF-8. These settings test only
        # whether the sample decodes.
        match = from_bytes(sample, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS).best()
        if match is None:
            raise UnrecognisedTableError(
                f"{label}: is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8"
            )
        with io.TextIOWrapper(stream, match.encoding, errors="replace") as text_stream:
            while block := text_stream.read(BLOCK_SIZE):
                line_remainder = text_stream.readline(MAX_LINE_LENGTH)
                if len(line_remainder) == MAX_LINE_LENGTH:
                    raise InputError(f"{label}: is not a table: a line has over {MAX_LINE_LENGTH:,} characters")
                block = (block + line_remainder).replace("\ufeff", "").replace("\0", "")
                yield block if block.endswith("\n") else block + "\n"


def _open_parquet(stream: IO[bytes], label: str, stem: str) -> Document:
    parquet_file = pq.ParquetFile(stream)
    check_line_count(label, parquet_file.metadata.num_rows)
    row_groups = map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups))
    _check_size(label, sum(row_group.total_byte_size for row_group in row_groups), MAX_BYTES)
    column_names = [field.name for field in parquet_file.schema_arrow if not pa.types.is_nested(field.type)]

    def iter_batches(row_count: int) -> Iterator[pa.RecordBatch]:
        with _translate_read_errors(label):
            yield from parquet_file.iter_batches(row_count, columns=column_names)

    sample_rows = []
    if (first_batch := next(iter_batches(_PARQUET_SAMPLE_ROWS), None)) is not None:
        sample_columns = [cast_to_text(column).to_pylist() for column in first_batch.columns]
        sample_rows = [list(row) for row in zip(*sample_columns, strict=True)]
    sample = _format_csv([column_names, *sample_rows])
    return Document(label, stem, iter([sample]), batches=iter_batches(_PARQUET_BATCH_ROWS))


def _iter_worksheet_documents(
    open_workbook: Callable[[IO[bytes], str], Workbook],
    stream: IO[bytes],
    label: str,
    stem: str,
    worksheet_title: str | None,
) -> Iterator[Document]:
    try:
        epoch, worksheets = open_workbook(stream, label)
    except InputError as error:
        yield Document(label, stem, _raise_on_read(str(error)))
        return
    selected = [
        worksheet
        for worksheet in worksheets
        if worksheet_title is None or worksheet.title.casefold() == worksheet_title.casefold()
    ]
    if not selected:
        titles = ", ".join(worksheet.title for worksheet in worksheets)
        raise InputError(f"{label}: has no sheet {worksheet_title!r}. Its sheets: {titles}")
    for worksheet in selected:
        worksheet_label = label if len(worksheets) == 1 else f"{label}/{worksheet.title}"
        blocks = _iter_worksheet_blocks(worksheet.rows, worksheet_label)
        yield Document(worksheet_label, stem, blocks, has_siblings=len(selected) > 1, epoch=epoch)


def _iter_worksheet_blocks(rows: Iterator[list[str]], label: str) -> Iterator[str]:
    with _translate_read_errors(label):
        while block := list(islice(rows, _WORKSHEET_BLOCK_ROWS)):
            # Rows are padded to one width, so that a comment beside the table does not count as an overlong row.
            width = max(map(len, block))
            yield _format_csv([row + [""] * (width - len(row)) for row in block])


def _format_csv(rows: list[list[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()
