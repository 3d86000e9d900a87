"""Plots, overviews and reports.

A plot takes ``ax=None`` and returns its matplotlib axes. None shows a window or changes a setting
of matplotlib. The public names are listed in ``__init__.pyi``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
