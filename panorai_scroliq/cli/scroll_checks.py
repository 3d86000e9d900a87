"""``scroll separation``, ``scroll control`` and ``scroll sheets``: one kind of evidence each."""

from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.options import number
from ..io.files import require_new, write_new
from ..io.tables import Table, as_csv
from .output import Output
from .running import Engine
from .scroll_findings import control_finding, separation_finding, sheets_finding, show
from .scroll_flags import MIN_DISTANCE, Control, Fit, MaybeSeveral, Several, Validity

if TYPE_CHECKING:
    import xarray as xr


def separation(
    *,
    spec: str,
    inputs: Several,
    level: int,
    min_distance: float = MIN_DISTANCE,
    validity: Validity = "tifxyz",
    out: str | None = None,
    output: Output = Output(),
    engine: Engine = Engine(),
) -> int:
    """Measure each target's exact distance to the nearest input of the fit.

    Parameters
    ----------
    spec
        The frozen targets, as JSON or a store.
    inputs
        What the fit was given: point collections, CSV points, meshes, or folders of them.
    level
        The pyramid level of the inputs' coordinates; 0 is base resolution.
    min_distance
        Exit 1 if a target is nearer than this, in voxels.
    out
        A new CSV file for the distance of each target.
    """
    from .. import read_spec, separation
    from ..io.fit_inputs import FitInputs

    number("--min-distance", min_distance, 0)
    if out is not None:
        require_new(out)
    with engine.running("Measuring"):
        targets = read_spec(spec)
        given = FitInputs.read(inputs, targets.attrs["volume_root"], level, validity)
        distance = separation(given.both, targets).compute()
        _write_rows(targets.assign(separation_voxels=distance), ("id", "separation_voxels"), out)
        finding = separation_finding(distance, targets["id"], min_distance)
    return show([finding], output)


def control(
    *,
    spec: str,
    surface: MaybeSeveral = None,
    volume_root: str | None = None,
    level: int | None = None,
    validity: Validity = "tifxyz",
    predictions: str | None = None,
    displaced: Control = Control(),
    output: Output = Output(),
    engine: Engine = Engine(),
) -> int:
    """Compare the rate within tolerance with the rate that chance would get.

    Parameters
    ----------
    spec
        The frozen targets, as JSON or a store.
    surface
        A fit's meshes. Each target moves along their normal, and is matched again.
    volume_root
        The scan that the meshes lie in, spelled as in the spec.
    level
        The pyramid level of the meshes' coordinates; 0 is base resolution.
    predictions
        Predicted points, in place of meshes. Each moves in a random direction.
    """
    from .. import displaced_control, read_predictions, read_spec

    displaced.options()
    fit = None
    if surface and volume_root is not None and level is not None:
        fit = Fit(surface=surface, volume_root=volume_root, level=level, validity=validity)
    if (surface and predictions) or not (fit or predictions):
        raise InputError("Give either --predictions, or --surface with --volume-root and --level.")
    with engine.running():
        targets = read_spec(spec)
        result = displaced_control(
            fit.read() if fit else read_predictions(str(predictions)),
            targets,
            distance=displaced.distance,
            draws=displaced.draws,
            seed=displaced.seed,
        )
        figures = result.drop_dims(["target", "axis"]).compute()
    return show([control_finding(figures, displaced)], output)


def sheets(
    *,
    spec: str,
    fit: Fit,
    out: str | None = None,
    output: Output = Output(),
    engine: Engine = Engine(),
) -> int:
    """Check that consecutive targets of a collection lie the annotated number of windings apart.

    Parameters
    ----------
    spec
        The frozen targets, with their collections.
    out
        A new CSV file for the outcome of each pair.
    """
    from .. import read_spec, sheet_pairs, summarize

    if out is not None:
        require_new(out)
    with engine.running():
        targets = read_spec(spec)
        result = sheet_pairs(fit.read(), targets).compute()
        finding = sheets_finding(summarize(result))
    columns = ("first_id", "second_id", "outcome", "reference_windings", "predicted_windings")
    _write_rows(result, columns, out)
    return show([finding], output)


def _write_rows(dataset: "xr.Dataset", columns: tuple[str, ...], out: str | None) -> None:
    if out is not None:
        rows = list(zip(*(dataset[name].values.tolist() for name in columns), strict=True))
        write_new(out, as_csv(Table(columns, rows)).encode())
