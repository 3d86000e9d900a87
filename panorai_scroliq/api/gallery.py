"""The figure of a paper that shows some samples, and the photographs that it and a report take."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, cast

import xarray as xr
from matplotlib.figure import Figure

from ..core.errors import InputError, InputTypeError, some
from ..core.options import number, sequence
from ..core.pairing import MODEL, as_dataset, naming_model
from ..core.protocol import EvaluationProtocol
from ..io.paths.files import Location
from ..registry import KNOWN, panorama_evaluator
from ..report.inputs import PICTURED, WithInputs, select
from ..report.runs import sample_scalar
from ..report.views import views_of
from ..runs.results import OnError
from ..runs.run import as_run, row_labels, with_rows
from ..runs.sources import with_spelling
from ..runs.stacks import RUN_DIMS
from ..sphere.panoramas.dataset import PanoramaData
from ..sphere.panoramas.planes import set_up, settled
from ..sphere.panoramas.plots import maps
from ..sphere.panoramas.plots.gallery import Gallery, PanoramaViews
from ..sphere.panoramas.plots.printing import DPI, Layout, printed
from ..sphere.panoramas.scenes import whole_scenes
from ..sphere.panoramas.scoring import score
from .planes import terms_for
from .readers import read_panoramas

MAX_PANELS = 400


def gallery(
    predictions: Mapping[str, PanoramaData] | PanoramaData,
    reference: PanoramaData,
    *,
    samples: Sequence[Any] | Mapping[Any, str] | None = None,
    images: PanoramaData | Location | None = None,
    protocol: EvaluationProtocol | str | None = None,
    metric: str | Callable[..., Any] | None = None,
    limits: tuple[float, float] | None = None,
    vmax: float | None = None,
    width: float = 7.0,
    **options: Any,
) -> Figure:
    """Draw a row for each sample: its image, its reference, and each model's prediction and error.

    They show as they are scored, on shared scales, and only these samples are read. Errors lie
    below the predictions where there is no room beside them. Print the figure at its own size:
    its type is then of 7 and 8 points, and its pictures have about 300 dpi.

    Parameters
    ----------
    predictions
        One prediction, a mapping of names to such, or one over the dimension ``model``.
    reference, protocol, **options
        As in `as_scored`.
    samples
        The labels to show, by default the first three. A mapping gives each the name to print,
        which may be empty.
    images
        The photographs, of any size: a dataset with the same labels, or a folder of them.
    metric
        The figure in each error's corner, if not the headline: a name or your own function.
        The error of range is relative, unless this is a length such as ``rmse``.
    limits, vmax
        The ends of the scale of range, and the end of that of errors. By default 1% of the area
        lies beyond each.
    width
        In inches. The default spans a two-column page, and 3.3 one column.

    Returns
    -------
    matplotlib.figure.Figure
        Its ``savefig`` embeds TrueType fonts, as publishers ask. Each panel's axes have a label
        such as ``"hall: reference"``.

    Examples
    --------
    >>> reference = ps.erp(np.ones((2, 4, 8)), samples=["hall", "yard"], units="m")
    >>> models = {"old": reference.value * 1.5, "new": reference.value * 1.1}
    >>> figure = ps.plot.gallery(models, reference, samples=["yard"], max_range=10)
    >>> [text.get_text() for ax in figure.axes for text in ax.texts]
    ['0.500', '0.100']
    """
    terms, models = terms_for(reference, protocol, options), _by_model(predictions)
    evaluator = panorama_evaluator(terms.evaluator.name)
    reference = settled(terms, reference)
    names = _names(samples, reference)
    if (panels := len(names) * (2 + 2 * len(models))) > MAX_PANELS:
        raise InputError(
            f"These are {panels:,} panels, and a figure takes {MAX_PANELS}. Give fewer."
        )
    width = number("width", width, 2, 100)
    layout = Layout(width, len(models), images is not None, any(names.values()))
    labels = list(names)
    if (images := photographs(images, [reference])) is not None:
        images = select(with_spelling(images, labels), labels, "The dataset of images")
    truth = select(reference, labels, "The reference")
    idle = {
        "coverage",
        *(own.name for own in terms.options.added()[0]),
    }  # which may lack their code
    usual = [name for name in terms.options.metrics or () if name not in idle] or None
    chosen = maps.whole_sphere(terms.options, usual if metric is None else [metric])
    shown = {}
    for model, prediction in models.items():
        prediction = with_spelling(with_rows(prediction), labels).assign_attrs({MODEL: model})
        own = [row for row, label in enumerate(row_labels(prediction)) if label in names]
        if not own:
            raise InputError(
                f"The prediction {model!r} has none of {some(labels)}, but "
                f"{some(row_labels(prediction))}. Label it as the reference is."
            )
        with naming_model(prediction):
            sides = prediction.isel(sample=own), truth
            if scene := chosen.joined_by:  # whose other samples may fail
                sides = tuple(whole_scenes(prediction, reference, scene, labels))
            on_error: OnError = "record" if scene else "raise"
            run = as_run(score(*set_up(evaluator, *sides, chosen), on_error), KNOWN)
            run.require_one_model()
            shown[model] = WithInputs(run := run.load(), sides, images)
    if lacking := [n for n in labels if all(one.status(n) != "ok" for one in shown.values())]:
        raise InputError(f"No prediction has the sample {some(lacking)}. Choose other samples.")
    look = cast(PanoramaViews, views_of(run)).look(run, scalar := sample_scalar(run))
    found = Gallery.of(shown, labels, look, round(1.2 * DPI * layout.panel))
    if vmax is not None:
        found = replace(
            found, errors=replace(found.errors, high=number("vmax", vmax, 0, above=True))
        )
    if limits is not None:
        if found.values is None:
            raise InputError(f"A gallery of {evaluator.name} has no scale. Leave limits out.")
        low, high = sequence("limits", limits, 2)
        high = number("The end of limits", high, low := number("limits", low), above=True)
        found = replace(found, values=replace(found.values, low=low, high=high))
    return printed(found, shown, names, scalar, layout)


def _by_model(predictions: Any) -> dict[str, xr.Dataset]:
    if isinstance(predictions, PanoramaData):
        dim = next((dim for dim in RUN_DIMS if dim in predictions.dims), None)
        named = enumerate(predictions.get_index(dim)) if dim else ()
        own = {name: predictions.isel({dim: i}, drop=True) for i, name in named}
        predictions = own or {"Prediction": predictions}
    if not isinstance(predictions, Mapping) or not predictions:
        raise InputTypeError(
            f"predictions is {predictions!r:.60}. Give one dataset from ps.erp, or several by "
            'name, as in {"ours": prediction}.'
        )
    return {
        str(name): as_dataset(one, f"prediction {name!r}", "value", "ps.erp")
        for name, one in predictions.items()
    }


def _names(samples: Any, reference: xr.Dataset) -> dict[str, str]:
    """Return what to print beside each label."""
    if reference.sizes.get("sample", 1) > 1 and "sample" not in reference.coords:
        raise InputError("The reference's samples have no labels. Give ps.erp(..., samples=).")
    if samples is None:
        is_named = "sample" in reference.coords
        return {label: label * is_named for label in row_labels(reference)[:PICTURED]}
    if isinstance(samples, Mapping):
        names = {str(label): str(name or "") for label, name in samples.items()}
    else:
        is_one = isinstance(samples, str) or not isinstance(samples, Iterable)
        names = {
            str(label): str(label)
            for label in ([samples] if is_one else getattr(samples, "values", samples))
        }
    if not names:
        raise InputError("samples is empty. Give the labels to show, or leave it out.")
    return names


def photographs(images: Any, references: Iterable[Any], pattern: str | None = None) -> Any:
    """Open a path of images, as a public dataset's if a reference is one, or check a dataset."""
    if not isinstance(images, str | PathLike):
        return None if images is None else as_dataset(images, "image", "value", "ps.erp")
    readings = (getattr(one, "attrs", {}).get("reading") or {} for one in references)
    public = None if pattern else next(filter(None, (r.get("dataset") for r in readings)), None)
    return read_panoramas(images, kind="image", dataset=public, pattern=pattern)
