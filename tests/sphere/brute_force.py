"""The definitions of the panorama metrics, written as plainly as possible."""

from functools import partial

import numpy as np

import panorai_scroliq as ps

sphere = partial(ps.erp, lat_range=(90, -90))
"""Labels a whole panorama of any shape."""


def weights(shape, lat_range=(90, -90), pixel=False):
    edges = np.sin(np.radians(np.linspace(*lat_range, shape[0] + 1)))
    rows = np.ones(shape[0]) if pixel else -np.diff(edges) * 2 * np.pi / shape[1]
    return np.repeat(rows[:, None], shape[1], axis=1)


def mean(values, weight):
    return np.average(values, weights=weight) if len(values) else np.nan


def quantile(values, weight, q):
    return min(v for v in values if weight[values <= v].sum() >= (q - 1e-12) * weight.sum())


def aligned(p, r, w, comparable, method, clip, disparity=False):
    x, y, w = p[comparable], r[comparable], w[comparable]
    if method == "median":
        return p * quantile(y, w, 0.5) / quantile(x, w, 0.5)
    if method == "scale":
        return p * (w * x * y).sum() / (w * x * x).sum()
    if method == "affine":
        return np.polyval(np.polyfit(x, y, 1, w=np.sqrt(w)), p)
    x, inverse = (x, p) if disparity else (1 / x, 1 / p)
    fitted = np.polyval(np.polyfit(x, 1 / y, 1, w=np.sqrt(w)), inverse)
    return 1 / np.clip(fitted, 1 / clip[1], 1 / clip[0])


def range_metrics(p, r, w, supported, valid):
    comparable = supported & valid
    relative = comparable & (r > 0)
    positive = relative & (p > 0)
    error, log = np.abs(p - r), np.log(p[positive] / r[positive])
    with np.errstate(all="ignore"):
        ratio = np.where(p > 0, np.maximum(p / r, r / p), np.inf)[relative]
    found = {
        "coverage": w[comparable].sum() / w[supported].sum(),
        "relative_coverage": w[relative].sum() / w[supported].sum(),
        "log_coverage": w[positive].sum() / w[supported].sum(),
        "mae": mean(error[comparable], w[comparable]),
        "rmse": mean(error[comparable] ** 2, w[comparable]) ** 0.5,
        "mse": mean(error[comparable] ** 2, w[comparable]),
        "abs_rel": mean(error[relative] / r[relative], w[relative]),
        "sq_rel": mean(error[relative] ** 2 / r[relative], w[relative]),
        "rmse_log": mean(log**2, w[positive]) ** 0.5,
        "rmse_log10": mean(np.log10(p[positive] / r[positive]) ** 2, w[positive]) ** 0.5,
        "log10": mean(np.abs(np.log10(p[positive] / r[positive])), w[positive]),
        "silog": 100 * mean((log - mean(log, w[positive])) ** 2, w[positive]) ** 0.5,
        "delta_1.05": mean(ratio < 1.05, w[relative]),
    }
    return found | {f"delta{k}": mean(ratio < 1.25**k, w[relative]) for k in (1, 2, 3)}


def confidence_metrics(confidence, error, w):
    def ranks(values):
        return np.array([(values < v).sum() + ((values == v).sum() + 1) / 2 for v in values])

    covariance = np.cov(ranks(confidence), ranks(error), aweights=w)
    top = confidence >= quantile(confidence, w, 0.75)
    bottom = confidence <= quantile(confidence, w, 0.25)
    return {
        "confidence_error_spearman": covariance[0, 1] / np.sqrt(np.diag(covariance).prod()),
        "top_confidence_quartile_mae": mean(error[top], w[top]),
        "bottom_confidence_quartile_mae": mean(error[bottom], w[bottom]),
    }


def boundary(region, comparable, wraps=True):
    found = np.zeros_like(region)
    height, width = region.shape
    for row, column in np.argwhere(comparable):
        for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            c = c % width if wraps else c
            if 0 <= r < height and 0 <= c < width and comparable[r, c]:
                found[row, column] |= region[r, c] != region[row, column]
    return found


def region_metrics(p, r, w, comparable, lat, lon, tolerance, wraps=True):
    lat, lon = np.meshgrid(np.radians(lat), np.radians(lon), indexing="ij")
    bearing = np.stack([np.cos(lat) * np.sin(lon), np.sin(lat), np.cos(lat) * np.cos(lon)], -1)
    ours, theirs = boundary(p, comparable, wraps), boundary(r, comparable, wraps)
    a, b = bearing[ours][:, None], bearing[theirs][None]
    angle = np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(-1))
    near = np.degrees(angle) <= tolerance + 1e-9
    if near.size:
        precision, recall = mean(near.any(1), w[ours]), mean(near.any(0), w[theirs])
    else:
        precision = recall = float(not ours.any() and not theirs.any())
    union = w[comparable & (p | r)].sum()
    return {
        "iou": w[comparable & p & r].sum() / union if union else 1,
        "boundary_precision": precision,
        "boundary_recall": recall,
        "boundary_f1": 2 * precision * recall / (precision + recall) if precision + recall else 0,
    }


def ssim(p, r, w, comparable, data_range, wraps=True):
    """The weighted mean SSIM of images of (row, column, channel)."""
    offsets = np.arange(-5, 6)
    window = np.exp(-np.add.outer(offsets**2, offsets**2) / 4.5)[..., None]
    window /= window.sum()
    height, width = comparable.shape
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    values, used = [], []
    for row in range(5, height - 5):
        for column in range(width) if wraps else range(5, width - 5):
            at = np.ix_(row + offsets, (column + offsets) % width)
            if comparable[at].all():
                x, y = p[at], r[at]
                mx, my = (window * x).sum((0, 1)), (window * y).sum((0, 1))
                vx, vy, cov = (
                    (window * m).sum((0, 1))
                    for m in ((x - mx) ** 2, (y - my) ** 2, (x - mx) * (y - my))
                )
                above = (2 * mx * my + c1) * (2 * cov + c2)
                values.append(np.mean(above / ((mx**2 + my**2 + c1) * (vx + vy + c2))))
                used.append(w[row, column])
    return mean(values, used)


def assert_close(result, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(result[name], value, rtol=1e-9, atol=1e-10, err_msg=name)
