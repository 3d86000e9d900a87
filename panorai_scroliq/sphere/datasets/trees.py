"""The samples in a public dataset's folders, and the names by which lists refer to them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ...core.errors import InputError, some
from ...core.options import repeated
from ...io.paths.files import Location, StorageOptions, display_path
from ...io.paths.listing import File, list_files
from ...io.paths.splits import (
    Samples,
    describe_samples,
    require_found,
    split_entries,
    without_extension,
)
from .presets import DatasetKind, PublicDataset, datasets


@dataclass(frozen=True)
class Tree:
    """A dataset's files of one kind, by label. Their groups are the fields of their paths."""

    dataset: PublicDataset
    kind: DatasetKind
    root: Location
    files: Mapping[str, File]
    filtered: Collection[str] = ()
    """The labels that the dataset's filters leave out of every selection."""

    @classmethod
    def at(
        cls,
        dataset: PublicDataset,
        kind: str,
        root: Location,
        suffixes: Collection[str],
        options: StorageOptions,
    ) -> Self:
        """List the files below a folder, and refuse one that is not laid out as the dataset is."""
        layout = dataset.kind(kind)
        root = str(root).rstrip("/").removesuffix(layout.root_suffix) or root
        found = list_files(
            root, suffixes, with_extension=True, skip=dataset.skip, storage_options=options
        )
        files: dict[str, File] = {}
        for file, fields in _match_layout(layout, found):
            label = dataset.label.format(**fields)
            if label in files:
                raise InputError(
                    f"{files[label]} and {file} are both the sample {label!r} "
                    f"of {dataset.name}. Name the folder of one copy or part."
                )
            files[label] = replace(file, groups=fields)
        if not files:
            others = [
                n
                for n, d in datasets().items()
                if kind in d.kinds and _match_layout(d.kinds[kind], found)
            ]
            raise InputError(
                f"{display_path(root)} is no tree of {dataset.name}: expected a path such as "
                f"{layout.example}, and found {_most_similar(found, layout.example)}. "
                + (f"It fits the dataset {some(others)}." if others else "Name its top folder.")
            )
        return cls(dataset, layout, root, dict(sorted(files.items())))

    @classmethod
    def of_labels(cls, dataset: PublicDataset, kind: str, labels: Sequence[str]) -> Self:
        """Make a tree without files, which can still tell the sample that a name stands for."""
        fields, files = re.findall(r"{(\w+)}", dataset.label), {}
        for label in labels:
            hits = (hit.groupdict() for name in dataset.names if (hit := re.search(name, label)))
            split = dict(zip(fields, label.partition("_")[::2], strict=True))
            groups = next((hit for hit in hits if all(map(hit.get, fields))), split)
            files[label] = File(label, label, groups, "")
        return cls(dataset, dataset.kind(kind), "", files)

    @cached_property
    def _index(self) -> Mapping[tuple[str, str], set[str]]:
        """The labels of the samples that have each (field, value)."""
        index = defaultdict(set)
        for label, file in self.files.items():
            for item in file.groups.items():
                index[item].add(label)
        return dict(index)

    def _find_sample(self, name: str) -> tuple[str, File] | None:
        """Find the one sample that a label or a path, without its extension, stands for."""
        for label in name, posixpath.basename(name):
            if label in self.files:
                return label, self.files[label]
        rolls = self.dataset.rolls
        for found in filter(None, (re.search(pattern, name) for pattern in self.dataset.names)):
            fields = {key: value for key, value in found.groupdict().items() if value}
            for wanted in [fields, fields | {rolls: "0"}] if rolls in fields else [fields]:
                labels = set.intersection(*(self._index.get(f, set()) for f in wanted.items()))
                if len(labels) > 1:
                    raise InputError(
                        f"{name!r} is ambiguous in {self.dataset.name}: it may be "
                        f"{some(sorted(labels))}. Name it so, or keep the dataset's folders."
                    )
                if labels:
                    file = self.files[labels.pop()]
                    if wanted != fields:  # a turned view without a file is made from the one at 0°
                        file = replace(
                            file, groups={**file.groups, **fields}, roll_deg=int(fields[rolls])
                        )
                    return self.dataset.label.format(**file.groups), file
        return None

    def _select_line(self, cells: Sequence[str]) -> list[tuple[str, File]]:
        """Return what a line of a split selects: a whole group, or the sample of some column."""
        for group in self.dataset.groups:
            if len(cells) == 1 and (labels := self._index.get((group, cells[0].strip("/")))):
                return [(label, self.files[label]) for label in sorted(labels)]
        found = (self._find_sample(without_extension(cell)) for cell in cells)
        return next(([sample] for sample in found if sample), [])

    def _select_listed(
        self, samples: Samples, missing_ok: bool, options: StorageOptions
    ) -> dict[str, File]:
        origin = describe_samples(samples)
        named = [(cells[0], self._select_line(cells)) for cells in split_entries(samples, options)]
        require_found(dict(named), self.files, self.root, origin, missing_ok)
        chosen = [sample for _, own in named for sample in own]
        if twice := repeated(label for label, _ in chosen):
            raise InputError(f"{some(twice)} is twice in {origin}. Give each sample once.")
        return dict(chosen)

    def _select_split(self, files: Mapping[str, File], split: str) -> dict[str, File]:
        group, values = (self.dataset.splits[split][key] for key in ("group", "values"))
        chosen = {label: f for label, f in files.items() if re.fullmatch(values, f.groups[group])}
        if not chosen:
            held = dict.fromkeys(file.groups[group] for file in files.values())
            raise InputError(
                f"{display_path(self.root)} has no {group} of the split {split}, only "
                f"{some(held)}. Check the download, or choose another split."
            )
        return chosen

    def _shortfall(self, files: Mapping[str, File], split: str) -> str:
        """Say how a split's files differ from the whole of it, or nothing if they do not."""
        if size := self.dataset.sizes.get(split):
            return (
                "" if len(files) == size else f"{len(files):,} samples, and the split has {size:,}"
            )
        group, least = (self.dataset.splits[split][key] for key in ("group", "least"))
        held = len({file.groups[group] for file in files.values()})
        return "" if held >= least else f"{held:,} {group}(s), and the split needs {least:,}"

    def select(
        self,
        samples: Samples | None,
        split: str | None,
        missing_ok: bool,
        strict: bool,
        options: StorageOptions,
    ) -> tuple[dict[str, File], dict[str, Any]]:
        """Return the files of a list and of an official split, and the coordinates that name them.

        Only a whole split is named. Unless ``strict``, a part is not refused, and errata are kept.
        """
        files = self.files if samples is None else self._select_listed(samples, missing_ok, options)
        coords: dict[str, Any] = {"dataset": self.dataset.name}
        whole = False
        if split is not None:
            split = self.dataset.split_named(split)
            whole_split = self._select_split(self.files, split)
            files = self._select_split(files, split)
            shortfall = self._shortfall(whole_split, split)
            if shortfall and strict and samples is None:
                raise InputError(
                    f"{display_path(self.root)} is not the split {split} of {self.dataset.name}: "
                    f"of that it has {shortfall}. Complete the download. To score what is there "
                    "under another title, list it in samples (--samples), or leave the split out."
                )
            whole = not shortfall and whole_split.keys() <= {*files, *self.filtered}
        if not (files := {label: f for label, f in files.items() if label not in self.filtered}):
            raise InputError(
                f"No sample of {display_path(self.root)} that was asked for passes the filters of "
                f"{self.dataset.name}. Choose others. {self.dataset.note}"
            )
        # A list that comes alone is taken at its word.
        errata = set(self.kind.errata if strict and (split or samples is None) else ())
        kept = {
            label: self._with_coordinates(file)
            for label, file in files.items()
            if errata.isdisjoint([label, *file.groups.values()])
        }
        if not kept:
            raise InputError(
                f"{some(files)} are all among the errata of {self.dataset.name}. To score them "
                "anyway, list them in samples (--samples), and leave the split out."
            )
        if len(kept) < len(files):
            coords["errata"] = len(files) - len(kept)
        if whole:  # with its size, by which a later selection shows
            coords["split"] = (), split, {"samples": len(kept)}
        # Only a reference says which dataset and split a run is of.
        return kept, {} if missing_ok else coords

    def relabel(self, files: Mapping[str, File], source: Location) -> dict[str, File]:
        """Label a model's files by their samples. One that names none keeps its own label."""
        labelled: dict[str, File] = {}
        for own, file in files.items():
            label = (self._find_sample(own) or (own,))[0]
            if label in labelled:
                raise InputError(
                    f"{labelled[label]} and {file} both name the sample "
                    f"{label!r}. Choose among the files of {display_path(source)} with a glob or "
                    "a pattern."
                )
            labelled[label] = file
        return labelled

    def _with_coordinates(self, file: File) -> File:
        """Keep those of a file's groups that become coordinates."""
        unique = {name: form.format(**file.groups) for name, form in self.dataset.unique.items()}
        groups = {**file.groups, **unique}
        return replace(file, groups={name: groups[name] for name in self.dataset.groups})


def _match_layout(
    layout: DatasetKind, files: Mapping[str, File]
) -> list[tuple[File, dict[str, str]]]:
    """Return the files whose path fits a layout, with the fields of each path."""
    # In the whole path, so that the folder of one house or area will do.
    search = re.compile(f"(?:^|/){layout.path}(?:::|$)").search
    return [(file, hit.groupdict("")) for file in files.values() if (hit := search(file.location))]


def _most_similar(paths: Collection[str], example: str) -> str:
    """Return the path that shares the most words with an example, to show in a message."""
    words = set(re.split(r"[\W_]+", example))
    return max(paths, key=lambda path: len(words.intersection(re.split(r"[\W_]+", path))))
