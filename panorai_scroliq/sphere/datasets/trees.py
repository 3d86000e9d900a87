"""The samples in a public dataset's folders, and the names by which lists refer to them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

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
    root: Location
    files: Mapping[str, File]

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
        return cls(dataset, root, dict(sorted(files.items())))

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

    def select(
        self, samples: Samples | None, split: str | None, missing_ok: bool, options: StorageOptions
    ) -> dict[str, File]:
        """Return the files of a list, in its order, and of an official split."""
        chosen = list(self.files.items())
        if samples is not None:
            origin = describe_samples(samples)
            named = [
                (cells[0], self._select_line(cells)) for cells in split_entries(samples, options)
            ]
            require_found(dict(named), self.files, self.root, origin, missing_ok)
            chosen = [sample for _, own in named for sample in own]
            if twice := repeated(label for label, _ in chosen):
                raise InputError(f"{some(twice)} is twice in {origin}. Give each sample once.")
        if split is not None:
            rule, before = self.dataset.split(split), chosen
            chosen = [c for c in chosen if re.fullmatch(rule["values"], c[1].groups[rule["group"]])]
            if not chosen:
                held = dict.fromkeys(file.groups[rule["group"]] for _, file in before)
                raise InputError(
                    f"{display_path(self.root)} has no {rule['group']} of the split {split}, only "
                    f"{some(held)}. Check the download, or choose another split."
                )
        return dict(chosen)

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

    def keep_coordinate_groups(self, files: Mapping[str, File]) -> dict[str, File]:
        """Drop the files' groups that do not become coordinates."""
        return {
            label: replace(file, groups={name: file.groups[name] for name in self.dataset.groups})
            for label, file in files.items()
        }


def _match_layout(
    layout: DatasetKind, files: Mapping[str, File]
) -> list[tuple[File, dict[str, str]]]:
    # In the whole path, so that the folder of one house or area will do.
    """Return the files whose path fits a layout, with the fields of each path."""
    search = re.compile(f"(?:^|/){layout.path}(?:::|$)").search
    return [(file, hit.groupdict()) for file in files.values() if (hit := search(file.location))]


def _most_similar(paths: Collection[str], example: str) -> str:
    """Return the path that shares the most words with an example, to show in a message."""
    words = set(re.split(r"[\W_]+", example))
    return max(paths, key=lambda path: len(words.intersection(re.split(r"[\W_]+", path))))
