"""The depth scripts of published papers, from ``papers.toml``."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from ....core.errors import InputError, some
from ....core.options import text
from ..declaration import RangeOptions

COLUMNS = (
    "abs_rel",
    "sq_rel",
    "mae",
    "rmse",
    "rmse_log",
    "rmse_log10",
    *(f"delta{k}" for k in "123"),
)
"""What several scripts report. Other figures get a column where there is room, and else a note."""


@dataclass(frozen=True)
class Paper:
    """One preset. ``papers.toml`` explains the fields."""

    name: str
    title: str
    repository: str
    commit: str
    file: str
    options: Mapping[str, Any]
    script: Mapping[str, Any]
    columns: Mapping[str, str]
    caution: str = ""
    note: str = ""
    units: str = "m"

    @property
    def source(self) -> str:
        """Where the script is."""
        return f"https://github.com/{self.repository}/blob/{self.commit}/{self.file}"

    @property
    def notes(self) -> list[str]:
        """The caution and the note, where there are any."""
        return [note for note in (self.caution, self.note) if note]

    @property
    def keywords(self) -> dict[str, Any]:
        """What `freeze_protocol` takes."""
        script = {"paper": self.name, **self.script}
        return {**self.options, "script": script, "metrics": list(self.columns)}

    @property
    def mask(self) -> str:
        """Which references r count."""
        low, high = self.options.get("min_range", 0), self.options.get("max_range")
        below = "<" if self.script.get("open_caps") == "both" else "≤"
        mask = f"r > {low:g}" if high is None else f"{low:g} < r {below} {high:g}"
        latitude = self.options.get("max_abs_lat")
        return mask if latitude is None else f"{mask}, |latitude| ≤ {latitude}°"

    def steps(self) -> Iterator[str]:
        """Say what is done, in order."""
        options = self.keywords
        how = options.pop("how")
        for step in RangeOptions.from_dict(options).steps(f" {self.units}"):
            yield f"{step[0].upper()}{step[1:]}."
        yield {
            "mean": "Take the mean of the images' figures.",
            "pooled": "Weigh each image's means by its kept pixels, and take roots last.",
        }[how]


@cache
def papers() -> Mapping[str, Paper]:
    """Return every preset by name."""
    entries = tomllib.loads((files(__package__) / "papers.toml").read_text("utf-8"))
    usual: dict[str, Any] = {"options": {"weighting": "pixel", "how": "mean"}, "script": {}}
    found: dict[str, Paper] = {}
    for name, entry in entries.items():
        base = vars(found[entry.pop("like")]) if "like" in entry else usual
        merged = {key: base[key] | entry.get(key, {}) for key in usual}
        found[name] = Paper(**base | entry | merged | {"name": name})
    return found


published = papers  # for the declaration, to which "papers" is this package


def paper_named(name: str) -> Paper:
    """Find a preset in any letter case, or suggest the nearest names."""
    wanted = text("The name of a preset", name).strip().lower()
    if wanted in papers():
        return papers()[wanted]
    nearest = difflib.get_close_matches(wanted, papers(), n=3, cutoff=0)
    raise InputError(
        f"There is no preset {name!r:.80}. The nearest are {some(nearest)}; the command "
        "`panorai-scroliq papers` lists all."
    )


def paper_of(options: RangeOptions) -> Paper | None:
    """Return the preset whose script some options follow, if there is one."""
    return papers().get(options.script.paper) if options.script else None
