"""The command ``freeze``, which writes a protocol for any evaluator that a command scores."""

import os
from functools import partial
from typing import Any, Literal

from cyclopts import App

from ..core.errors import InputError
from ..io.paths.files import display_path, require_new, write_new
from ..io.paths.readings import as_path
from ..registry import EVALUATORS
from ..runs.citing.presets import preset_named
from ..runs.evaluator import Evaluator
from .flags import evaluator_command, options_of, reading_of, selection_flags, source_of
from .shared import Cluster, tell

app = App(
    name="freeze",
    help="Write a protocol, before any held-out result is opened.\n\n"
    "Example: `panorai-scroliq freeze range --protocol-id ours --out ours.json --max-range 10`",
)


def _freeze(
    *,
    evaluator: Evaluator,
    out: str,
    protocol_id: str,
    version: int = 1,
    split: str | None = None,
    reference: str | None = None,
    dataset: str | None = None,
    samples: str | None = None,
    how: Literal["mean", "pooled"] | None = None,
    paper: str | None = None,
    cluster: Cluster = Cluster(),
    **flags: Any,
) -> int:
    """Freeze how to score {subject}.

    Example: `panorai-scroliq freeze {evaluator} --protocol-id ours --out ours.json{example}`

    Parameters
    ----------
    out
        The new JSON file.
    protocol_id
        The protocol's name.
    version
        Its version.
    split
        The name of the split, such as test. With --dataset and no --samples, its official rule.
    reference
        Pin this reference: its labels, and the digest of its content.
    dataset
        The public dataset that the reference is.
    samples
        A split file that selects among the reference's samples.
    how
        The averaging of its runs, if not the evaluator's own.
    paper
        Start from this preset, which the other options change.
    """
    from ..runs.terms import freeze, freeze_preset

    require_new(out)
    flags |= {"dataset": dataset, "samples": samples}
    reading = reading_of(evaluator, "reference", flags)
    if reference is None and os.path.lexists(mask := reading.get("mask", "")):
        reading["mask"] = as_path(mask)  # with a reference, its reader tells a path from a key
    flags["split"] = split if "dataset" in reading and not samples else None
    choices: dict[str, Any] = {"protocol_id": protocol_id, "version": version, "split": split}
    choices |= options_of(evaluator, flags) | {"reference_reading": reading or None}
    choices |= {"how": how} if how else {}
    preset = preset_named(paper, [evaluator]) if paper else None
    make = partial(freeze_preset, preset) if preset else partial(freeze, evaluator)
    protocol = make(**choices)  # so that a wrong option is refused before the reference is read
    if reference is not None:
        with cluster.running("Reading the reference"):
            source = source_of(evaluator, "reference", reference, flags)
            opened = source.under(evaluator.options_of(protocol.parameters)).as_reference(
                samples, {}
            )
            protocol = make(reference=opened, **source.implied_options(opened) | choices)
    elif samples or selection_flags(evaluator).given(flags).keys() - choices.keys():
        raise InputError("A split selects among the reference's samples. Give --reference too.")
    write_new(out, protocol.to_json().encode())
    tell(f"{protocol.describe()}\nSignature: {protocol.signature}")
    tell(f"Wrote {display_path(out)}. Commit it, or its fingerprint:")
    print(protocol.fingerprint)
    return 0


for one in EVALUATORS.values():
    if one.inputs.source or one.command:
        app.command(evaluator_command(_freeze, one, ["reference"]), name=one.name, version_flags=[])
