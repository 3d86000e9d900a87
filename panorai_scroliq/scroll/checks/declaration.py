"""The evaluators that need no annotations: a surface's own checks, and its support in a volume."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ... import scroll
from ...core.metrics import Better, Metric, Share, Statistic, Sums, coverage, quotient, ratio
from ...core.options import OF_VERDICTS, Options, digits, integer, number, sequence
from ...runs.evaluator import Evaluator, Inputs
from .. import checks
from ..declaration import CONTROL_DRAWS, MAX_DRAWS

MAX_REACH = 1000
"""How far from a surface, in voxels, a gap or a sample may be looked for."""
MIN_VOLUME_SCALE = 1 / 16
MIN_ENCLOSED = 100
CROSSINGS = {
    "self_crossing": "a face of the same mesh",
    "between_crossing": "a face of another mesh",
    "overlap_crossing": "a face, where an overlap mask holds one of the two",
}
"""The kinds of crossing, in the search's order, by what a face passes through."""
MAX_DISTORTION = 0.05
"""How far from 1 the singular values of an isometric face may be."""


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Options):
    """What counts as a gap, and how large a voxel is."""

    always_written = ("min_gap", "max_gap", "voxel_um")

    min_gap: float = 2.0
    """A face with another layer nearer than this, in voxels, is doubled."""
    max_gap: float = 100.0
    """How far to look for another layer, in voxels."""
    voxel_um: float | None = None
    """The size of a base-resolution voxel in microns, if the meshes have no stamp."""
    min_isometric: float | None = field(default=None, metadata=OF_VERDICTS | {"may_differ": True})
    """Fail unless this share of the area, from 0 to 1, is flattened with lengths within 5%."""
    texture_size: Sequence[float] | None = None
    """The flat sheet's width and height in base voxels, for an OBJ whose texture coordinates run
    from 0 to 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("min_gap", number, 0)
        self._check("max_gap", number, self.min_gap, MAX_REACH)
        self._check("voxel_um", number, 0, 1e6, above=True)
        self._check("min_isometric", number, 0, 1)
        self._check("texture_size", _width_and_height)

    def steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        yield f"look for another layer up to {digits(self.max_gap)} voxels from each face"
        yield f"count a face as doubled if one is nearer than {digits(self.min_gap)} voxels"
        if self.voxel_um:
            yield f"take a voxel to be {digits(self.voxel_um)} µm wide"
        if self.texture_size:
            yield f"take a texture to span {digits(self.texture_size, ' × ')} voxels"
        if self.min_isometric is not None:
            yield f"require a share of {digits(self.min_isometric)} of the area to be isometric"


def _width_and_height(name: str, given: Any) -> tuple[float, ...]:
    return tuple(number(name, side, 1, 1e12) for side in sequence(name, given, 2))


def factors_by_axis(name: str, given: Any) -> tuple[float, ...]:
    """Check one factor, or one for each of z, y and x."""
    values = (given,) if isinstance(given, Real) else sequence(name, given)
    values = sequence(name, values * 3 if len(values) == 1 else values, 3)
    return tuple(number(name, value, MIN_VOLUME_SCALE, 1024) for value in values)


@dataclass(frozen=True, kw_only=True)
class SupportOptions(Options):
    """What counts as sheet in a volume, and how the control is drawn."""

    always_written = ("threshold", "tolerance", "volume_level", "control_draws", "control_seed")

    threshold: float
    """A stored value above this marks sheet."""
    tolerance: float
    """How far along the normal to look on each side, in base voxels."""
    volume_level: int = 0
    """The level of the volume's pyramid. Each level of a plain array doubles its voxel's size."""
    volume_scale: Sequence[float] | None = None
    """How many base voxels a voxel of the volume's first level spans, if the volume does not say:
    one number, or three for z, y and x."""
    control_draws: int = CONTROL_DRAWS
    """How many displacements, of up to four tolerances, the control averages."""
    control_seed: int = 0
    """Their seed, and that of the voxels that are drawn."""
    explained_samples: int = field(default=50_000, metadata={"before": 0, "may_differ": True})
    """How many voxels to draw between the surface's layers, for explained_share. 0 skips it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("threshold", number)
        self._check("tolerance", number, 0, MAX_REACH / 5, above=True)
        self._check("volume_level", integer, 0, 10)
        self._check("volume_scale", factors_by_axis)
        self._check("control_draws", integer, 1, MAX_DRAWS)
        self._check("control_seed", integer, 0, 2**53)
        self._check("explained_samples", integer, 0, 2_000_000)
        if self.metrics is not None:  # a share is never shown without its control
            self._set(metrics=tuple(dict.fromkeys([*self.metrics, "control_share"])))

    def steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        if self.volume_scale:
            yield f"take a voxel of the volume to span {digits(self.volume_scale, ' × ')} voxels"
        yield (
            f"count a point as supported if level {self.volume_level} of the volume exceeds "
            f"{digits(self.threshold)} within {digits(self.tolerance)} voxels along its normal"
        )
        yield (
            f"estimate chance from {self.control_draws} random displacements "
            f"(seed {self.control_seed})"
        )
        if self.explained_samples:
            yield (
                f"draw about {self.explained_samples:,} voxels between the surface's layers, and "
                "count those above the threshold as explained if they are within the tolerance"
            )


