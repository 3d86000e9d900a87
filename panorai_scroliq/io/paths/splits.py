"""Selecting samples by a list of labels or by a split file."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any
from unicodedata import normalize

from ...core.canonical import parse_json
from ...core.errors import InputError, UnmatchedError, some
from ...core.options import distinct_names, sequence
from ...core.pairing import case_hint, spelled_as
from .files import Location, StorageOptions, display_path, read_text, suffix_of
from .listing import File

Samples = Location | Iterable[str]
"""The path or URL of a split file, or the labels themselves."""

# Only these are cut off a name: a label may hold a dot, as in "12.5" or "room.depth".
_EXTENSION = re.compile(
    r"\.(png|jpe?g|tiff?|np[yz]|exr|pfm|dpt|webp|bmp|csv|txt|h5|hdf5|mat|json)$", re.IGNORECASE
)
_HEADING = (
    r'"?(rgb|image|depth|mask|gt|sample|label|id|name|file|path|house|scene|time|timestamp|frame)s?'
    r'(_?(path|name|id))?"?'
)
_HEADER = re.compile(rf"{_HEADING}(?P<more>[\s,;]+{_HEADING}([\s,;].*)?)?[\s,;]*", re.IGNORECASE)
_ID_KEY = re.compile(r"(.*[\W_])?(id|(file)?name|label|sample|scene|house|area|room|frame)", re.I)
_FOLDER_KEYS = "area", "house", "scene", "scan", "room"
_MAX_LINE = 10_000
_MAX_TITLE_LINES = 100


def select_samples(
    samples: Samples | None,
    labels: Collection[str],
    source: Location,
    *,
    names: Mapping[str, str] | None = None,
    column: int = 1,
    missing_ok: bool = False,
    storage_options: StorageOptions = None,
) -> list[str]:
    """Return the labels that a list or a split file asks for, in its order. There is at least one.

    Parameters
    ----------
    samples
        None for all, or labels, or a split file. Each of its lines has a label, a path, or the two
        paths "rgb depth". A path may start above the folder.
    labels
        The labels that there are.
    source
        Where they come from, for messages.
    names
        The label for each other name of a sample, such as its file's path below the folder.
    column
        Which of two paths counts where both name a sample.
    missing_ok
        Whether to pass over what ``source`` lacks, as for predictions.
    """
    if samples is None:
        return list(labels)
    known = {**(names or {}), **{label: label for label in labels}}
    if isinstance(samples, str | os.PathLike):
        known = {normalize("NFC", name): label for name, label in known.items()}  # macOS decomposes
        asked = _match_split(samples, known, column, storage_options)
    else:
        given = [str(x) if isinstance(x, Real) else x for x in sequence("samples", samples)]
        spelled = [known.get(x, x) if isinstance(x, str) else x for x in spelled_as(given, known)]
        asked = {name: known.get(name) for name in distinct_names("samples", spelled)}
    require_found(asked, labels, source, describe_samples(samples), missing_ok)
    return [label for label in asked.values() if label is not None]


def select_files(
    samples: Samples | None,
    files: Mapping[str, File],
    source: Location,
    *,
    column: int = 1,
    missing_ok: bool = False,
    storage_options: StorageOptions = None,
) -> dict[str, File]:
    """Return the files that `select_samples` chooses, by their labels or by their paths."""
    labels = select_samples(
        samples,
        files,
        source,
        names={file.name: label for label, file in files.items()},
        column=column,
        missing_ok=missing_ok,
        storage_options=storage_options,
    )
    return {label: files[label] for label in labels}


def describe_samples(samples: Samples) -> str:
    """Name a list of samples or a split file for a message."""
    is_file = isinstance(samples, str | os.PathLike)
    return f"the split {display_path(str(samples))}" if is_file else "samples"


def require_found(
    asked: Mapping[str, object],
    labels: Collection[str],
    source: Location,
    origin: str,
    missing_ok: bool,
) -> None:
    """Raise if an entry matched no sample or, with ``missing_ok``, if none matched."""
    absent = [entry for entry, found in asked.items() if not found]
    unasked = {label for label in labels if label not in asked} if absent else ()
    if hint := case_hint(absent, unasked):
        raise InputError(f"{display_path(source)} does not match {origin}. {hint}")
    if absent and (not missing_ok or len(absent) == len(asked)):
        raise UnmatchedError(
            f"{display_path(source)} lacks {len(absent)} of the {len(asked)} entries of {origin}: "
            f"{some(absent)}. Its labels are {some(labels)}. Give one label or path per entry "
            "(in a file, other lines start with #), or make the labels agree."
        )


def _read_split(
    location: Location, options: StorageOptions, known: Mapping[str, str]
) -> list[tuple[int, str]]:
    """Return a split file's numbered lines, without empty ones, comments, a title and a header.

    A line that is a ``known`` name is kept, whatever it looks like.
    """
    text, shown = read_text(location, options), display_path(location)
    if suffix_of(location) == ".json":
        return list(enumerate(_json_as_lines(text, shown), 1))
    if suffix_of(location) in (".yaml", ".yml"):
        text = _yaml_as_lines(text, shown)
    elif stated := re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE):  # for Excel
        text = text[stated.end() :].replace(stated[1], stated[1] if stated[1] in ",;" else "\t")
    lines: list[tuple[int, str]] = []
    for number, raw in enumerate(text.splitlines(), 1):
        line = normalize("NFC", raw.strip())
        if len(line) > _MAX_LINE:
            raise InputError(
                f"Line {number} of {shown} is longer than {_MAX_LINE:,} characters. "
                "Put one sample on each line."
            )
        is_blank = line.startswith("#") or not line.strip(' \t,;"')
        if _unquote(line) in known:
            lines.append((number, line))
        elif number <= _MAX_TITLE_LINES and _is_header(line, [text for _, text in lines], known):
            lines.clear()
        elif not is_blank:
            lines.append((number, line))
    if not lines:
        raise InputError(f"The split {shown} names no sample. Give one on each line.")
    return lines


def _is_header(line: str, above: Sequence[str], known: Mapping[str, str]) -> bool:
    """Recognise a header. It may have a title above it, which is no sample."""
    match = _HEADER.fullmatch(line)
    if not match or not above:
        return bool(match)
    # A title has words, or stands above several columns. A slash among words is a date's.
    is_title = (
        not _EXTENSION.search(_unquote(x))
        if " " in _unquote(x)
        else match["more"] and not _is_path(x)
        for x in above
    )
    return all(is_title) and not any(_labels_in(x, known, 1) for x in above)


def _json_as_lines(text: str, source: str) -> list[str]:
    """Turn a list of labels, of rows or of records into lines. It may be a mapping's only value."""
    entries = parse_json(text, source)
    if isinstance(entries, dict) and len(entries) == 1:
        (entries,) = entries.values()
    if not isinstance(entries, list) or not entries:
        found = f", but has the keys {some(entries)}" if isinstance(entries, dict) else ""
        raise InputError(f"The split {source} is no list of samples{found}. Save one such list.")
    lines = [normalize("NFC", "\t".join(_json_cells(entry))) for entry in entries]
    for number, line in enumerate(lines, 1):
        if not 0 < len(line) <= _MAX_LINE:
            raise InputError(
                f"Entry {number} of {source} names no sample. Give a label, a path, or a record "
                f"with paths or with keys such as name and scan_id, in {_MAX_LINE:,} characters."
            )
    return lines


