"""Splitting candidate meshes into fit and held-out windows, by z alone."""

from collections import defaultdict
from fractions import Fraction
from itertools import pairwise
from statistics import fmean
from typing import Any

from ...core.errors import InputError, some
from ...core.options import integer, number, repeated, sequence, text

METHOD = (
    "Windows are sorted by the mean z of their candidates' boxes and cut into bands of equal "
    "count, and the window nearest to each band's mean is held out; nothing but z is looked at."
)
MAX_Z = 1e12


def split_windows(pool: Any, scroll: str, bands: int, core_depth: int) -> dict[str, Any]:
    """Hold out one window of each band, and report every window's and candidate's role."""
    bands, core_depth = integer("bands", bands, 1), integer("core_depth", core_depth, 2)
    if core_depth % 2:
        raise InputError(f"core_depth is {core_depth}. Give an even number of slices.")
    scrolls = _require_key(pool, "targets", "The pool")
    if isinstance(scrolls, dict) and scroll not in scrolls:
        raise InputError(f"The pool has no scroll {scroll!r}. Choose from {some(scrolls, 20)}.")
    entry = _require_key(scrolls, scroll, "The pool's targets")
    volume = text("prize_volume_id", _require_key(entry, "prize_volume_id", scroll))
    candidates = sequence("locked_candidates", _require_key(entry, "locked_candidates", scroll))
    windows = _group_into_windows(candidates)
    if not windows or len(windows) % bands:
        raise InputError(
            f"{scroll} has {len(windows)} windows, which do not make {bands} bands of equal "
            "count. Choose a number of bands that divides them."
        )
    size = len(windows) // bands
    split = [_choose_in_band(i + 1, windows[i * size : (i + 1) * size]) for i in range(bands)]
    held_out = [band["held_out_window_z"] for band in split]
    roles = {window["window_z"]: _assign_role(window, held_out, core_depth) for window in windows}
    gap, pair = _smallest_gap(list(roles.values()))
    candidate_roles = [
        {name: candidate[name] for name in ("path", "window_z", "wrap")}
        | {"role": window["role"], "evaluation_core_z_half_open": window["core_z_half_open"]}
        for candidate in candidates
        for window in [roles[candidate["window_z"]]]
    ]
    held_out_candidates = sum(roles[z]["candidate_count"] for z in held_out)
    return {
        "schema_version": 1,
        "scroll": scroll,
        "prize_volume_id": volume,
        "split": {
            "method": METHOD,
            "uses_quality_or_ink": False,
            "bands": split,
            "core_depth_slices": core_depth,
            "window_roles": list(roles.values()),
            "candidate_roles": candidate_roles,
            "fit_windows": [z for z, window in roles.items() if window["role"] == "fit"],
            "held_out_windows": held_out,
            "fit_candidates": len(candidates) - held_out_candidates,
            "held_out_candidates": held_out_candidates,
            "core_overlap_check": "pass",
            "minimum_axial_gap_between_any_locked_cores_slices": gap,
            "minimum_gap_pair_window_z": pair,
        },
    }


def _require_key(holder: Any, key: str, where: str) -> Any:
    if not isinstance(holder, dict) or key not in holder:
        raise InputError(f"{where} must be an object with the key {key!r}. Add it.")
    return holder[key]


def _group_into_windows(candidates: tuple[Any, ...]) -> list[dict[str, Any]]:
    midpoints = defaultdict(list)
    for i, candidate in enumerate(candidates):
        where = f"locked_candidates[{i}]"
        path, window_z, wrap, box = (
            _require_key(candidate, key, where) for key in ("path", "window_z", "wrap", "bbox")
        )
        text(f"{where}.path", path)
        (text if isinstance(wrap, str) else integer)(f"{where}.wrap", wrap)
        low, high = (
            number(f"{where}.bbox", sequence(f"A corner of {where}.bbox", at, 3)[2], -MAX_Z, MAX_Z)
            for at in sequence(f"{where}.bbox", box, 2)
        )
        midpoints[integer(f"{where}.window_z", window_z)].append((low + high) / 2)
    if twice := repeated(candidate["path"] for candidate in candidates):
        raise InputError(f"The candidate {some(twice)} is listed twice. List each once.")
    windows = [
        {"window_z": z, "z_center": fmean(values), "candidate_count": len(values)}
        for z, values in midpoints.items()
    ]
    return sorted(windows, key=lambda window: (window["z_center"], window["window_z"]))


def _choose_in_band(band: int, windows: list[dict[str, Any]]) -> dict[str, Any]:
    # In exact fractions: of two windows, rounding would decide a tie that belongs to the lower.
    centres = [Fraction(window["z_center"]) for window in windows]
    mean = sum(centres, Fraction()) / len(centres)
    nearest = min(range(len(windows)), key=lambda i: abs(centres[i] - mean))
    return {
        "band": band,
        "windows": windows,
        "mean_z_center": float(mean),
        "held_out_window_z": windows[nearest]["window_z"],
    }


def _assign_role(window: dict[str, Any], held_out: list[int], depth: int) -> dict[str, Any]:
    centre = round(window["z_center"])
    return window | {
        "role": "held_out" if window["window_z"] in held_out else "fit",
        "core_z_half_open": [centre - depth // 2, centre + depth // 2],
    }


def _smallest_gap(windows: list[dict[str, Any]]) -> tuple[int | None, list[int] | None]:
    gaps = [
        (
            upper["core_z_half_open"][0] - lower["core_z_half_open"][1],
            [lower["window_z"], upper["window_z"]],
        )
        for lower, upper in pairwise(windows)
    ]
    if not gaps:
        return None, None
    gap, pair = min(gaps, key=lambda found: found[0])
    if gap < 0:
        raise InputError(
            f"The cores of the windows {pair[0]} and {pair[1]} overlap by {-gap} slices. "
            "Choose a smaller core depth, or drop one of them."
        )
    return gap, pair
