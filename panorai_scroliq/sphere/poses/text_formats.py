"""Poses in the text formats of TUM, EuRoC, KITTI and COLMAP, bare matrices, and lists of pairs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...core.errors import InputError
from ...io.paths.files import Location, StorageOptions, read_text, require_size
from ...io.paths.listing import File
from ...io.tables.csv import MAX_TITLE_LINES, CsvTable, column_name, read_columns

MAX_TEXT_BYTES = 2_000_000_000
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

_NUMBER = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_POSE_NAME = re.compile(r"(?<![a-z])([tq])_?([wxyz])(?![a-z])")
_CELL = re.compile(r'"([^"]*)"|([^\s,;"]+)')


def read_lines(location: Location, options: StorageOptions) -> list[str]:
    """Read a text file's lines, whichever way they end, without the spaces around them."""
    require_size(location, MAX_TEXT_BYTES, options)
    text = read_text(location, options).replace("\r\n", "\n").replace("\r", "\n")
    return [line.strip() for line in text.split("\n")]


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#") and line.strip(",;\t "):
            yield number, line


def _heading(lines: Sequence[str]) -> list[str]:
    """Return the names of the pose's seven numbers, in the order of a heading that has them."""
    for line in lines[:MAX_TITLE_LINES]:
        names = ["".join(found) for found in _POSE_NAME.findall(line[:1000].lower())]
        if sum(name.startswith("q") for name in names) == 4:
            return names
    return []


def text_format(source: Location, lines: Sequence[str]) -> str:
    """Tell the format where the file does. Eight bare numbers do not say where qw is."""
    heading = _heading(lines)
    first = next((line for _, line in _content(lines)), "").split(None, 10)
    if heading == list(TUM_COLUMNS[1:]):
        return "tum"
    if heading == list(COLMAP_COLUMNS[1:8]) or (len(first) == 10 and not _are_numbers(first[9:])):
        return "colmap"
    if is_euroc(lines):
        return "euroc"
    bare = next((cells for _, line in _content(lines) if _are_numbers(cells := _cells(line))), [])
    if len(bare) in (4, 12, 16):
        return "kitti" if len(bare) == 12 else "matrix"
    raise InputError(
        f"{source} does not say which format it is in, and the order of a quaternion is never "
        f"guessed. Give format='tum' ({' '.join(TUM_COLUMNS)}), 'colmap' (images.txt), 'euroc' "
        "(qw first) or 'csv' (a header with qw, qx, qy and qz in any order)."
    )


def _require_heading(source: Location, lines: Sequence[str], columns: Sequence[str]) -> None:
    found = _heading(lines)
    if found != [name for name in columns if name in found]:
        raise InputError(
            f"{source} has a heading with {' '.join(found)}, and its format has "
            f"{' '.join(columns)}. Give another format, or save it as CSV with a header."
        )


