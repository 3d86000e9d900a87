"""The evidence of ``sheets`` and ``windings``: how many windings apart a fit puts two places.

A place is where a layer of the fit passes a target. The count between two places comes from the
first of these that they both have:

1. A position in the spiral, from the winding numbers that the fit's files state.
2. A connected sheet, on which the normal turns once about the scroll's axis for each winding.
3. A bare winding number, as a patch has.

The values of a ``winding.tif`` count only within their mesh, unless they are declared shared.
Where none of them decides, the count is NaN. Nothing is guessed.
"""

import numpy as np

from ..core.metrics import Bools, Floats
from ..mesh.places import Places
from ..mesh.surface import Numbering
from ..mesh.triangles import row_dots

MARGIN = 0.35
"""Normals only roughly tell how far round a place is. A count further from whole is undecided."""
SEAM_WIDTH = 0.05
"""Within so many turns of the seam, where the number changes, a place may be in either winding."""
SEAM_SLACK = {Numbering.NUMBER: 0.02, Numbering.GEOMETRY: 0.2, Numbering.POSITION: 0.02}
"""Within so many turns of the seam, a point may be annotated with either winding."""


def has_position(places: Places) -> Bools:
    """Tell where the fit states how far round its winding a place is, and not only which it is."""
    return abs(places["numbering"]) > Numbering.NUMBER


def _near_seam(places: Places) -> Bools:
    # A patch may lie anywhere in its winding, so only a position can show that the seam is near.
    return has_position(places) & ((places["winding"] + SEAM_WIDTH) % 1 < 2 * SEAM_WIDTH)


def turns_between(a: Places, b: Places) -> Floats:
    """Return how often the normal turns on the way from a to b, or NaN if no sheet joins them."""
    return np.where(a["sheet"] == b["sheet"], b["turns"] - a["turns"], np.nan)


def windings_between(a: Places, b: Places, outward: Floats | int = 1) -> tuple[Floats, Bools]:
    """Return how many windings b lies outside a, and where that count is rough, from normals.

    ``outward`` is 1 or -1 as the turns of a's sheet grow or fall outward, and NaN if not known.
    """
    numberings = a["numbering"], b["numbering"]
    comparable = (a["mesh"] == b["mesh"]) | (np.minimum(*numberings) > Numbering.NONE)
    by_position = b["winding"] - a["winding"]
    by_turns = outward * turns_between(a, b)
    by_number = np.floor(b["winding"]) - np.floor(a["winding"])
    by_number[~comparable | _near_seam(a) | _near_seam(b)] = np.nan

    connected = ~np.isnan(by_turns)
    both_patches = (a["numbering"] == Numbering.NUMBER) & (b["numbering"] == Numbering.NUMBER)
    # Bridged patches of different numbers make no turn to count, and are taken at their word.
    bridged_patches = both_patches & connected & (a["mesh"] != b["mesh"]) & (by_number != 0)
    stated = (comparable & has_position(a) & has_position(b)) | bridged_patches
    counts = np.select([stated, connected], [by_position, by_turns], by_number)

    position_from_normals = np.minimum(*numberings) == Numbering.GEOMETRY
    return counts, position_from_normals | (connected & ~stated)


def _outward_direction(a: Places, b: Places, steps: Floats) -> Floats:
    """Return 1 or -1 as a further turn leads outward or inward on each pair's sheet, or NaN.

    A scroll may be wound either way. So each pair whose ends are whole turns apart votes, by
    whether the step between them follows the outward normal, and the sheet's majority decides.
    """
    whole_turns = np.nan_to_num(np.rint(turns_between(a, b)))
    along_normal = np.nan_to_num(row_dots(steps, a["normal"] + b["normal"]))  # NaN if unmatched
    sheets = np.unique(a["sheet"], return_inverse=True)[1]
    majority = np.sign(np.bincount(sheets, np.sign(whole_turns * along_normal)))[sheets]
    # A pair within one winding counts 0 either way, so it needs no majority.
    same_winding = abs(b["turns"] - a["turns"]) < MARGIN
    return np.select([majority != 0, same_winding], [majority, 1], np.nan)


def pair_windings(a: Places, b: Places, steps: Floats) -> Floats:
    """Return the whole windings from a to b, or NaN. ``steps`` run between the two targets."""
    counts, rough = windings_between(a, b, _outward_direction(a, b, steps))
    whole = np.rint(counts) + 0.0  # never -0
    return np.where(rough & (abs(counts - whole) > MARGIN), np.nan, whole)


def winding_offset(places: Places, annotated: Floats) -> Floats:
    """Return the number of the winding that the fit states, less the annotated one."""
    kinds = [places["numbering"] == kind for kind in SEAM_SLACK]
    slack = np.select(kinds, list(SEAM_SLACK.values()))
    winding = np.where(places["numbering"] > Numbering.NONE, places["winding"], np.nan)
    within_annotated = abs(winding - annotated - 0.5) <= 0.5 + slack
    return np.where(within_annotated, 0, np.floor(winding) - annotated)
