"""How the panorama files of one side are read. Commands import this, so it stays light."""

import dataclasses
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

from ....core.canonical import FrozenMapping
from ....core.errors import InputError, InputTypeError
from ....core.options import (
    HIDDEN,
    choice,
    compile_pattern,
    digits,
    integer,
    number,
    sequence,
    text,
)
from ....io.paths.files import read_json
from ....io.paths.readings import OTHER_FILES, ReadingWithPaths
from ...datasets.presets import dataset_named
from ...geometry.grid import validate_lat_range

LABEL_LIMIT = 2**31 - 1
REDUCE_ZERO = "reduce_zero"
POINTS = "points"


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How a dataset stores its values."""

    stored: Literal["uint8", "uint16", "float"]
    scale: float | None
    """None if it leaves the scale and the units to be declared."""
    invalid: float | None
    """The stored value that means "no data"."""
    invalid_from: float | None = None
    """Stored values from this one up are invalid too."""


ENCODINGS = {
    "stanford2d3d": Encoding("uint16", 1 / 512, invalid=65535),
    "matterport3d": Encoding("uint16", 1 / 4000, invalid=0),
    "structured3d": Encoding("uint16", 1 / 1000, invalid=0),
    "3d60": Encoding("float", 1.0, invalid=0, invalid_from=1e6),
    POINTS: Encoding("float", None, invalid=None),
}

_STEPS = {
    "dataset": "use the reference of {} as it is distributed",
    "encoding": "decode the reference in the {} format",
    "invalid": "treat a stored reference of {} as missing",
    "scale": "multiply the stored reference by {}",
    "axes": "read the reference's channels as the axes {}",
    "lat_range": "place the panoramas between the latitudes {}",
    "threshold": "take a stored reference above {} as inside",
    "colors": "map the reference's colours to classes by a fixed table",
    "mask": "apply the reference's validity masks",
}
_OF_A_DATASET = ("encoding", "scale", "colors")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PanoramaReading(ReadingWithPaths):
    """What is declared about the picture files of one side."""

    always_written = (
        *("encoding", "scale", "invalid", "units", "pattern"),
        *("lat_range", "threshold", "colors", "key"),
    )

    path_fields = ("mask", "confidence")
    encodings: ClassVar[Mapping[str, Encoding]] = ENCODINGS
    encoded_units: ClassVar[str | None] = "m"

    encoding: str | None = None
    """How range is stored: stanford2d3d, matterport3d, structured3d, 3d60, or points (x, y, z)."""
    scale: float | None = None
    """The factor from stored numbers to values, such as 0.001 from millimetres to metres."""
    invalid: Sequence[float] | None = None
    """The stored values that mean "no data", which may be nan and inf; or none."""
    units: str | None = None
    """The units after scaling, such as m; for a prediction also relative or disparity."""
    pattern: str | None = None
    """A regular expression that selects files by their path. Its groups make the label."""
    lat_range: tuple[float, float] | None = None
    """The north and south edges of a band in degrees, if not 90 and -90."""
    threshold: float | None = None
    """For masks with more than two values: stored values above this are inside."""
    colors: Any = None
    """For labels stored as colours: a JSON file such as {"#804080": 0, "70,70,70": 1}."""
    key: str | None = None
    """The array of an npz, HDF5 or MATLAB file, or the layer or channel of an EXR file."""
    mask: str | None = None
    """Which pixels are valid: another key of the same files, or files that pair by label."""
    confidence: str | None = None
    """A prediction's confidence: another key of the same files, or files that pair by label."""
    labels: Any = None
    """Renumber classes: reduce_zero (0 is void, the rest less 1) or a JSON file like {"7": 0}."""
    dataset: str | None = None
    """The public dataset whose tree and encoding the files have. `datasets` lists them."""
    rules: int = dataclasses.field(default=2, metadata=HIDDEN)
    """The rules of the protocol that the files are read for. They are its own, and not written."""

    def __post_init__(self) -> None:
        self._check(
            "encoding", lambda name, x: choice(name, text(name, x).lower(), [*self.encodings])
        )
        self._check("scale", number, 0, above=True)
        self._check("invalid", _invalid)
        self._check("units", text)
        self._check("pattern", lambda _, given: compile_pattern(given).pattern)
        self._check("lat_range", lambda _, given: validate_lat_range(given))
        self._check("threshold", number)
        self._check("colors", _colors)
        self._check("key", text)
        self._check("mask", _key_or_path)
        self._check("confidence", _key_or_path)
        self._check("labels", _labels)
        self._check("dataset", lambda _, given: dataset_named(given).name)
        if self.encoding not in (None, POINTS):
            if self.scale is not None or self.units not in (None, "m"):
                raise InputError(
                    f"The encoding {self.encoding} fixes the scale, and gives metres ('m'). "
                    "Give either the encoding, or scale, invalid and units."
                )
            self._set(units=self.encoded_units)

    def to_dict(self) -> dict[str, Any]:
        """Write the fields as finite JSON, in the form that ``read_panoramas`` takes."""
        fields = super().to_dict()
        fields.pop("rules", None)
        if self.invalid is not None:
            fields["invalid"] = [x if math.isfinite(x) else str(x) for x in self.invalid]
        return fields

    def with_dataset_defaults(self, kind: str) -> Self:
        """Fill in the fields that a named dataset fixes, and refuse other values for them."""
        if self.dataset is None:
            return self
        public = dataset_named(self.dataset)
        if self.rules > 1:
            own = public.scorable(kind).reading
        else:
            own = public.kind(kind).first_reading or public.kind(kind).reading
        fixed = ["pattern", "encoding", "scale", "colors", "key", *own.keys() - {"invalid"}]
        if given := [n for n in fixed if getattr(self, n) not in (None, own.get(n))]:
            raise InputError(f"The dataset {self.dataset} fixes {given[0]}. Leave it out.")
        invalid = [*own.get("invalid", ()), *(self.invalid or ())]
        return dataclasses.replace(self, **{**own, "invalid": invalid or self.invalid})

    def pinned(self) -> dict[str, Any]:
        """Return every field, since a picture tells none of them itself, and no path."""
        return self.to_dict() | dict.fromkeys(self.paths, OTHER_FILES)

    def steps(self) -> Iterator[str]:
        """Say what changes the reference's values. What only finds its files is left out."""
        own = self.to_dict()
        for name, words in _STEPS.items():
            if own.get(name) not in (None, []) and not (self.dataset and name in _OF_A_DATASET):
                yield words.format(digits(own[name], " and " if name == "lat_range" else " or "))
        if self.labels == REDUCE_ZERO:
            yield "take its label 0 as void and lower the others by 1"
        elif self.labels:
            yield "map its labels to classes by a fixed table"

    @property
    def factor(self) -> float | None:
        """The scale, whether it was given or comes from the encoding."""
        return self.scale or (self.encodings[self.encoding].scale if self.encoding else None)

    @property
    def invalid_values(self) -> tuple[float, ...]:
        """The encoding's invalid value, and those given besides."""
        own = self.encodings[self.encoding].invalid if self.encoding else None
        return (*(() if own is None else (own,)), *(self.invalid or ()))


