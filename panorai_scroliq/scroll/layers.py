"""The evidence of ``layers``: whether a fit has as many layers as the scroll.

Small residuals do not show that, since a fit with twice the layers is near every target. But the
segment between two targets n windings apart must cross the fit n - 1 times, and no target may lie
on two layers at once.
"""

from collections.abc import Iterator

import numpy as np

from ..core.metrics import Bools, Floats, Indices
from ..mesh.places import Crossings, Hits
from ..mesh.triangles import row_dots
from .pairs import Pairs
from .windings import MARGIN, has_position, turns_between, windings_between

GRAZING_COSINE = 0.3
"""A segment grazes a layer if its cosine with the layer's normal is under this."""
BENT_COSINE = 0.8
"""The sheet is bent between two targets if the cosine of their normals is under this."""


def count_layers(hits: Hits, pairs: Pairs) -> dict[str, Floats | Bools]:
    """Return the variables of this evidence, by name."""
    # A crossing within the tolerance of an end is the layer that this end lies on.
    lengths = np.linalg.norm(hits.probes.steps, axis=1)[hits.crossings["point"]]
    to_nearer_end = np.minimum(hits.crossings["distance"], lengths - hits.crossings["distance"])
    between = hits.crossings[to_nearer_end > hits.probes.radius]
    extra = _extra_crossings(hits, between, pairs)
    inconclusive = (abs(extra) > 0) & _is_oblique(hits, between, pairs)
    doubled, overlapping, unclear = _compare_layers_at_targets(hits)
    return {
        "extra_layers": np.where(inconclusive, np.nan, extra),
        "layers_undecided": inconclusive | (unclear & ~doubled),
        "doubled": doubled,
        "overlapping": overlapping,
    }


def _extra_crossings(hits: Hits, between: Crossings, pairs: Pairs) -> Floats:
    """Count the layers between the ends of each pair across sheets, less those that are due."""
    points, distances = between["point"], between["distance"]
    # Crossings within the tolerance of each other are one layer, as at the edge of two triangles.
    first_of_segment = np.diff(points, prepend=-1) > 0
    new_layer = first_of_segment | (np.diff(distances, prepend=0) > hits.probes.radius)
    crossed = np.bincount(points, new_layer, len(pairs.first))
    windings = np.rint(abs(pairs.reference))
    return np.where(windings > 0, crossed - (windings - 1), np.nan)


def _is_oblique(hits: Hits, between: Crossings, pairs: Pairs) -> Bools:
    """Tell which segments may cross even the true sheet twice: they graze it, or cut a bend."""
    steps = hits.probes.steps
    normals = hits.nearest["normal"][pairs.first], hits.nearest["normal"]
    grazing = GRAZING_COSINE * np.linalg.norm(steps, axis=1)
    grazes_first, grazes_second = (abs(row_dots(normal, steps)) < grazing for normal in normals)
    grazes_between = np.zeros(len(steps), bool)
    grazes_between[between["point"][between["cosine"] < GRAZING_COSINE]] = True
    cuts_bend = abs(row_dots(*normals)) < BENT_COSINE
    return grazes_first | grazes_second | grazes_between | cuts_bend


def _compare_layers_at_targets(hits: Hits) -> tuple[Bools, Bools, Bools]:
    """Tell which targets lie on two layers, which on separate patches, and where it is unclear."""
    places, (doubled, overlapping, unclear) = hits.places, np.zeros((3, len(hits.nearest)), bool)
    # A sheet that closes on itself, as a tube does, has no turns to count.
    uncountable = np.isnan(places["turns"]) & ~has_position(places)
    unclear[places["point"][uncountable]] = True
    for rows, other_rows in _rows_of_one_target(places["point"]):
        a, b = places[rows], places[other_rows]
        counts, rough = windings_between(a, b)
        other_winding = abs(counts) > np.where(rough, 1 - MARGIN, 0.5)
        turn_apart = abs(turns_between(a, b)) > 1 - MARGIN  # whatever the files state
        two_layers = other_winding | turn_apart
        doubled[a["point"][two_layers]] = True

        same_mesh = a["mesh"] == b["mesh"]
        torn_apart = same_mesh & (a["sheet"] != b["sheet"]) & np.isnan(counts)
        borderline = ~two_layers & (abs(counts) > 0.5)
        unclear[a["point"][torn_apart | borderline]] = True

        separate_patches = ~same_mesh & ~hits.are_joined(a["mesh"], b["mesh"])
        overlapping[a["point"][separate_patches & ~two_layers]] = True
    return doubled, overlapping, unclear


def _rows_of_one_target(targets: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Yield every two rows that hold the same target: those 1 apart, then 2 apart, and so on."""
    rows, offset = np.flatnonzero(targets[:-1] == targets[1:]), 1
    while len(rows):
        yield rows, rows + offset
        offset += 1
        rows = rows[rows + offset < len(targets)]
        rows = rows[targets[rows] == targets[rows + offset]]
