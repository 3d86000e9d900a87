"""CSV files as people and spreadsheets save them. We find the header, and pyarrow reads on."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, open_csv

from ...core.errors import InputError, some
from ...core.metrics import Bools, Indices
from ..paths.files import Location, StorageOptions, display_path, read_text, require_size
from ..paths.listing import File
from .table import TextTable, column_name

MAX_CSV_BYTES = 500_000_000
MAX_TITLE_LINES = 100
SEPARATORS = ",;\t"

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")


def read_columns(
    location: Location, *layouts: Sequence[str], storage_options: StorageOptions = None
) -> TextTable:
    """Read a CSV file whose header has every name of one of the ``layouts``.

    Cells are separated by commas, semicolons or tabs. Lines above the header, empty rows,
    comments and repeats of the header are skipped.
    """
    require_size(location, MAX_CSV_BYTES, storage_options)
    return parse_columns(read_text(location, storage_options), location, layouts)


def parse_columns(text: str, location: Location, layouts: Sequence[Sequence[str]]) -> TextTable:
    """Do what `read_columns` does, with the text of a file that has been read."""
    source = File.at(location).path
    header_line, end, separator, header = _find_header(text, location, layouts)
    while not column_name(header[-1]):
        header.pop()
    body = text[end:] if text.endswith("\n", end) else f"{text[end:]}\n"
    if '"' in body and ' "' in body:  # pyarrow takes a quote after a space for text
        body = re.sub(rf'(?:(?<![^{separator}\r\n]) +)?("[^"]*")', r"\1", body)
    usual_width = mode(line[0].count(separator) + 1 for line in islice(top_lines(body), 5))
    columns, widths, spans = _split_cells(body, separator, usual_width, len(header))
    ends = header_line + np.cumsum(spans)
    lines = np.stack([ends - spans + 1, ends], axis=1)
    if (spans > 1).any():
        _validate_quotes(text, separator, lines[spans > 1], source)

    kept = _holds_data(columns, header) | (widths > len(header))
    columns = columns if kept.all() else [cells.filter(kept) for cells in columns]
    names = list(map(column_name, header))
    return TextTable(source, names, columns, lines[kept], widths[kept], separator)


def top_lines(text: str) -> Iterator[re.Match[str]]:
    """Yield the lines among which a header is looked for, with their line ends."""
    return islice(_LINE.finditer(text), MAX_TITLE_LINES + 1)


def _find_header(
    text: str, location: Location, layouts: Sequence[Sequence[str]]
) -> tuple[int, int, str, list[str]]:
    """Return the header's line, its end in the text, its separator and its cells."""
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    for number, line in enumerate(top_lines(text), 1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line[0]], delimiter=separator, skipinitialspace=True))
                names = {column_name(cell) for cell in cells}
                if any(names.issuperset(layout) for layout in layouts):
                    return number, line.end(), separator, cells
                known = max(len(names.intersection(layout)) for layout in layouts)
                if known > nearest[0]:
                    nearest = known, number, cells
    known, number, cells = nearest
    wanted = " or ".join(f"({', '.join(layout)})" for layout in layouts)
    found = f" Line {number} has {some((cell[:40] for cell in cells), 20)}." if known else ""
    raise InputError(
        f"{display_path(location)} has no header with the columns {wanted}.{found} Name the "
        "columns so, separated by commas, semicolons or tabs."
    )


def _read_rows(text: str, separator: str, width: int) -> tuple[pa.Table, list[InvalidRow]]:
    """Return the cells of the rows that have ``width`` of them, and the other rows."""
    others = []

    def set_aside(row: InvalidRow) -> str:
        others.append(row)
        return "skip"

    names, content = list(map(str, range(width))), text.encode()
    reader = open_csv(  # which starts in half the time of read_csv, for folders of small files
        pa.BufferReader(content),
        # Only on one thread does pyarrow know the number of a row.
        ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return reader.read_all().combine_chunks(), others


def _split_cells(
    text: str, separator: str, usual_width: int, count: int
) -> tuple[list[pa.Array], Indices, Indices]:
    """Return the first ``count`` columns, and how many cells and how many lines each row has."""
    usual, others = _read_rows(text, separator, usual_width)
    by_width = defaultdict(list)
    for row in others:
        by_width[row.actual_columns].append(row)
    total = len(usual) + len(others)
    parts = [(usual, np.delete(np.arange(total), [row.number - 1 for row in others]))]
    for width, rows in by_width.items():  # pyarrow reads one width at a time
        part, _ = _read_rows("".join(f"{row.text}\n" for row in rows), separator, width)
        parts.append((part, np.array([row.number - 1 for row in rows])))

    parts = [(part, positions) for part, positions in parts if len(part)]
    widths, spans, quoted = np.full(total, count), np.ones(total, int), '"' in text
    for part, positions in parts:
        for cells in part.columns if quoted else ():
            spans[positions] += pc.count_substring_regex(cells, r"\r\n?|\n").to_numpy()
        for cells in part.columns[count:]:
            filled = pc.utf8_length(pc.utf8_trim_whitespace(cells)).to_numpy() > 0
            widths[positions[filled]] = part.num_columns
    columns = []
    for i in range(count):
        pieces = [p[i].chunk(0) if i < p.num_columns else pa.repeat("", len(p)) for p, _ in parts]
        columns.append(pc.utf8_trim_whitespace(pa.concat_arrays(pieces) if others else pieces[0]))
    if others:
        order = np.argsort(np.concatenate([positions for _, positions in parts]))
        columns = [cells.take(order) for cells in columns]
    return columns, widths, spans


def _validate_quotes(text: str, separator: str, spans: Indices, source: str) -> None:
    """Refuse a stray quote, for which pyarrow silently joins the lines that follow."""
    lines = _LINE.findall(text)
    for first, last in spans.tolist():
        own = lines[first - 1 : last]
        try:
            list(csv.reader(own, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise InputError(
                f"{source}, line {first} is not valid CSV ({error}). Check its quotes."
            ) from None


def _holds_data(columns: Sequence[pa.Array], header: Sequence[str]) -> Bools:
    """Tell which rows are not empty, a comment or a repeat of the header."""
    header = [cell.strip() for cell in header]
    # Few rows begin like one of those, and only they are looked at whole.
    alike = pc.is_in(columns[0], pa.array(["", header[0]], pa.string()))
    doubtful = pc.or_(alike, pc.starts_with(columns[0], "#"))
    kept = ~doubtful.to_numpy(zero_copy_only=False)
    if not kept.all():
        rows = zip(*(cells.filter(doubtful).to_pylist() for cells in columns), strict=True)
        kept[~kept] = [list(row) != header and any(row[1:]) for row in rows]
    return kept
