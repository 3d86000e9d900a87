"""The command ``compare``."""

from typing import Annotated, Literal

from cyclopts import Parameter

from ..core.errors import InputError, some
from .cluster import Cluster
from .output import Output, tell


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
    cluster: Cluster = Cluster(),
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
    from ..evidence.compare.sensitivity import Comparisons
    from ..evidence.stored_runs import open_runs
    from ..report.tables import comparisons as views

    if not runs:
        raise InputError("There is nothing to compare. Give an archive, or several result stores.")
    with cluster.running("Comparing"):
        opened, chosen = open_runs(runs)
        found = Comparisons.of(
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
    comparisons = found.comparisons.values()
    document = {
        "comparisons": [views.comparison_document(one) for one in comparisons],
        "sensitivities": [views.sensitivity_document(one) for one in found.sensitivities],
        "not_compared": found.alone,
    }
    output.show(views.all_tables(found, flat=output.format == "csv"), document)
    if found.alone:
        tell(
            "Not compared, since no other run has the same protocol and reference: "
            f"{some(found.alone, 20)}."
        )
    return 0 if all(one["complete"].all() for one in comparisons) else 1