_BESIDE_RIVALS = Share("area", None, slack=0.05)
"""Cutting away a surface's faults must win no rank, and only a rival's area shows the cut."""


def _share(name: str, definition: str, better: Better, part: str, **more: Any) -> Metric:
    formula = quotient(part, "area")
    return Metric(
        name, definition, "", better, formula, share=_BESIDE_RIVALS if better else None, **more
    )


def _total(name: str, definition: str, better: Better, statistic: str, **more: Any) -> Metric:
    return Metric(name, definition, "", better, lambda sums: sums[statistic] * 1.0, **more)


_AREA = Statistic("area", "valid area, in square voxels")
_STRETCH = "percentile of a grid edge's length over the median of its direction"


def _of_all(part: str, lacking: str) -> Callable[[Sums], Any]:
    """Divide by the area, unless some was not measured: leaving a scale out must win nothing."""
    return lambda sums: ratio(sums[part], sums["area"] * (sums[lacking] == 0))


_of_flattening = partial(Metric, default=False, unasked=True, share=_BESIDE_RIVALS)
ISOMETRY_METRICS = (
    _of_flattening(
        "isometric_area_share",
        "share of the area whose two singular values, from flat to 3D, are within 5% of 1",
        "",
        "higher",
        _of_all("isometric_area", "unscaled_area"),
        heading="isometric area",
    ),
    _of_flattening(
        "scale_ratio", "median of the root of their product", "", None, heading="scale ratio"
    ),
    _of_flattening(
        "angle_error_deg",
        "mean by area of how far the flat sheet's axes are from a right angle in 3D",
        "degrees",
        "lower",
        _of_all("angle_error", "unmapped_area"),
        heading="angle error",
    ),
    _of_flattening(
        "folded_area_share",
        "share of the area that faces against a neighbour",
        "",
        "lower",
        _of_all("folded_area", "unmapped_area"),
        heading="folded area",
    ),
)
CHECK_METRICS = (
    _share(
        "sound_area_share",
        "share that neither crosses nor doubles",
        "higher",
        "sound_area",
        default=False,
        unasked=True,
    ),
    _total("area_voxels2", "valid area", "higher", "area", heading="area (voxels²)"),
    Metric(
        "area_cm2",
        "valid area, where the voxel's size is known",
        "",
        "higher",
        lambda sums: ratio(sums["metric_area"], np.sign(sums["metric_area"])),
        heading="area (cm²)",
    ),
    _total(
        "crossing_faces",
        "triangles that pass through another",
        "lower",
        "crossing_count",
        share=_BESIDE_RIVALS,
        is_count=True,
    ),
    _share("crossing_area_share", "their share of the area", "lower", "crossing_area"),
    *(
        _total(
            f"{kind}_faces",
            f"triangles that pass through {what}",
            None,  # cutting a mesh in two would turn one kind into another
            f"{kind}_count",
            default=False,
            unasked=True,
            is_count=True,
            heading=f"{kind.replace('_', '-')} faces",
        )
        for kind, what in CROSSINGS.items()
    ),
    Metric("median_gap_voxels", "median by area of the gaps that there are", "voxels", None),
    _share(
        "doubled_area_share", "share of the area with a gap under min_gap", "lower", "doubled_area"
    ),
    *ISOMETRY_METRICS,
    Metric("stretch_p05", f"5th {_STRETCH}", "", None, superseded_by="isometric_area_share"),
    Metric("stretch_p95", f"95th {_STRETCH}", "", None, superseded_by="isometric_area_share"),
    replace(
        coverage("share of the area that no overlap mask excuses", "area", "area"),
        formula=lambda sums: ratio(sums["area"] - sums.get("excused_area", 0), sums["area"], 0.0),
    ),
)
CHECK = Evaluator(
    "check",
    CheckOptions,
    lambda _: CHECK_METRICS,
    (
        _AREA,
        Statistic("metric_area", "that area in square centimetres, or 0"),
        Statistic("crossing_count", "triangles that pass through another", counts=True),
        Statistic("crossing_area", "their area"),
        Statistic("doubled_area", "area with a gap under min_gap"),
        Statistic("sound_area", "area that neither crosses nor doubles"),
        Statistic("excused_area", "area that is sound only by an overlap mask"),
        *(
            Statistic(f"{k}_count", f"triangles through {v}", counts=True)
            for k, v in CROSSINGS.items()
        ),
        Statistic("isometric_area", "area that is flattened with lengths within 5%"),
        Statistic("unscaled_area", "area whose flat size is not known"),
        Statistic("angle_error", "sum of area × angle error"),
        Statistic("folded_area", "area that faces against a neighbour"),
        Statistic("unmapped_area", "area with neither a grid nor texture coordinates"),
    ),
    function=lambda: checks.surface_checks,
    inputs=Inputs(sides=("prediction",), digests=lambda: checks.surface_digest),
    command="scroll check",
    subject="a surface's crossings, gaps and flattening",
    run=lambda: checks.SurfaceRun,
    headline="doubled_area_share",
    limitations=("A surface that neither crosses nor doubles itself may still follow no sheet.",),
    verdicts=lambda: checks.check_findings,
    views=lambda: scroll.WholeSurfaceViews,
)

