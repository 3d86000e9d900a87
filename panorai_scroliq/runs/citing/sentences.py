"""A protocol in the words of a paper's section on methods."""

from ... import __version__
from ...core.options import listed
from ...core.protocol import EvaluationProtocol
from ..terms import Terms
from .signatures import signature_of
from .syntax import spelled

_AVERAGED = {"mean": "averaged over", "pooled": "pooled over"}


def describe(terms: Terms) -> str:
    """Say what is done to the inputs, and then what is reported of which samples."""
    evaluator, options, pins, preset = terms.evaluator, terms.options, terms.pins, terms.preset
    reading = evaluator.reading(pins.reference_reading or {})
    units = (
        (preset.units if preset else getattr(reading, "units", None))
        or (pins.reference_grid or {}).get("units")
        or (terms.protocol and terms.protocol._units)
    )
    steps = [*reading.steps(), *options.steps(f" {units}" if units else "")]
    opening = "We"
    if preset and terms.protocol:
        changed = any(
            part.partition(":")[0] in (*options.names(), "how")
            for part in signature_of(terms.protocol, evaluator).split("|")[1:]
        )
        opening = f"{'Adapting' if changed else 'Following'} the evaluation of {preset.title}, we"
    rows = f"{evaluator.item}s"
    rows = f"the {len(pins.samples):,} {rows}" if pins.samples else f"all {rows}"
    of = f"the {pins.split} split" if pins.split else pins.reference_digest and "a fixed reference"
    averaged = _AVERAGED[terms.how or evaluator.how] if evaluator.per_sample else "over"
    reported = [m for m in evaluator.metrics(options) if m.better or m.heading or not m.rests_on]
    apart = {m.name: " (always a mean)" for m in reported if m.always_mean and "pooled" in averaged}
    apart |= {m.name: f" for each {m.dims[0]}" for m in reported if m.dims}
    metrics = listed(
        metric.in_words + apart.get(metric.name, "")
        for metric in sorted(reported, key=lambda m: m.coverage)
    )
    method = f"{opening} {listed(steps)}. " if steps else ""
    return (
        f"{method}We report {metrics}, {averaged} {rows}{f' of {of}' if of else ''}, as computed "
        f"by panorai-scroliq {__version__}."
    )


def describe_foreign(protocol: EvaluationProtocol) -> str:
    """Say what can be said of another program's protocol."""
    settings = listed(f"{name} set to {spelled(v)}" for name, v in protocol.parameters.items())
    return (
        f"We report {listed(protocol.metric_names)}, as computed by {protocol.evaluator}"
        f"{settings and f' with {settings}'}."
    )
