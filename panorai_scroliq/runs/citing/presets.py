"""The scripts of published papers, as presets: the entries of an evaluator's ``papers.toml``.

An entry starts from the one that ``like`` names, or else from the entry ``usual``, and adds to its
``options`` and ``script``. Names are unique among all evaluators, since signatures begin with them.
A paper with scripts for several has ``NAME-EVALUATOR`` in each, and ``--paper NAME`` finds it.
Protocols hold the options, the script and the metrics, so an edit leaves stored ones as they were.
"""

import difflib
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError, some
from ...core.options import Options, text

if TYPE_CHECKING:
    from ..evaluator import Evaluator


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A published script that some options reproduce."""

    evaluator: "Evaluator"
    name: str
    title: str
    """What a sentence calls the paper."""
    repository: str
    commit: str
    file: str
    options: Mapping[str, Any]
    """Those of the evaluator's function, and ``how``."""
    script: Mapping[str, Any]
    """The rules of the evaluator's option ``script``, which also holds the name as ``paper``."""
    columns: Mapping[str, str]
    """The script's own name for each of our metrics."""
    caution: str = ""
    """Shown wherever the figures are: a column is not what its name says, or a rule flatters."""
    note: str = ""
    """Shown with the steps."""
    in_all: bool = True
    """Whether ``--paper all`` takes it. One that suits only its own dataset must be named."""
    units: str = ""
    """The units of its lengths, if it has any."""
    weighted: str = ""
    """The figures on which ``weighting`` bears, if not all."""
    averaging: Mapping[str, str] = field(default_factory=dict)
    """The last step in words, for each value of ``how``."""
    extended: Sequence[str] = ()
    """The options whose values are among its columns, so that a user's are added to them."""
    leading: Sequence[str] = ()
    """The first columns of a table of several presets, which their row by solid angle has too."""
    method: str = ""
    """What stands under that table."""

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
    def how(self) -> str:
        """Its averaging."""
        return str(self.options.get("how", self.evaluator.how))

    def checked_options(self) -> Options:
        """Return its options as the evaluator holds them."""
        given = {name: value for name, value in self.keywords.items() if name != "how"}
        return self.evaluator.options.from_dict(given)

    def steps(self) -> Iterator[str]:
        """Say what is done, in order."""
        for step in self.checked_options().steps(f" {self.units}".rstrip()):
            yield f"{step[0].upper()}{step[1:]}."
        if self.how in self.averaging:
            yield self.averaging[self.how]


@cache
def read_presets(evaluator: "Evaluator", package: str) -> Mapping[str, Preset]:
    """Return the presets in a package's ``papers.toml``, by name."""
    entries = tomllib.loads((files(package) / "papers.toml").read_text("utf-8"))
    usual = {"evaluator": evaluator, "options": {}, "script": {}} | entries.pop("usual", {})
    found: dict[str, Preset] = {}
    for name, entry in entries.items():
        base = vars(found[entry.pop("like")]) if "like" in entry else usual
        merged = {key: base[key] | entry.get(key, {}) for key in ("options", "script")}
        found[name] = Preset(**base | entry | merged | {"name": name})
    return found


def presets_named(name: str, among: Collection["Evaluator"]) -> list[Preset]:
    """Find what a name in any letter case may mean, or suggest the nearest names."""
    wanted = text("The name of a preset", name).strip().lower()
    known = {own: preset for one in among for own, preset in one.presets().items()}
    found = [p for own, p in known.items() if own in (wanted, f"{wanted}-{p.evaluator.name}")]
    if not found:
        nearest = difflib.get_close_matches(wanted, known, n=3, cutoff=0)
        kind = "" if len(among) > 1 else f"{next(iter(among)).name} "
        raise InputError(
            f"There is no {kind}preset {name!r:.80}. The nearest are {some(nearest)}; the command "
            "`panorai-scroliq papers` lists all."
        )
    return found


def preset_named(name: str, among: Collection["Evaluator"]) -> Preset:
    """Find the one preset that a name means."""
    found = presets_named(name, among)
    if found[1:]:
        names = " or ".join(repr(preset.name) for preset in found)
        raise InputError(f"{found[0].title} has several scripts. Give {names}.")
    return found[0]
