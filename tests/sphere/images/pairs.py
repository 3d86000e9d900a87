"""The seeded images on which the papers' scripts were run."""

import numpy as np


def pair(kind, height=72):
    """A prediction and its reference over (channel, row, column). Errors differ by channel."""
    rng = np.random.default_rng(28)
    rows, columns = np.ogrid[:height, : 2 * height]
    phase = np.arange(3)[:, None, None]
    reference = 0.5 + 0.5 * np.sin(rows / 9 + phase) * np.cos(columns / 13)
    noise = rng.normal(0, 0.01, reference.shape) * (1 + 2 * phase) * (0.3 + rows / 40)
    if kind == "overshooting":
        return 1.1 * reference - 0.05 + noise, reference
    sides = (reference + noise).clip(0, 1), reference
    return sides if kind == "floats" else tuple((255 * s).round().astype("u1") for s in sides)