def _json_cells(entry: Any) -> list[str]:
    """Return an entry's cells. A record gives its files or, without any, its IDs as one path."""
    if not isinstance(entry, dict):
        return [
            str(x) for x in (entry if isinstance(entry, list) else [entry]) if type(x) in (str, int)
        ]
    values = [
        x for own in entry.values() for x in (own.values() if isinstance(own, dict) else [own])
    ]
    files = [x for x in values if isinstance(x, str) and _EXTENSION.search(x)]
    keys = [key for key in entry if _ID_KEY.fullmatch(key) or _HEADER.fullmatch(key)]
    keys.sort(key=lambda key: [not key.lower().startswith(folder) for folder in _FOLDER_KEYS])
    return files or ["/".join(_json_cells([entry[key] for key in keys]))]


def _yaml_as_lines(text: str, source: str) -> str:
    """Turn a mapping from folders to the names of their files into a path on each line."""
    import yaml

    try:
        folders = yaml.load(text, yaml.BaseLoader).items()
        return "\n".join(
            folder + "/" + name for folder, names in folders for name in sequence("names", names)
        )
    except (yaml.YAMLError, AttributeError, TypeError, RecursionError):
        raise InputError(
            f"{source} does not map each folder to a list of names. Write it so, or give a "
            "text file with one sample on each line."
        ) from None


