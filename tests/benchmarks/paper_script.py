"""The baseline for speed: a plain float32 loop of the kind that a depth paper ships.

    python paper_script.py PREDICTIONS REFERENCES [median]

References are 16-bit PNGs in millimetres, and predictions are npy files of the same names.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

METRICS = ["mae", "abs_rel", "sq_rel", "rmse", "rmse_log10", "log10", "delta1", "delta2", "delta3"]


def figures(prediction, reference, median=False):
    mask = (reference > 0) & (reference <= 10)
    p, r = prediction[mask], reference[mask]
    if median:
        p = p * (np.median(r) / np.median(p))
    p, r = np.clip(p, 0.1, 10), np.clip(r, 0.1, 10)
    difference = np.abs(p - r)
    log_difference = np.abs(np.log10(p) - np.log10(r))
    worse_ratio = np.maximum(p / r, r / p)
    return [
        np.mean(difference),
        np.mean(difference / r),
        np.mean(difference**2 / r),
        np.sqrt(np.mean(difference**2)),
        np.sqrt(np.mean(log_difference**2)),
        np.mean(log_difference),
        *(np.mean(worse_ratio < 1.25**power) for power in (1, 2, 3)),
    ]


def main(predictions, references, median=False):
    rows = []
    for file in sorted(Path(references).glob("*.png")):
        reference = np.asarray(Image.open(file), np.float32) / 1000
        rows.append(figures(np.load(Path(predictions) / f"{file.stem}.npy"), reference, median))
    print(json.dumps(dict(zip(METRICS, np.mean(rows, axis=0, dtype=float), strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
