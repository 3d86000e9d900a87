"""The command ``compare``."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..core.errors import InputError, some
from ..io.tables import Table
from .output import Output, tell
from .running import Engine


def compare(
    *runs: str,
    baseline: str | None = None,
    how: Literal["mean", "pooled"] | None = None,
    group: str | None = None,
    metrics: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    common: Annotated[bool, Parameter(show_default=False)] = False,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    engine: Engine = Engine(),
    output: Output = Output(),
) -> int:
    """Compare runs, with an interval for each difference. Exits 1 if a run is incomplete.

    Runs are compared within each protocol. Where the same models ran under several, a further
    table shows where their order flips.

    Parameters
    ----------
    runs
        An archive, perhaps followed by the names or labels of some of its runs; or result stores.
    baseline
        The run that the others are measured from, if not the first.
    how
        The mean of the per-sample metrics, or the metric of the pooled statistics. The default
        is what each protocol holds, and else the mean.
    group
        A coordinate, such as a building or a collection, whose groups are resampled whole.
    metrics
        The metrics to compare, if not all.
    common
        Take the samples that the references share, as when a test set grew.
    confidence
        The level of the intervals.
    resamples
        The number of bootstrap resamples.
    seed
        The seed of the resamples.
    """
    from ..evidence import comparison_tables as views
    from ..evidence.study import Study, open_runs

    if not runs:
        raise InputError("There is nothing to compare. Give an archive, or several result stores.")
    with engine.running("Comparing"):
        opened, chosen = open_runs(runs)
        study = Study.of(
            opened,
            chosen=chosen,
            baseline=baseline,
            how=how,
            group=group,
            metrics=metrics,
            common=common,
            confidence=confidence,
            resamples=resamples,
            seed=seed,
        )
    comparisons = study.comparisons.values()
    if output.format == "csv":  # one table, which programs can read
        rows: list[dict[str, Any]] = [
            {"protocol": protocol, **{n: comparison.attrs[n] for n in ("how", "baseline")}, **row}
            for protocol, comparison in study.comparisons.items()
            for row in views.comparison_rows(comparison)
        ]
        tables = [Table(list(rows[0]), [[row[name] for name in rows[0]] for row in rows])]
    else:
        tables = [table for one in comparisons for table in views.comparison_tables(one)]
        tables += map(views.sensitivity_table, study.sensitivities)
    document = {
        "comparisons": [views.comparison_document(one) for one in comparisons],
        "sensitivities": [views.sensitivity_document(one) for one in study.sensitivities],
        "not_compared": study.alone,
    }
    output.show(tables, document)
    if study.alone:
        tell(
            "Not compared, since no other run has the same protocol and reference: "
            f"{some(study.alone, 20)}."
        )
    return 0 if all(one["complete"].all() for one in comparisons) else 1
