"""The readers that serve several evaluators: panoramas of any kind, and public datasets."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import xarray as xr

from ..core.protocol import EvaluationProtocol
from ..io.paths.files import Location, StorageOptions
from ..io.paths.splits import Samples
from ..registry import EVALUATORS, panorama_evaluator
from ..runs.sources import Reference
from ..sphere.datasets.presets import dataset_named
from ..sphere.panoramas.declaration import Panoramas
from ..sphere.panoramas.files.opening import Selection, list_tree, open_panoramas
from ..sphere.panoramas.files.reading import PanoramaReading


def read_dataset(
    name: str,
    root: Location,
    *,
    kind: str = "range",
    split: str | None = None,
    samples: Samples | None = None,
    predictions: Location | None = None,
    protocol: EvaluationProtocol | None = None,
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
        An official split, such as ``"test"``. It must be whole, unless ``samples`` names a part.
    samples
        Labels, or a split file as papers ship them: of paths, of houses, or YAML.
    predictions
        Read these files instead, under the labels of the samples that they name. Those outside
        the split are left out.
    protocol
        The one to be scored under. If 0.1.0 froze it, the dataset is read as that release did.
    storage_options, **reading
        As for `read_panoramas`, such as ``units`` or ``scale`` for the predictions.

    Returns
    -------
    xarray.Dataset
        As the kind's own reader gives it, with the coordinates ``dataset`` and, for a whole
        split, ``split``. ``errata`` counts any samples that were left out as such.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> Path("data/2t7WUuJeko7/pano_depth").mkdir(parents=True)
    >>> Image.fromarray(np.uint16([[8000, 0]])).save("data/2t7WUuJeko7/pano_depth/0a.png")
    >>> reference = ps.read_dataset("matterport3d", "data")
    >>> reference.value.values.tolist(), reference.house.values.tolist()
    ([[[2.0, 0.0]]], ['2t7WUuJeko7'])
    """
    dataset_named(name).kind(kind)
    evaluator, rules = EVALUATORS[kind], protocol.parameters.get("rules", 1) if protocol else 2
    if not isinstance(evaluator.inputs, Panoramas):
        source, access = (
            cast(Any, evaluator.inputs.source)(),
            {"storage_options": storage_options},
        )
        own = {"dataset": name} | (reading if predictions is None else {})
        truth = source(evaluator, str(root), own, {"split": split, **access}, rules=rules)
        found = truth.as_reference(samples, {})
        if predictions is None:
            return found
        predicted = source(evaluator, str(predictions), reading, access)
        return predicted.as_prediction(Reference(truth, found, True, {}))
    selection = Selection(samples, split, storage_options=storage_options)
    reading["rules"] = rules
    if predictions is None:
        return open_panoramas(root, evaluator, {**reading, "dataset": name}, selection)
    tree = list_tree(name, kind, root, storage_options)
    wanted = list(tree.select(samples, split, False, rules > 1, storage_options)[0])
    selection = Selection(wanted, None, True, False, tree, storage_options=storage_options)
    return open_panoramas(predictions, evaluator, reading, selection)


def read_panoramas(
    source: Location,
    *,
    kind: str = "range",
    encoding: str | None = None,
    scale: float | None = None,
    invalid: Sequence[float | str] | float | None = None,
    units: str | None = None,
    pattern: str | None = None,
    samples: Samples | None = None,
    missing_ok: bool = False,
    lat_range: tuple[float, float] | None = None,
    threshold: float | None = None,
    colors: Mapping[Any, int] | Sequence[Any] | Location | None = None,
    key: str | None = None,
    mask: Location | None = None,
    confidence: Location | None = None,
    labels: Mapping[int, int | None] | Location | None = None,
    dataset: str | None = None,
    storage_options: StorageOptions = None,
    **of_kind: Any,
) -> xr.Dataset:
    """Read a file, a folder or a glob of panoramas as a lazy ERP dataset over ``sample``.

    ``value = stored * scale``. Scale and validity are declared, never guessed. Only a few headers
    are read now; a file that is damaged, or differs in size from the others, raises when it is
    computed.

    Parameters
    ----------
    source
        A path or an fsspec URL of PNG, TIFF, JPEG, npy, npz, EXR, PFM, .dpt, HDF5, MATLAB,
        WebP or BMP files. A sample's label is its path below the folder, without the extension.
        Or one (N, H, W) array, labelled by ``samples`` or by position; or a zarr or netCDF dataset.
    kind
        ``"range"`` (float64), ``"region"`` (boolean), ``"class"`` (int32), ``"image"`` or
        ``"normal"``.
    encoding
        How a dataset stores range: ``"stanford2d3d"``, ``"matterport3d"``, ``"structured3d"`` or
        ``"3d60"``. It gives the scale to metres and the invalid values.
    scale
        The factor from stored numbers to values. Integer range needs this or an encoding.
    invalid
        The stored values that mean "no data", which may be NaN and inf.
    units
        The units after scaling, such as ``"m"``.
    pattern
        A regular expression, searched in each path below the folder. Its groups, joined by "_",
        are the label; named groups also become coordinates. Other files are skipped.
    samples
        The labels to read, or a split file with a label, a path or "rgb depth" on each line.
    missing_ok
        Whether to pass over ``samples`` that have no file, as for predictions.
    lat_range
        The outer edges ``(north, south)`` of a band, in degrees. The default is (90, -90), with
        a warning if the files are not 2:1.
    threshold
        For masks with more than two values: stored values above this are inside.
    colors
        For labels stored as colours: ``{(r, g, b): label}``, a list of colours whose positions
        are the labels, or a JSON file of either. A colour may be written ``"#rrggbb"``.
    key
        The array of an npz, HDF5 or MATLAB file, or the channel of an EXR file, if it has several.
    mask, confidence
        Which pixels are valid, and a prediction's confidence: another key of the same files, or
        files that have the same names or labels.
    labels
        For classes: ``"reduce_zero"`` (0 is void, and the rest less 1), or a mapping or JSON file
        from each stored label to its class, or to None for void.
    dataset
        The public dataset whose tree this is, as in `read_dataset`.
    storage_options
        Passed to fsspec, for a URL.
    **of_kind
        What one kind alone declares, such as ``axes="x,-z,y"`` for normals.

    Returns
    -------
    xarray.Dataset
        As `erp` makes it, one sample per chunk. The attr ``reading`` holds what was declared:
        ``read_panoramas(other, kind=kind, **reading)`` reads alike.

    Examples
    --------
    >>> np.save("hall_depth.npy", np.array([[1500, 0]], np.uint16))
    >>> depth = ps.read_panoramas(".", encoding="structured3d", pattern="(.*)_depth")
    >>> hall = depth.sel(sample="hall")
    >>> hall.value.values.tolist(), hall.valid.values.tolist(), depth.units
    ([[1.5, 0.0]], [[True, False]], 'm')
    """
    declared = {name: value for name, value in locals().items() if name in PanoramaReading.names()}
    selection = Selection(samples, missing_ok=missing_ok, storage_options=storage_options)
    return open_panoramas(source, panorama_evaluator(kind), declared | of_kind, selection)
