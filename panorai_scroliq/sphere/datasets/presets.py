"""The public datasets' trees, encodings and splits, from ``datasets.toml``."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from ...core.errors import InputError
from ...core.options import choice, text


@dataclass(frozen=True)
class DatasetKind:
    """Where a dataset keeps the reference of one evaluator, and how."""

    path: str
    example: str
    reading: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    class_starts: Sequence[int] = ()
    root_suffix: str = ""
    void_if_black: bool = False
    errata: Sequence[str] = ()
    refusal: str = ""
    geometry: str = ""
    first_reading: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class PublicDataset:
    """One dataset. ``datasets.toml`` explains the fields."""

    name: str
    source: str
    label: str
    groups: Sequence[str]
    names: Sequence[str]
    kinds: Mapping[str, DatasetKind]
    note: str
    splits: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    unique: Mapping[str, str] = field(default_factory=dict)
    lists: str = ""
    skip: Sequence[str] = ()
    rolls: str = ""

    def kind(self, name: str) -> DatasetKind:
        """Return where, and how, the dataset keeps an evaluator's reference."""
        if name not in self.kinds:
            raise InputError(
                f"The dataset {self.name} has no {name} reference, only {', '.join(self.kinds)}. "
                "Read other files with a pattern."
            )
        return self.kinds[name]

    def scorable(self, name: str) -> DatasetKind:
        """Return a `kind`, and refuse one whose files give a wrong figure as they are."""
        if refusal := self.kind(name).refusal:
            raise InputError(f"The {name}s of {self.name} {refusal}")
        return self.kind(name)

    def split_named(self, name: str) -> str:
        """Find an official split in any letter case."""
        if not self.splits:
            raise InputError(
                f"The dataset {self.name} is split by lists alone. Leave the split out. "
                f"{self.lists} It goes in samples (--samples)."
            )
        wanted = text("split", name).lower().replace("validation", "val")
        return choice(f"The split of {self.name}", wanted, list(self.splits))


@cache
def datasets() -> Mapping[str, PublicDataset]:
    """Return every dataset by name."""
    entries = tomllib.loads((files(__package__) / "datasets.toml").read_text("utf-8"))
    found: dict[str, PublicDataset] = {}
    for name, entry in entries.items():
        base = vars(found[entry.pop("like")]) if "like" in entry else {}
        kinds = {kind: DatasetKind(**fields) for kind, fields in entry["kinds"].items()}
        found[name] = PublicDataset(**base | entry | {"name": name, "kinds": kinds})
    return found


def dataset_named(name: str) -> PublicDataset:
    """Find a dataset in any letter case."""
    return datasets()[choice("dataset", text("dataset", name).strip().lower(), list(datasets()))]