def _unquote(line: str) -> str:
    return line.strip("\t,; ").strip("\"'")


def split_entries(samples: Samples, options: StorageOptions) -> list[list[str]]:
    """Return the cells of each entry of a list or a split file, where no labels are known yet."""
    if not isinstance(samples, str | os.PathLike):
        return [[str(entry)] for entry in sequence("samples", samples)]
    return [_cells(line) for _, line in _read_split(samples, options, {})]


def _cells(line: str) -> list[str]:
    cells = [cell for part in re.split(r"[\t,;]", line) if (cell := part.strip().strip("\"'"))]
    # Names may hold spaces, so a space parts columns only after a file name.
    return list(_paths_in(cells[0])) if len(cells) == 1 else cells


def without_extension(path: str) -> str:
    """Spell a path of a split file as a file's name is: with slashes, and no known extension."""
    return _EXTENSION.sub("", path.replace("\\", "/"))


def _match_split(
    location: Location, known: Mapping[str, str], column: int, options: StorageOptions
) -> dict[str, str | None]:
    """Return each line of a split file with its label, or with None if there is no such sample."""
    asked: dict[str, str | None] = {}
    first_seen: dict[str, int] = {}
    one, two = ("Entry", "Entries") if suffix_of(location) == ".json" else ("Line", "Lines")
    for number, line in _read_split(location, options, known):
        found = _labels_in(line, known, column)
        if len(found) > 1:
            raise InputError(
                f"{one} {number} of {display_path(location)} names several samples: {some(found)}. "
                'Give one on each line, or the two columns "rgb depth".'
            )
        label = asked[line] = found[0] if found else None
        if (first := first_seen.setdefault(label or line, number)) != number:
            raise InputError(
                f"{two} {first} and {number} of {display_path(location)} both name "
                f"{label or line!r}. Give each sample once."
            )
    return asked


def _labels_in(line: str, known: Mapping[str, str], column: int) -> list[str]:
    """Find the samples that one line names."""
    if label := known.get(line) or known.get(_unquote(line)):
        return [label]
    cells = _cells(line)
    # Among several columns, a bare word or number could be taken for another sample's label.
    paths = cells if len(set(cells)) == 1 else [cell for cell in cells if _is_path(cell)]
    found = [_label_of(path, known) for path in paths]
    if len(found) == 2 and found[column]:
        found = [found[column]]
    if not any(found) and sum(map(_is_path, cells)) < 2:  # a name may hold a comma too
        found = [_label_of(line.strip("\"'"), known)]
    return list(dict.fromkeys(label for label in found if label))


def _paths_in(cell: str) -> Iterator[str]:
    words: list[str] = []
    for word in cell.split(" "):
        words.append(word)
        if _EXTENSION.search(word.strip("\"'")):
            yield " ".join(words).strip().strip("\"'")
            words = []
    if words:
        yield " ".join(words).strip()


def _is_path(cell: str) -> bool:
    return "/" in cell or "\\" in cell or bool(_EXTENSION.search(cell))


def _label_of(path: str, known: Mapping[str, str]) -> str | None:
    """Match the longest end of a path, since a split may start from any folder above."""
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]
    for start in range(len(parts)):
        end = "/".join(parts[start:])
        if label := known.get(end) or known.get(_EXTENSION.sub("", end)):
            return label
    return known.get("_".join(parts))  # as a pattern joins its groups
