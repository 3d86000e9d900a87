"""The command ``freeze``."""

from functools import partial
from typing import Any, Literal

from cyclopts import App

from ..core.errors import InputError
from ..core.evaluator import Evaluator
from ..io.paths.files import require_new, write_new
from .cluster import Cluster
from .flags import add_commands, option_flags, reading_flags, source_of
from .output import tell

app = App(name="freeze", help="Write a protocol, before any held-out result is opened.")


def _freeze(
    evaluator: Evaluator,
    *,
    out: str,
    protocol_id: str,
    version: int = 1,
    split: str | None = None,
    reference: str | None = None,
    samples: str | None = None,
    pairs: str | None = None,
    how: Literal["mean", "pooled"] | None = None,
    paper: str | None = None,
    cluster: Cluster = Cluster(),
    **flags: Any,
) -> int:
    """Freeze how {evaluator} predictions are scored, and print the fingerprint.

    Parameters
    ----------
    out
        The new JSON file.
    protocol_id
        The protocol's name.
    version
        Its version.
    split
        The name of the split, such as test.
    reference
        Pin this reference: its labels, and the digest of its content.
    samples
        A split file that selects among the reference's samples.
    pairs
        A file with two labels on each line: the reference is their relative poses.
    how
        The averaging that summaries and comparisons take by default.
    paper
        Start from this preset, which the other options change.
    """
    from ..evidence.protocols.freezing import freeze_protocol
    from ..evidence.protocols.papers import paper_protocol

    require_new(out)
    reading = reading_flags(evaluator, "reference").given(flags)
    choices: dict[str, Any] = {"protocol_id": protocol_id, "version": version, "split": split}
    choices |= option_flags(evaluator).given(flags) | {"reference_reading": reading or None}
    choices |= {"how": how} if how else {}
    frozen = partial(paper_protocol, paper) if paper else partial(freeze_protocol, evaluator.name)
    protocol = frozen(**choices)
    if reference is not None:
        with cluster.running("Reading the reference"):
            pinned = source_of(evaluator, "reference", reference, flags | {"pairs": pairs})
            protocol = frozen(reference=pinned.as_reference(samples, {}), **choices)
    elif samples or pairs:
        raise InputError("A split selects among the reference's samples. Give --reference too.")
    write_new(out, protocol.to_json().encode())
    tell(f"Wrote {out}. Commit it, or its fingerprint:")
    print(protocol.fingerprint)
    return 0


add_commands(app, _freeze, ["reference"], version_flags=[])
