"""Inputs for plots, and ways to read a plot back."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

NAMES = ["<script>alert(1)</script>", "=1+1", "[red]", "$x_1$", "_a", r"$\frac{$"]


def panoramas(rng, shape=(24, 48), **labels):
    """A prediction and a reference with masks of all three kinds, and NaN under them."""
    support, true_ok, predicted_ok = (rng.random(shape) > 0.15 for _ in range(3))
    true = rng.uniform(1, 9, shape)
    predicted = 1.7 * true * rng.uniform(0.8, 1.3, shape)
    return (
        ps.erp(
            np.where(predicted_ok, predicted, np.nan),
            valid=predicted_ok,
            confidence=rng.random(shape),
            units="m",
            **labels,
        ),
        ps.erp(
            np.where(true_ok, true, np.nan), valid=true_ok, support=support, units="m", **labels
        ),
    )


def ranges(errors, samples, present=None, **options):
    """A range result whose samples have the given mae and abs_rel."""
    reference = ps.erp(np.ones((len(samples), 4, 8)), samples=samples, units="m")
    prediction = reference.assign(value=reference.value + np.reshape(errors, (-1, 1, 1)))
    prediction = prediction.isel(sample=slice(present))
    return ps.range_metrics(prediction, reference, on_error="record", **options)


def poses(degrees, count):
    """A pose result of ``count`` samples, of which the first are off by some angles."""
    ids = [f"pair{i}" for i in range(count)]
    turned = Rotation.from_rotvec(np.outer(degrees, [0, 0, 1]), degrees=True).as_matrix()
    reference = ps.poses([np.eye(3)] * count, samples=ids)
    return ps.pose_metrics(ps.poses(turned, samples=ids[: len(degrees)]), reference)


def point_inputs(xyz, errors, ids=None, tolerance=2, **frozen):
    """Predictions that are off along x, and missing where the error is NaN, with their spec."""
    xyz, errors = np.asarray(xyz, float), np.asarray(errors, float)
    ids = np.array(ids or [f"t{i}" for i in range(len(errors))])
    spec = ps.freeze_spec(
        ids, xyz, volume_root="scan", tolerance_voxels=tolerance, fit_ids=["fit"], **frozen
    )
    kept = ~np.isnan(errors)
    moved = xyz[kept] + np.outer(errors[kept], [1, 0, 0])
    found = ps.make_predictions(
        spec, ids[kept], moved, checkpoint_sha256="0" * 64, used_fit_ids=["fit"]
    )
    return found, spec


def points(*arguments, **options):
    return ps.point_residuals(*point_inputs(*arguments, **options))


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def svg_texts(svg):
    """Each piece of text of a picture. Mathematics would come in several pieces."""
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


class Page(HTMLParser):
    """The tags, attributes, table rows and text of some HTML."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text, self._in_cell = set(), [], [], "", False
        self.feed(source)
        pictures = re.findall(r'"data:image/svg\+xml;base64,([^"]+)"', source)
        self.pictures = [svg_texts(base64.b64decode(picture)) for picture in pictures]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag in ("b", "u", "wbr"):
            return
        self._in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])
        if self._in_cell:
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag in ("b", "u")

    def handle_data(self, data):
        self.text += data + "\n"
        if self._in_cell:
            self.rows[-1][-1] += data
