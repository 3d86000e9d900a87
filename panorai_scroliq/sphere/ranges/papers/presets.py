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
from .script import Script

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
    repository: str
    commit: str
    file: str
    options: Mapping[str, Any]
    script: Mapping[str, Any]
    columns: Mapping[str, str]
    caution: str = ""
    note: str = ""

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
        """Say what is done with the prediction p and the reference r, in order."""
        options, script = self.options, Script.from_dict(self.keywords["script"])
        middle = "the mean" if script.midpoint_median else "the lower"
        median = f"Multiply p by median(r) / median(p), taking {middle} of two middle values."
        yield f"Keep the pixels with {self.mask}."
        if script.floor:
            yield f"Raise p and r to at least {script.floor:g}."
        if script.far_reference:
            yield f"Where p > {script.far_reference:g}, set r to {script.far_reference:g}."
        if script.reference_peak:
            yield f"Multiply r by {script.reference_peak:g} / max(r)."
        if options.get("align") == "affine":
            yield "Fit a scale and a shift of p to r, by least squares."
        if script.median_after_fit:
            yield "Fit a scale and a shift of the disparity, or of 1/p, to 1/r, by least squares."
            yield f"Invert the fit, to at most {script.median_after_fit:g}, and to 0 if it is ≤ 0."
        if script.median_after_fit or options.get("align") == "median":
            yield median
        if script.ceiling:
            yield f"Lower p to at most {script.ceiling:g}."
        if script.reference_floor:
            yield f"Raise r to at least {script.reference_floor:g}."
        for option, side in (("clip", "p"), ("clip_reference", "r")):
            if option in options:
                yield f"Clamp {side} to {options[option]}."
        if script.by_maxima:
            yield "Take the deltas."
        if script.fill:
            yield f"Count each pixel that was not kept, with p = r = {script.fill:g}."
        if script.by_maxima:
            yield "For the relative and log errors, divide p and r each by its own maximum."
        if script.zero_prediction:
            yield f"Where p = 0, set p to {script.zero_prediction:g}."
        if script.root_offset:
            yield f"Add {script.root_offset:g} to the mean squared error."
        if options["weighting"] != "pixel":
            yield "Weigh each pixel by the cosine of its latitude."
        yield {
            "mean": "Take the mean of the images' figures.",
            "pooled": "Weigh each image's means by its kept pixels, and take roots last.",
        }[options["how"]]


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
