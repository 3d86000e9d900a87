"""Public datasets by name, for any evaluator."""

from typing import Any, cast

import xarray as xr

from ..core.evaluator import Deferred, resolve
from ..presets.datasets import dataset_named
from ..registry import EVALUATORS
from ..sphere.panoramas.declaration import Panoramas
from .paths.files import Location, StorageOptions
from .paths.splits import Samples
from .pictures.panoramas import Selection, open_panoramas, tree_at
from .sources import Reference


def read_dataset(
    name: str,
    root: Location,
    *,
    kind: str = "range",
    split: str | None = None,
    samples: Samples | None = None,
    predictions: Location | None = None,
    storage_options: StorageOptions = None,
    **reading: Any,
) -> xr.Dataset:
    """Read the reference of a public dataset as it was downloaded, or a model's files for it.

    The name fixes the files, their encoding, the labels and the coordinates to group by, such as
    ``house``. ``panorai-scroliq datasets`` lists the names.

    Parameters
    ----------
    name, root
        Such as ``"matterport3d"``, and the folder or URL of its tree.
    kind
        The evaluator that the reference is for.
    split
        An official split, such as ``"test"``.
    samples
        Labels, or a split file as papers ship them: of paths, of houses, or YAML.
    predictions
        Read these files instead, under the labels of the samples that they name. Those outside
        the split are left out.
    storage_options, **reading
        As for `read_panoramas`, such as ``units`` or ``scale`` for the predictions.

    Returns
    -------
    xarray.Dataset
        As the kind's own reader gives it, with the coordinates ``dataset`` and ``split``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> Path("data/2t7WUuJeko7/pano_depth").mkdir(parents=True)
    >>> Image.fromarray(np.uint16([[8000, 0]])).save("data/2t7WUuJeko7/pano_depth/0a.png")
    >>> reference = ps.read_dataset("matterport3d", "data", split="test")
    >>> reference.value.values.tolist(), reference.house.values.tolist()
    ([[[2.0, 0.0]]], ['2t7WUuJeko7'])
    """
    dataset_named(name).kind(kind)
    evaluator = EVALUATORS[kind]
    if not isinstance(evaluator.inputs, Panoramas):
        source, access = (
            resolve(cast(Deferred, evaluator.inputs.source)),
            {"storage_options": storage_options},
        )
        own = {"dataset": name} | (reading if predictions is None else {})
        truth = source(evaluator, str(root), own, {"split": split, **access})
        found = truth.as_reference(samples, {})
        if predictions is None:
            return found
        predicted = source(evaluator, str(predictions), reading, access)
        return predicted.as_prediction(Reference(truth, found, True, {}))
    selection = Selection(samples, split, storage_options=storage_options)
    if predictions is None:
        return open_panoramas(root, kind, {**reading, "dataset": name}, selection)
    tree = tree_at(name, kind, root, storage_options)
    wanted = list(tree.select(samples, split, False, storage_options))
    selection = Selection(wanted, None, True, False, tree, storage_options=storage_options)
    return open_panoramas(predictions, kind, reading, selection)
