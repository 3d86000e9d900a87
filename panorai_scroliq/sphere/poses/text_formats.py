"""Poses in the text formats of TUM, EuRoC, KITTI and COLMAP, bare matrices, and lists of pairs."""

import re
from collections.abc import Mapping, Sequence

from ...core.errors import InputError
from ...io.paths.files import (
    Location,
    StorageOptions,
    display_path,
    file_name,
)
from ...io.paths.listing import File
from ...io.tables.csv import MAX_TITLE_LINES, read_columns
from ...io.tables.table import TextTable, column_name
from ...io.tables.text import are_numbers, content_lines, numeric_rows, read_lines, split_line
from .declaration import PoseFormat

TUM_COLUMNS = ("timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw")
EUROC_COLUMNS = ("timestamp", "tx", "ty", "tz", "qw", "qx", "qy", "qz")
LAST_ROW = ("h0", "h1", "h2", "h3")
MATRIX_COLUMNS = (
    *("r00", "r01", "r02", "tx", "r10", "r11", "r12", "ty", "r20", "r21", "r22", "tz"),
    *LAST_ROW,
)
COLMAP_COLUMNS = ("image_id", "qw", "qx", "qy", "qz", "tx", "ty", "tz", "camera_id", "name")
PAIR_COLUMNS = (
    ("first", "second"),
    ("image0", "image1"),
    ("image1", "image2"),
    ("name0", "name1"),
    ("name1", "name2"),
)

_POSE_NAME = re.compile(r"(?<![a-z])([tq])_?([wxyz])(?![a-z])")
_CELL = re.compile(r'"([^"]*)"|([^\s,;"]+)')


def _heading(lines: Sequence[str]) -> list[str]:
    """Return the names of the pose's seven numbers, in the order of a heading that has them."""
    for line in lines[:MAX_TITLE_LINES]:
        names = ["".join(found) for found in _POSE_NAME.findall(line[:1000].lower())]
        if sum(name.startswith("q") for name in names) == 4:
            return names
    return []


def detect_format(source: Location, lines: Sequence[str]) -> PoseFormat:
    """Recognise a format by its heading or its shape. Eight bare numbers do not say where qw is."""
    if file_name(source) == "images.txt":
        return "colmap"
    heading = _heading(lines)
    first = next((line for _, line in content_lines(lines)), "").split(None, 10)
    if heading == list(TUM_COLUMNS[1:]):
        return "tum"
    if heading == list(COLMAP_COLUMNS[1:8]) or (len(first) == 10 and not are_numbers(first[9:])):
        return "colmap"
    if is_euroc(lines):
        return "euroc"
    bare = next(filter(are_numbers, (split_line(line) for _, line in content_lines(lines))), [])
    if len(bare) in (4, 12, 13, 16):
        return "kitti" if len(bare) in (12, 13) else "matrix"
    raise InputError(
        f"{display_path(source)} does not say which format it is in, and the order of a quaternion "
        f"is never guessed. Give format='tum' ({' '.join(TUM_COLUMNS)}), 'colmap' (images.txt), "
        "'euroc' (qw first) or 'csv' (a header with qw, qx, qy and qz in any order)."
    )


def _require_heading(source: Location, lines: Sequence[str], columns: Sequence[str]) -> None:
    found = _heading(lines)
    if found != [name for name in columns if name in found]:
        raise InputError(
            f"{display_path(source)} has a heading with {' '.join(found)}, and its format has "
            f"{' '.join(columns)}. Give another format, or save it as CSV with a header."
        )


def is_euroc(lines: Sequence[str]) -> bool:
    """Tell whether a heading is that of EuRoC's ground truth."""
    return any("q_rs_w" in line[:1000].lower() for line in lines[:MAX_TITLE_LINES])


def tum_columns(source: Location, lines: Sequence[str]) -> TextTable:
    """Read ``timestamp tx ty tz qx qy qz qw``."""
    _require_heading(source, lines, TUM_COLUMNS)
    return TextTable.from_rows(source, TUM_COLUMNS, *numeric_rows(source, lines))


def euroc_columns(source: Location, lines: Sequence[str]) -> TextTable:
    """Read ``timestamp tx ty tz qw qx qy qz``, without the velocities and biases that follow."""
    _require_heading(source, lines, EUROC_COLUMNS)
    rows, numbers = numeric_rows(source, lines)
    return TextTable.from_rows(source, EUROC_COLUMNS, [row[:8] for row in rows], numbers)