def _key_or_path(name: str, given: Any) -> str:
    return text(name, os.fspath(given) if isinstance(given, os.PathLike) else given)


def _invalid(name: str, given: Any) -> tuple[float, ...]:
    """Validate the stored values that mean no data, and sort them with NaN and inf last."""
    if hasattr(given, "tolist"):
        given = given.tolist()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    finite, others = set(), set()
    for value in sequence(name, given) if several else [given]:
        if (word := str(value).lower()) in ("nan", "inf", "-inf"):
            others.add(word)
        else:
            finite.add(number("A value in invalid", value))
    return (*sorted(finite), *map(float, sorted(others)))


def _labels(name: str, given: Any) -> str | FrozenMapping:
    """Bring a renumbering, or the file that holds one, to the form ``{"stored": label}``."""
    if isinstance(given, str) and given.lower().replace("-", "_") == REDUCE_ZERO:
        return REDUCE_ZERO
    if isinstance(given, str | os.PathLike):
        name, given = str(given), read_json(given)
    table = {}
    for stored, label in (
        given.items() if isinstance(given, Mapping) else enumerate(sequence(name, given))
    ):
        if not re.fullmatch(r"\s*-?[0-9]{1,9}\s*", str(stored)):
            raise InputError(f"{name} has the key {stored!r:.40}. Map stored numbers to classes.")
        what = f"The class of {stored} in {name}"
        table[int(stored)] = (
            None if label is None else integer(what, label, -LABEL_LIMIT, LABEL_LIMIT)
        )
    if not table:
        raise InputError(f"{name} is empty. Give each stored label its class, or null for void.")
    return FrozenMapping((str(stored), table[stored]) for stored in sorted(table))


def _colors(name: str, given: Any) -> FrozenMapping:
    """Bring a colour table, or the file that holds one, to the form ``{"#rrggbb": label}``."""
    if isinstance(given, str | os.PathLike):
        name, given = str(given), read_json(given)
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [(color, label) for label, color in enumerate(sequence(name, given))]
    table: dict[str, int] = {}
    for color, label in pairs:
        checked = integer(f"The label of {color!r:.40} in {name}", label, -LABEL_LIMIT, LABEL_LIMIT)
        if table.setdefault(code := _color_code(color, name), checked) != checked:
            raise InputError(f"{name} gives the colour {code} two labels. Keep one.")
    if not table:
        raise InputError(f"{name} is empty. Give each colour with its label.")
    return FrozenMapping(sorted(table.items()))


def _color_code(color: Any, name: str) -> str:
    if isinstance(color, str):
        if re.fullmatch(r"#[0-9a-fA-F]{6}", color):
            return color.lower()
        if not (found := re.fullmatch(r"\W*(\d{1,3})\W+(\d{1,3})\W+(\d{1,3})\W*", color)):
            raise InputTypeError(f"{color!r:.40} in {name} is no colour. Use '#rrggbb' or 'r,g,b'.")
        color = [int(level) for level in found.groups()]
    what = f"A colour in {name}"
    return "#" + bytes(integer(what, level, 0, 255) for level in sequence(what, color, 3)).hex()
