"""Plots, overviews and reports.

A plot takes ``ax=None`` and returns its matplotlib axes. `gallery` returns a figure. None shows a
window or changes a setting of matplotlib.
"""

from .api.gallery import gallery
from .api.reports import comparison, error_by_latitude, overview, progress, write_report
from .scroll.plots.cuts import cut
from .scroll.plots.rates import examined, rate_by
from .scroll.plots.residuals import residual_cross_section, residual_curve, residuals_along_z
from .scroll.plots.unrolling import unrolled
from .sphere.layouts.plots import floor_plan
from .sphere.normals.plots import angle_map
from .sphere.poses.plots import pose_recall
from .sphere.ranges.plots import error_by_confidence, error_map
from .sphere.regions.plots import boundary_map, region_map

__all__ = [
    "angle_map",
    "boundary_map",
    "comparison",
    "cut",
    "error_by_confidence",
    "error_by_latitude",
    "error_map",
    "examined",
    "floor_plan",
    "gallery",
    "overview",
    "pose_recall",
    "progress",
    "rate_by",
    "region_map",
    "residual_cross_section",
    "residual_curve",
    "residuals_along_z",
    "unrolled",
    "write_report",
]