def _are_numbers(cells: Iterable[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def is_euroc(lines: Sequence[str]) -> bool:
    """Tell whether a heading is that of EuRoC's ground truth."""
    return any("q_rs_w" in line[:1000].lower() for line in lines[:MAX_TITLE_LINES])


def _cells(line: str) -> list[str]:
    cells = line.split(";") if ";" in line else line.split()
    cells = line.split(",") if len(cells) == 1 or cells[0].endswith(",") else cells
    return [cell.strip() for cell in cells]


def numeric_rows(source: Location, lines: Sequence[str]) -> tuple[list[Sequence[str]], list[int]]:
    """Return the rows below any title, and their lines."""
    rows: list[Sequence[str]] = []
    numbers = []
    for number, line in _content(lines):
        if _NUMBER.fullmatch((cells := _cells(line))[0]):
            rows.append(tuple(cells))
            numbers.append(number)
        elif rows or (len(cells) > 3 and _are_numbers(cells[-3:])):  # else it is a title
            raise InputError(
                f"{source}, line {number} begins with {cells[0]!r:.40}, which is no timestamp or "
                "number. Mend it, or begin a comment with #."
            )
    return rows, numbers


def tum_columns(source: Location, lines: Sequence[str]) -> CsvTable:
    """Read ``timestamp tx ty tz qx qy qz qw``."""
    _require_heading(source, lines, TUM_COLUMNS)
    return CsvTable.of(source, TUM_COLUMNS, *numeric_rows(source, lines))


def euroc_columns(source: Location, lines: Sequence[str]) -> CsvTable:
    """Read ``timestamp tx ty tz qw qx qy qz``, without the velocities and biases that follow."""
    _require_heading(source, lines, EUROC_COLUMNS)
    rows, numbers = numeric_rows(source, lines)
    return CsvTable.of(source, EUROC_COLUMNS, [row[:8] for row in rows], numbers)


def matrix_columns(source: Location, lines: Sequence[str]) -> CsvTable:
    """Read [R t] row by row: as 12 or 16 numbers on a line, or as 4 lines of 4."""
    rows, numbers = numeric_rows(source, lines)
    rows = [row if row[-1] else row[:-1] for row in rows]
    width = len(rows[0]) if rows else 16
    odd = [number for number, row in zip(numbers, rows, strict=True) if len(row) != width]
    if odd or width not in (4, 12, 16) or (width == 4 and len(rows) % 4):
        raise InputError(
            f"{source}, line {(odd or numbers[-1:])[0]} does not complete a matrix. Give each "
            "pose as 12 or 16 numbers on a line, or as 4 lines of 4."
        )
    if width == 4:
        rows = [[cell for row in rows[i : i + 4] for cell in row] for i in range(0, len(rows), 4)]
        numbers = numbers[::4]
    return CsvTable.of(source, MATRIX_COLUMNS[: 12 if width == 12 else 16], rows, numbers)


def matrix_files(source: Location, files: Mapping[str, File], options: StorageOptions) -> CsvTable:
    """Read one 4x4 matrix from each file, by its label."""
    rows = []
    for label, file in files.items():
        table = matrix_columns(file.location, read_lines(file.location, options))
        if len(table) != 1 or LAST_ROW[0] not in table:
            raise InputError(
                f"{file.location} does not hold one 4x4 matrix. Give one in each file."
            )
        rows.append([label, *table.rows[0].as_py()])
    return _MatrixFiles.of(source, ("sample", *MATRIX_COLUMNS), rows, ())


class _MatrixFiles(CsvTable):
    def where(self, row: int, name: str | None = None) -> str:
        return f"{self.source}, the file of {self.rows[row][0].as_py()}"


def colmap_columns(source: Location, lines: Sequence[str]) -> CsvTable:
    """Read the images of ``images.txt``, with or without each one's line of points."""
    _require_heading(source, lines, COLMAP_COLUMNS)
    rows: list[Sequence[str]] = []
    numbers: list[int] = []
    for number, line in _content(lines):
        # A line of points is long, and its first triples tell it from an image's ten cells.
        cells = line.split(None, 12)[:12]
        if numbers[-1:] == [number - 1] and len(cells) % 3 == 0 and _are_numbers(cells):
            continue
        if len(cells) < 10 or not cells[0].isdigit() or (len(cells) > 10 and _are_numbers(cells)):
            raise InputError(
                f"{source}, line {number} is neither an image ({' '.join(COLMAP_COLUMNS)}) nor "
                "the points that follow one directly. Mend it, or export the model again."
            )
        rows.append(tuple(line.split(None, 9)))
        numbers.append(number)
    return CsvTable.of(source, COLMAP_COLUMNS, rows, numbers)


def read_pairs(location: Location, storage_options: StorageOptions = None) -> list[tuple[str, str]]:
    """Read two names from each line: its first two cells, or those that a header names."""
    lines = list(_content(read_lines(location, storage_options)))
    for _, line in lines[:MAX_TITLE_LINES]:
        headings = {column_name(cell) for cell in re.split("[,;\t]", line[:1000])}
        if layout := next((x for x in PAIR_COLUMNS if headings.issuperset(x)), None):
            table = read_columns(location, layout, storage_options=storage_options)
            return list(zip(*map(table.labels, layout), strict=True))
    pairs = []
    for number, line in lines:
        cells = [quoted or bare for quoted, bare in _CELL.findall(line)]
        # Further numbers are the intrinsics and poses that benchmarks keep beside their pairs.
        if len(cells) < 2 or not _are_numbers(cells[2:]):
            raise InputError(
                f"{location}, line {number} does not hold two names. Give one pair on each line, "
                "with quotes around a name that has spaces, and begin a comment with #."
            )
        pairs.append((cells[0], cells[1]))
    return pairs[1:] if pairs and tuple(map(column_name, pairs[0])) in PAIR_COLUMNS else pairs
