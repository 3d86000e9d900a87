"""What the tests of held-out points share: the vectors, and small specs and predictions."""

import json
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import panorai_scroliq as ps

CASES = json.loads((Path(__file__).parents[1] / "vectors" / "held_out.json").read_text())["cases"]
TEXT = np.dtypes.StringDType()
FROZEN = {"volume_root": "scan.zarr", "tolerance_voxels": 5, "fit_ids": ["fit-a", "fit-b"]}
FITTED = {"checkpoint_sha256": "0f" * 32, "used_fit_ids": ["fit-a"]}


def case_name(case):
    return case["name"]


def save(path, document):
    path.write_text(json.dumps(document))
    return path


def names(count):
    return np.strings.add("t", np.arange(count).astype(TEXT))


def lazy(values, rows=7):
    return da.from_array(values, (rows, *values.shape[1:]), name=False)


def freeze(ids, xyz, **changes):
    return ps.freeze_spec(ids, xyz, **FROZEN | changes)


def predict(spec, ids, xyz, **changes):
    return ps.make_predictions(spec, ids, xyz, **FITTED | changes)


def summary_of(predictions, spec, by=None):
    return ps.summarize(ps.point_residuals(predictions, spec), by=by)


def unchecked(document, rows):
    """A JSON document as another program would put it in a Dataset: no check, and no digest."""
    entries = document[rows]
    xyz = [entry.get("xyz") or [np.nan] * 3 for entry in entries]
    variables = {
        "id": ("target", np.array([entry["id"] for entry in entries], TEXT)),
        "xyz": (("target", "axis"), np.array(xyz, float) if xyz else np.empty((0, 3))),
    }
    if rows == "predictions":
        for field in ("status", "reason"):
            variables[field] = ("target", np.array([e.get(field, "") for e in entries], TEXT))
    return xr.Dataset(variables, attrs={k: v for k, v in document.items() if k != rows})
