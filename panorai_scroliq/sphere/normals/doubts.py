"""Signs that normals have other axes, or are still colours, and how to settle each."""

from itertools import permutations

import numpy as np

from ...core.metrics import Floats, Sums
from ..panoramas.declaration import Declared, Scoring
from ..panoramas.glimpses import Glimpse

_FEWEST = 32
"""Among fewer pixels, other axes may fit by chance."""
_ORDERS = np.array(list(permutations(range(3))))
_AS_IT_IS = "declare axes='x,y,z' (--{}-axes x,y,z), or .assign_coords(channel=['x', 'y', 'z'])"


def doubt(glimpse: Glimpse, _: Sums, given: Scoring) -> str:
    """Say what is ambiguous about a sample, or return ""."""
    p, r = glimpse.prediction.astype(float), glimpse.reference.astype(float)
    lengths = [np.sqrt(np.einsum("ij,ij->j", side, side)) for side in (p, r)]
    has_p, has_r = ((length > 0) & (length < np.inf) for length in lengths)
    kept = glimpse.comparable & has_p & has_r
    sides = ("reference", r, has_r, given.reference), ("prediction", p, kept, given.prediction)
    for name, vectors, usable, declared in sides:
        if _are_colors(vectors.compress(usable, axis=1), declared):
            return (
                f"The {name}'s normals have one sign in each channel, as colours do that are not "
                f"decoded. Floats from 0 to 1 need 2 * v - 1, or encoding='rgb01' (--{name}-"
                f"encoding rgb01). If they are vectors, {_AS_IT_IS.format(name)}."
            )
    if given.prediction.has_axes or kept.sum() < _FEWEST:
        return ""
    p, r = (v.compress(kept, axis=1) / n[kept] for v, n in zip((p, r), lengths, strict=True))
    if axes := _better_axes(p, r, np.cos(glimpse.lat[kept])):
        return (
            f"The predicted normals fit far better as {axes}. If those are its axes, reorder its "
            f"channels, or give axes='{axes}' (--prediction-axes={axes}); the reference's are "
            f"--reference-axes. If it is right as it is, {_AS_IT_IS.format('prediction')}."
        )
    return ""


def _are_colors(vectors: Floats, declared: Declared) -> bool:
    """Tell whether each channel keeps one sign, though a scene's normals face every way."""
    if declared.is_settled or vectors.shape[1] < _FEWEST:
        return False
    low, high = vectors.min(axis=1), vectors.max(axis=1)
    if (low * high < -0.01 * (high - low) ** 2).any() or (low == high).all():
        return False
    if not declared.has_axes:
        return bool((vectors.mean(axis=1) > 0.2 * high.max()).all())
    # Axes say nothing of an encoding. No model is so poor that 2 |v| - 1 is a unit vector.
    off_sphere = abs(np.linalg.norm(2 * abs(vectors) - 1, axis=0) - 1)
    return bool(off_sphere.mean() < 0.02 and (high - low).max() > 0.5)


def _better_axes(p: Floats, r: Floats, weights: Floats) -> str:
    """Name an order and signs of the prediction's channels that raise the mean cosine by far."""
    weights = weights / weights.sum()
    if np.linalg.norm(p @ weights) > 0.99:  # one direction fits a flat scene under some axes
        return ""
    outer = p * weights @ r.T
    order = _ORDERS[abs(outer[_ORDERS, range(3)]).sum(axis=1).argmax()]
    agreement = outer[order, range(3)]
    if abs(agreement).sum() <= max(np.trace(outer) + 0.1, 0.6):
        return ""
    return ",".join("-" * int(a < 0) + "xyz"[i] for i, a in zip(order, agreement, strict=True))
