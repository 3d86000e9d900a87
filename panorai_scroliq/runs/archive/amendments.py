"""What was said of runs after they were kept: another name, model or title, or a withdrawal.

No run is touched. Each amendment is a new numbered group, which only one writer can create.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Self

from ...io.store.folder import DamageError, Folder
from ...io.store.manifest import create_group, read_group
from ..run import Run
from .layout import AMENDMENTS, entries_of

Amendment = dict[str, dict[str, Any]]
"""By a run's folder, any of ``run``, ``algorithm_id``, ``title`` and ``withdrawn``."""


@dataclass(frozen=True)
class Amendments:
    """All those of an archive, the later over the earlier."""

    archive: Folder
    count: int
    runs: Amendment

    @classmethod
    def of(cls, archive: Folder) -> Self:
        """Read them in ever larger batches, since a server may list nothing."""
        found: list[Any] = []
        while all(found):
            numbers = range(len(found) + 1, 2 * len(found) + 2)
            found += archive.map(read_group, (archive / f"{AMENDMENTS}/{n}" for n in numbers))
        found, runs = list(takewhile(bool, found)), Amendment()
        for folder, own in (item for one in found for item in one["runs"].items()):
            runs[folder] = runs.get(folder, {}) | own
        taken = set(entries_of(archive) or ()) if runs else ()
        for folder, own in runs.items():
            if own.get("run") in taken:  # by a writer that began before the renaming
                own["run"] = folder
        return cls(archive, len(found), runs)

    def attrs(self, folder: str) -> Mapping[str, Any]:
        """Return what stands over the attrs of a run. Its name always does."""
        return {"run": folder} | self.runs.get(folder, {})

    def folder(self, name: str) -> str:
        """Return the folder of the run that has a name, or would have it."""
        return next((folder for folder, own in self.runs.items() if own.get("run") == name), name)

    def applied(self, run: Run) -> Run:
        """Take a run as its folder holds it, and return it as it is now called."""
        own = self.attrs(run.name)
        data = run.data.assign_attrs(title=own["title"]) if "title" in own else run.data
        model = own.get("algorithm_id", run.algorithm_id)
        return replace(run, data=data, name=own["run"], algorithm_id=model)

    def verify(self) -> None:
        """Refuse a gap, after which none would be read."""
        group = self.archive / AMENDMENTS
        last = max((int(name) for name in group.names() if name.isdecimal()), default=0)
        if (lacking := self.of(self.archive).count + 1) < last:
            raise DamageError(f"{group / str(lacking)} is missing. Restore it from a copy.")


def amend(archive: Folder, decide: Callable[[Amendments], Amendment]) -> Amendment:
    """Add an amendment. If another writer adds one first, it is decided again."""
    while True:
        runs = decide(known := Amendments.of(archive))
        create_group(archive / AMENDMENTS, {})
        if create_group(archive / f"{AMENDMENTS}/{known.count + 1}", {"runs": runs}):
            return runs
