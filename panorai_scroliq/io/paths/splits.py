"""Selecting samples by a list of labels or by a split file."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any
from unicodedata import normalize

from ...core.errors import InputError, some
from ...core.options import distinct_names, sequence
from ...core.pairing import case_hint
from .files import Location, StorageOptions, read_text

Samples = Location | Iterable[str]
"""The path or URL of a split file, or the labels themselves."""

# Only these are cut off a name: a label may hold a dot, as in "12.5" or "room.depth".
_EXTENSION = re.compile(
    r"\.(png|jpe?g|tiff?|np[yz]|exr|pfm|dpt|webp|bmp|csv|txt|h5|hdf5|mat|json)$", re.IGNORECASE
)
_TITLE = (
    r'"?(rgb|image|depth|mask|gt|sample|label|id|name|file|path|house|scene|time|timestamp|frame)s?'
    r'(_?(path|name|id))?"?'
)
_HEADER = re.compile(rf"{_TITLE}([\s,;]+{_TITLE}([\s,;].*)?)?[\s,;]*", re.IGNORECASE)
_MAX_LINE = 10_000


def select_samples(
    samples: Samples,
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
        Labels, which must be exact, or a split file. Each of its lines has a label, a path, or
        the two paths "rgb depth". A path may start above the folder.
    labels
        The labels that there are.
    source
        Where they come from, for messages.
    names
        The label of each file, by its path below the folder without the extension.
    column
        Which of two paths counts where both name a sample.
    missing_ok
        Whether to pass over what ``source`` lacks, as for predictions.
    """
    if isinstance(samples, str | os.PathLike):
        spellings = [*(names or {}).items(), *zip(labels, labels, strict=True)]
        known = {normalize("NFC", name): label for name, label in spellings}  # macOS decomposes
        origin = f"the split {samples}"
        asked = _read_split(samples, known, column, storage_options)
    else:
        given = [str(x) if isinstance(x, Integral) else x for x in sequence("samples", samples)]
        there = set(labels)
        origin = "samples"
        asked = {x: x if x in there else None for x in distinct_names("samples", given)}
    require_found(asked, labels, source, origin, missing_ok)
    return [label for label in asked.values() if label is not None]


def require_found(
    asked: Mapping[str, Any],
    labels: Collection[str],
    source: Location,
    origin: str,
    missing_ok: bool,
) -> None:
    """Refuse entries that lead to nothing. With ``missing_ok``, some may."""
    absent = [entry for entry, found in asked.items() if not found]
    unasked = {label for label in labels if label not in asked} if absent else ()
    if hint := case_hint(absent, unasked):
        raise InputError(f"{source} does not match {origin}. {hint}")
    if absent and (not missing_ok or len(absent) == len(asked)):
        raise InputError(
            f"{source} lacks {len(absent)} of the {len(asked)} entries of {origin}: "
            f"{some(absent)}. Its labels are {some(labels)}. Give one label or path per entry "
            "(in a file, other lines start with #), or make the labels agree."
        )


def split_lines(location: Location, options: StorageOptions) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines of a split file. YAML maps folders to the names of their files."""
    text = read_text(location, options)
    if str(location).lower().endswith((".yaml", ".yml")):
        import yaml

        try:
            folders = yaml.load(text, yaml.BaseLoader).items()
            text = "\n".join(
                folder + "/" + name
                for folder, names in folders
                for name in sequence("names", names)
            )
        except (yaml.YAMLError, AttributeError, TypeError, RecursionError):
            raise InputError(
                f"{location} does not map each folder to a list of names. Write it so, or give a "
                "text file with one sample on each line."
            ) from None
    for number, raw in enumerate(text.splitlines(), 1):
        if len(line := normalize("NFC", raw.strip())) > _MAX_LINE:
            raise InputError(
                f"Line {number} of {location} is longer than {_MAX_LINE:,} characters. "
                "Put one sample on each line."
            )
        yield number, line


def _is_blank(line: str) -> bool:
    return line.startswith("#") or not re.sub(r'[\s,;"]', "", line)


def split_entries(samples: Samples, options: StorageOptions) -> list[list[str]]:
    """Return the cells of each entry of a list or a split file, where no labels are known yet."""
    if not isinstance(samples, str | os.PathLike):
        return [[str(entry)] for entry in sequence("samples", samples)]
    lines = [line for _, line in split_lines(samples, options) if not _is_blank(line)]
    if not (lines := lines[bool(lines and _HEADER.fullmatch(lines[0])) :]):
        raise InputError(f"The split {samples} names no sample. Give one on each line.")
    return list(map(_cells, lines))


def _cells(line: str) -> list[str]:
    cells = [cell for part in re.split(r"[\t,;]", line) if (cell := part.strip().strip("\"'"))]
    # Names may hold spaces, so a space parts columns only after a file name.
    return list(_paths_in(cells[0])) if len(cells) == 1 else cells


def without_extension(path: str) -> str:
    """Spell a path of a split file as a file's name is: with slashes, and no known extension."""
    return _EXTENSION.sub("", path.replace("\\", "/"))


def _read_split(
    location: Location, known: Mapping[str, str], column: int, storage_options: StorageOptions
) -> dict[str, str | None]:
    """Return each line of a split file with its label, or with None if there is no such sample."""
    asked: dict[str, str | None] = {}
    first_seen: dict[str, int] = {}
    for number, line in split_lines(location, storage_options):
        if line not in known and _is_blank(line):
            continue
        found = _labels_in(line, known, column)
        if len(found) > 1:
            raise InputError(
                f"Line {number} of {location} names several samples: {some(found)}. "
                'Give one on each line, or the two columns "rgb depth".'
            )
        if not found and not asked and _HEADER.fullmatch(line):
            continue
        label = found[0] if found else None
        if (first := first_seen.setdefault(label or line, number)) != number:
            raise InputError(
                f"Lines {first} and {number} of {location} both name {label or line!r}. "
                "Give each sample once."
            )
        asked[line] = label
    if not asked:
        raise InputError(f"The split {location} names no sample. Give one on each line.")
    return asked


def _labels_in(line: str, known: Mapping[str, str], column: int) -> list[str]:
    """Find the samples that one line names."""
    if line in known:
        return [known[line]]
    if (bare := line.strip("\t,; ").strip("\"'")) in known:
        return [known[bare]]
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
    return None