def _matrix_rows(source: Location, lines: Sequence[str]) -> tuple[list[Sequence[str]], list[int]]:
    """Return a row of cells for each matrix, and the number of its first line."""
    rows, numbers = numeric_rows(source, lines)
    rows = [row if row[-1] else row[:-1] for row in rows]
    width = len(rows[0]) if rows else 16
    odd = [number for number, row in zip(numbers, rows, strict=True) if len(row) != width]
    if odd or width not in (4, 12, 13, 16, 17) or (width == 4 and len(rows) % 4):
        raise InputError(
            f"{display_path(source)}, line {odd[0] if odd else numbers[-1]} does not complete a "
            "matrix. Give each pose as 12 or 16 numbers on a line, or as 4 lines of 4."
        )
    if width == 4:
        rows = [[cell for row in rows[i : i + 4] for cell in row] for i in range(0, len(rows), 4)]
        numbers = numbers[::4]
    return rows, numbers


def matrix_columns(source: Location, lines: Sequence[str]) -> TextTable:
    """Read [R t] row by row: as 12 or 16 numbers on a line, perhaps after a label, or as 4 of 4."""
    rows, numbers = _matrix_rows(source, lines)
    width = len(rows[0]) if rows else 16
    names = ("timestamp", *MATRIX_COLUMNS) if width % 2 else MATRIX_COLUMNS
    return TextTable.from_rows(source, names[:width], rows, numbers)


class _MatrixFiles(TextTable):
    """A table with a row for each file, whose last column is the file's path."""

    def where(self, row: int, name: str | None = None) -> str:
        return self.columns[-1][row].as_py()


def matrix_files(source: Location, files: Mapping[str, File], options: StorageOptions) -> TextTable:
    """Read one 4x4 matrix from each file, by its label."""
    rows = []
    for label, file in files.items():
        matrices, _ = _matrix_rows(file, read_lines(file, options))
        if len(matrices) != 1 or len(matrices[0]) != 16:
            raise InputError(f"{file} does not hold one 4x4 matrix. Give one in each file.")
        rows.append([label, *matrices[0], file.path])
    names = ("sample", *MATRIX_COLUMNS, "file")
    return _MatrixFiles.from_rows(source, names, rows, [1] * len(rows))


def colmap_columns(source: Location, lines: Sequence[str]) -> TextTable:
    """Read the images of ``images.txt``, with or without each one's line of points."""
    _require_heading(source, lines, COLMAP_COLUMNS)
    rows: list[Sequence[str]] = []
    numbers: list[int] = []
    for number, line in content_lines(lines):
        # A line of points is long, and its first triples tell it from an image's ten cells.
        cells = line.split(None, 12)[:12]
        if numbers[-1:] == [number - 1] and len(cells) % 3 == 0 and are_numbers(cells):
            continue
        if len(cells) < 10 or not cells[0].isdigit() or (len(cells) > 10 and are_numbers(cells)):
            raise InputError(
                f"{display_path(source)}, line {number} is neither an image "
                f"({' '.join(COLMAP_COLUMNS)}) nor the points that follow one directly. "
                "Mend it, or export the model again."
            )
        rows.append(tuple(line.split(None, 9)))
        numbers.append(number)
    return TextTable.from_rows(source, COLMAP_COLUMNS, rows, numbers)


def read_pairs(location: Location, storage_options: StorageOptions = None) -> list[tuple[str, str]]:
    """Read two names from each line: its first two cells, or those that a header names."""
    lines = list(content_lines(read_lines(location, storage_options)))
    for _, line in lines[:MAX_TITLE_LINES]:
        headings = {column_name(cell) for cell in re.split("[,;\t]", line[:1000])}
        if layout := next((x for x in PAIR_COLUMNS if headings.issuperset(x)), None):
            table = read_columns(location, layout, storage_options=storage_options)
            return list(zip(*map(table.labels, layout), strict=True))
    pairs = []
    for number, line in lines:
        cells = [quoted or bare for quoted, bare in _CELL.findall(line)]
        # Further numbers are the intrinsics and poses that benchmarks keep beside their pairs.
        if len(cells) < 2 or not are_numbers(cells[2:]):
            raise InputError(
                f"{display_path(location)}, line {number} does not hold two names. Give one pair "
                "on each line, with quotes around a name that has spaces, and begin a comment "
                "with #."
            )
        pairs.append((cells[0], cells[1]))
    return pairs[1:] if pairs and tuple(map(column_name, pairs[0])) in PAIR_COLUMNS else pairs