SUPPORT_METRICS = (
    _share(
        "supported_share",
        "share of the area with a sample above the threshold within the tolerance",
        "higher",
        "supported_area",
        companions=("control_share",),
    ),
    _share(
        "control_share", "the same for displaced vertices: what chance gets", None, "control_area"
    ),
    coverage("share of the area that lies inside the volume", "inside_area", "area"),
)


def share_of(part: str, sums: Sums) -> Any:
    """Return a share of the enclosed sheet. It is undefined for a sliver, as at one wrap's seam."""
    return ratio(sums[part], sums["enclosed_sheet"] * (sums["enclosed_sheet"] >= MIN_ENCLOSED))


def interval_of(part: str, sums: Sums) -> tuple[Any, Any]:
    """Return Wilson's 95% interval of a share of the enclosed sheet. A full count has no width."""
    share, k = share_of(part, sums), ratio(1.96**2, sums["sheet_samples"], 0.0)
    half = np.sqrt(k * share * (1 - share) + k * k / 4)
    return (share + k / 2 - half) / (1 + k), (share + k / 2 + half) / (1 + k)


def _of_sheet(name: str, definition: str, better: Better, part: str, **more: Any) -> Metric:
    # Cutting a fit back shrinks its span, which only a rival's shows.
    share = Share("enclosed_sheet", None, slack=0.1) if better else None
    return Metric(name, definition, "", better, partial(share_of, part), share=share, **more)


_EXPLAINED = (
    _of_sheet(
        "explained_share",
        "share of the voxels above the threshold between its layers that are within the tolerance",
        "higher",
        "explained_sheet",
        companions=("explained_control", "enclosed_voxels"),
        heading="explained share",
    ),
    *(
        Metric(
            f"explained_{end}",
            f"the {end} end of its 95% interval from sampling",
            "",
            None,
            partial(lambda i, sums: interval_of("explained_sheet", sums)[i], i),
            heading=f"explained, {end}",
        )
        for i, end in enumerate(("low", "high"))
    ),
    _of_sheet(
        "explained_control",
        "the same for displaced voxels: what chance gets",
        None,
        "control_sheet",
        heading="explained by chance",
    ),
    _of_sheet(
        "missed_share",
        "share of those voxels whose sheet does not reach to within the tolerance",
        "lower",
        "missed_sheet",
        heading="missed share",
    ),
    _total(
        "enclosed_voxels",
        "how many such voxels there are, at the volume's level",
        None,
        "enclosed_sheet",
        heading="enclosed sheet (voxels)",
        is_count=True,
    ),
)
EXPLAINED_METRICS = tuple(replace(m, default=False, unasked=True) for m in _EXPLAINED)
SUPPORT = Evaluator(
    "support",
    SupportOptions,
    lambda options: SUPPORT_METRICS + (EXPLAINED_METRICS if options.explained_samples else ()),
    (
        _AREA,
        Statistic("inside_area", "area inside the volume"),
        Statistic("supported_area", "area that is supported"),
        Statistic("control_area", "the same when displaced, as the mean of the draws"),
        Statistic("enclosed_sheet", "voxels above the threshold between the surface's layers"),
        Statistic("explained_sheet", "those within the tolerance of the surface"),
        Statistic("control_sheet", "the same when displaced, as the mean of the draws"),
        Statistic("missed_sheet", "those whose sheet does not reach to within the tolerance"),
        Statistic("sheet_samples", "how many of them were drawn, or 0 if all count", counts=True),
    ),
    function=lambda: checks.volume_support,
    inputs=Inputs(
        source=lambda: checks.VolumeSource,
        digests=lambda: checks.surface_or_volume_digest,
        equivalent_digests=lambda: checks.address_digest,
    ),
    command="scroll support",
    subject="a surface's support in a volume",
    example="--threshold 128 --tolerance 2",
    run=lambda: checks.SurfaceRun,
    limitations=(
        "Support shows that a surface lies on some sheet, not on the right one. A network that "
        "guided the fit is no independent witness.",
    ),
    verdicts=lambda: checks.support_findings,
    views=lambda: scroll.WholeSurfaceViews,
)
