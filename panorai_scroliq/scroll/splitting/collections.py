"""Choosing held-out targets: whole collections, within a range of z, apart from the rest."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import InputError, some
from ...core.options import integer, number, repeated
from ...core.table import Columns
from ...mesh.nearest import distances
from ...mesh.surface import GridMesh, SurfacePart
from ..files.fit_inputs import FitInputs
from ..separation import point_parts
from ..spec.checks import TEXT, folded

_TARGET_FIELDS = ("id", "xyz", "collection", "order", "wind_a")


@dataclass(frozen=True, kw_only=True)
class HoldOut:
    """Which collections are held out, and which of their points become targets."""

    names: Sequence[str] = ()
    share: float | None = None
    folds: int | None = None
    seed: int = 0
    z_range: tuple[float, float] | None = None
    z_margin: float = 0.0
    """How far the targets keep from both ends of the range, where a fit is cut off raggedly."""
    min_distance: float = 0.0
    fit_ids: Sequence[str] = ()
    """Inputs of the fit that are no annotations, such as tracks."""

    def __post_init__(self) -> None:
        if bool(self.names) + (self.share is not None) + (self.folds is not None) != 1:
            raise InputError("Say what to hold out: give either --hold-out or --share or --folds.")
        if self.folds is not None:
            integer("--folds", self.folds, 2)
        if self.share is not None:
            number("--share", self.share, 0, 1, above=True)
        number("--z-margin", self.z_margin, 0)
        if self.z_range is not None:
            low = number("--z-range", self.z_range[0])
            high = number("The end of --z-range", self.z_range[1], low, above=True)
            if high - low <= 2 * self.z_margin:
                raise InputError(
                    f"A --z-margin of {self.z_margin:g} at both ends leaves nothing of --z-range "
                    f"{low:g} {high:g}. Widen the range, or lower the margin."
                )
        integer("--seed", self.seed, 0)
        number("--min-distance", self.min_distance, 0)

    def covers(self, low: Any, high: Any) -> Any:
        """Tell which spans of z meet the range less its margins, which is half open."""
        start, stop = self.z_range or (-np.inf, np.inf)
        return (high >= start + self.z_margin) & (low < stop - self.z_margin)

    def draw(self, collections: Collection[str]) -> list[set[str]]:
        """Return what each split holds out.

        It ranks by a hash of seed and ID, which no order of files or library version changes.
        """
        ranked = sorted(
            collections, key=lambda c: hashlib.sha256(f"{self.seed}/{c}".encode()).digest()
        )
        if self.folds is None:
            return [set(ranked[: max(round((self.share or 0) * len(ranked)), 1)])]
        ranked = [name for name in ranked if name not in self.fit_ids]
        if self.folds > len(ranked):
            where = " within --z-range less --z-margin" if self.z_range else ""
            raise InputError(
                f"--folds {self.folds} is more than the {len(ranked):,} collection(s) that can be "
                f"held out{where}, and each fold needs one. Ask for fewer, or give more "
                "collections."
            )
        return [set(ranked[fold :: self.folds]) for fold in range(self.folds)]


@dataclass(frozen=True)
class Split:
    """The targets, and what is left for the fit."""

    targets: Columns
    held_out: set[str]
    fit_ids: list[str]
    """The collections, lone points and patches that are not held out."""
    outside_z_range: int
    too_near: int


def split_inputs(given: FitInputs, choice: HoldOut) -> list[Split]:
    """Hold out whole collections, once or for each fold. A patch is one, and so is a lone point."""
    points, parts = given.points, given.patches.meshes if given.patches else []
    meshes = {part.name: part for part in parts}
    table = {name: points[name].values for name in _TARGET_FIELDS} if points else _no_points()
    groups = np.where(table["collection"] == "", table["id"], table["collection"]).tolist()
    everything = [*dict.fromkeys(groups), *sorted(meshes)]
    if twice := repeated(everything):
        raise InputError(f"{some(twice)} names both points and a patch. Rename one of them.")
    labels = {(name, name) for name in {*table["collection"].tolist(), *meshes} if name}
    if choice.names:
        aliases = points["collection_name"].values.tolist() if points else []
        labels |= {(alias, group) for alias, group in zip(aliases, groups, strict=True) if alias}
        drawn = [_find_collections(choice.names, labels, everything, given)]
    else:
        z = table["xyz"][:, 2]
        reaching = {groups[row] for row in np.flatnonzero(choice.covers(z, z))}
        reaching |= {p.name for p in parts if choice.covers(*p.outline.tiles[:, [2, 5]].T).any()}
        drawn = choice.draw(reaching.difference(given.unfit_for_targets, given.fibres.values()))
    for held in drawn:
        _require_one_spelling([*sorted(held), *choice.names], labels, {*held, *choice.fit_ids})
    return [_split(table, groups, meshes, held_out, choice) for held_out in drawn]


def _split(
    table: Columns,
    groups: list[str],
    meshes: Mapping[str, SurfacePart],
    held_out: set[str],
    choice: HoldOut,
) -> Split:
    """Part the points, each of which is in one of ``groups``, and the patches."""
    fit_ids = [name for name in (*groups, *sorted(meshes)) if name not in held_out]
    if leaked := held_out.intersection(choice.fit_ids):
        raise InputError(f"--fit-id {some(sorted(leaked))} is held out. Choose another name.")
    if not (fit_ids := list(dict.fromkeys([*fit_ids, *choice.fit_ids]))):
        raise InputError(
            "Every collection is held out, and nothing is left to fit. Hold out fewer, or name "
            "the fit's other inputs with --fit-id."
        )

    held = np.array([group in held_out for group in groups], bool)
    tables = [
        _select_rows(table, held),
        *(_patch_targets(meshes[n]) for n in sorted(held_out & meshes.keys())),
    ]
    candidates = {name: np.concatenate([own[name] for own in tables]) for name in _TARGET_FIELDS}
    in_range = choice.covers(candidates["xyz"][:, 2], candidates["xyz"][:, 2])
    targets = _select_rows(candidates, in_range)
    rest = point_parts(table["xyz"][~held]) + [p for n, p in meshes.items() if n not in held_out]
    if choice.min_distance and in_range.any() and rest:
        targets = _select_rows(
            targets, distances(rest, targets["xyz"]).compute() >= choice.min_distance
        )
    outside, too_near = int((~in_range).sum()), int(in_range.sum()) - len(targets["id"])
    if not len(targets["id"]):
        where, others = (
            (" in a fold", "ask for fewer folds") if choice.folds else ("", "hold out others")
        )
        raise InputError(
            f"No target is left{where}: {len(held_out):,} collections are held out, {outside:,} of "
            f"their points lie outside --z-range less --z-margin, and {too_near:,} are nearer than "
            f"--min-distance to the rest. Widen the range, lower the distance or {others}."
        )
    return Split(targets, held_out, fit_ids, outside, too_near)


def _find_collections(
    names: Sequence[str], aliases: set[tuple[str, str]], known: list[str], given: FitInputs
) -> set[str]:
    """Find collections by their ID or by their name, which several may share.

    A patch is also found by the last parts of its path, if no other ends in them.
    """
    wanted, labels = set(names), aliases | {(k, k) for k in known}
    found = {group for label, group in labels if label in wanted}
    for name in sorted(wanted.difference(label for label, _ in labels)):
        ending = f"/{name.rstrip('/')}"
        patches = [mesh.name for mesh in given.meshes if f"/{mesh.name}".endswith(ending)]
        if not patches:
            raise InputError(
                f"No collection is called {some([name])}. Give a collection's name, or an ID such "
                f"as {some(known, 3)}."
            )
        if len(patches) > 1:
            raise InputError(f"Several patches are called {name!r}. Choose from {some(patches)}.")
        found.update(patches)
    for name, why in given.unfit_for_targets.items():
        if name in found:
            raise InputError(f"{name!r} {why}. Hold out another.")
    return found


def _require_one_spelling(
    held: Collection[str], labels: set[tuple[str, str]], settled: set[str]
) -> None:
    """Refuse to leave to the fit what is a held-out collection but for how it was typed."""
    plain = {folded(name): name for name in held}
    for label, group in sorted(labels):
        if group not in settled and (name := plain.get(folded(label))):
            raise InputError(
                f"{name!r} is held out, and {label!r} would go to the fitter, though they differ "
                f"only in case or spaces. Spell them alike, or hold out both. If they are two, "
                f"give the fitter its one with --fit-id {group!r}."
            )


def _select_rows(table: Columns, keep: Any) -> Columns:
    return {name: column[keep] for name, column in table.items()}


def _no_points() -> Columns:
    empty = [np.empty(0, TEXT), np.empty((0, 3)), np.empty(0, TEXT), np.empty(0, int), np.empty(0)]
    return dict(zip(_TARGET_FIELDS, empty, strict=True))


def _patch_targets(patch: SurfacePart) -> Columns:
    """List the corners of a patch's quads. Odd rows run backward, so that pairs are neighbours."""
    mesh = patch.load()
    if not isinstance(mesh, GridMesh):
        raise InputError(f"{patch.name} has no grid to take targets from. Hold out tifxyz patches.")
    row, column = np.meshgrid(*map(np.arange, mesh.xyz.shape[:2]), indexing="ij")
    column[1::2] = column[1::2, ::-1]
    on_surface = np.isin(row * mesh.xyz.shape[1] + column, mesh.cut()[0])
    row, column = row[on_surface], column[on_surface]
    xyz, row, column = mesh.xyz[row, column], row + mesh.padding.top, column + mesh.padding.left
    return {
        "id": f"{patch.name}/" + row.astype(TEXT) + "/" + column.astype(TEXT),
        "xyz": xyz,
        "collection": np.full(len(row), patch.name, TEXT),
        "order": np.arange(len(row)),
        "wind_a": np.full(len(row), np.nan),
    }
