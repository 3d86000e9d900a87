"""The presets of images, beside what their scripts do, with SciPy for torch's and OpenCV's filters.

These baselines filter along each axis in turn and fill no weights pixel by pixel, so they are
quicker than the scripts.
"""

from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.metrics import structural_similarity

import panorai_scroliq as ps

from ..sphere.images.pairs import pair
from .harness import best_times, faster


def by_latitude(values, axis=None):
    height = values.shape[1]
    weights = np.sin((np.arange(height, dtype=values.dtype)[:, None] + 0.5) * np.pi / height)
    return (values * weights).mean(axis) / weights.mean()


def ssim_map(p, r):
    blur = partial(gaussian_filter, sigma=1.5, radius=5, axes=(1, 2), mode="constant")
    mean_p, mean_r = blur(p), blur(r)
    variances = blur(p * p) - mean_p**2 + blur(r * r) - mean_r**2
    above = (2 * mean_p * mean_r + 1e-4) * (2 * (blur(p * r) - mean_p * mean_r) + 9e-4)
    return above / ((mean_p**2 + mean_r**2 + 1e-4) * (variances + 9e-4))


def decibels(mse):
    return np.mean(-10 * np.log10(mse))


def odgs(p, r):
    p, r = p.clip(0, 1), r.clip(0, 1)
    errors, similarity = (p - r) ** 2, ssim_map(p, r)
    psnr, ws_psnr = decibels(errors.mean((1, 2))), decibels(by_latitude(errors, (1, 2)))
    return psnr, similarity.mean(), ws_psnr, by_latitude(similarity)


def pansplat(p, r):
    psnr = decibels(((p.clip(0, 1) - r.clip(0, 1)) ** 2).mean())
    ssim = structural_similarity(r, p, gaussian_weights=True, channel_axis=0, data_range=1)
    return psnr, ssim, decibels(by_latitude((p - r) ** 2))


def osrt(p, r):
    p, r = p / 255, r / 255
    errors, similarity = (p - r) ** 2, ssim_map(p, r)[:, 5:-5, 5:-5]
    psnr, ws_psnr = decibels(errors.mean()), decibels(by_latitude(errors))
    return psnr, similarity.mean(), ws_psnr, by_latitude(similarity)


def bench_image_presets(scratch):
    floats = [side.astype(np.float32) for side in pair("floats", 1024)]
    for script, sides in {odgs: floats, pansplat: floats, osrt: pair("bytes", 1024)}.items():
        labelled = (ps.erp(side, dims=("channel", "lat", "lon")) for side in sides)
        ours = partial(ps.evaluate, ps.paper_protocol(script.__name__), *labelled)
        found, expected = ours(), script(*sides)
        figures = [found[name] for name in ("psnr", "ssim", "ws_psnr", "ws_ssim") if name in found]
        np.testing.assert_allclose(figures, expected, rtol=1e-4)  # the scripts sum in float32
        times = best_times(ours, partial(script, *sides), repeat=3, warm=False)
        yield faster(f"The preset {script.__name__} at 2048x1024, against its script", *times, 3)
