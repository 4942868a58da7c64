"""The default audit's cost, and what each estimator finds in public data and in noisy releases."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import netgame as ng
from benchmarks.measure import Figure, in_own_process, load, product_seconds

_SIMPLE = ("correlation", "activity", "shared", "adamic-adar", "resource", "tfidf")


def run(data: Path | None) -> Iterator[Figure]:
    if data is None:
        return
    for name in ("lastfm", "filmtrust", "ciao"):
        (record, taken), peak = in_own_process(_audit, data, name)
        if name == "lastfm":
            yield Figure("default audit of lastfm (s)", taken)
            yield Figure("  in N × N float32 products", taken / product_seconds(1892), at_most=1000)
            yield Figure("  peak memory (GB)", peak, at_most=3)
            for method, seconds in record["seconds"].items():
                yield Figure(f"  {method}, fitted and judged (s)", seconds)
        yield from _findings(name, record)
    actions, truth = load(data, "lastfm")
    for tau, target in ((0.1, 0.2), (0.6, 0.12)):
        made = ng.release(actions, ng.Direct(tau=tau, transform="log1p"))
        panel = {"correlation": ng.Correlation()}
        audit = ng.audit_ties(made.data, truth, estimators=panel, known=0, resamples=20)
        title = f"lastfm, direct noise at τ = {tau}, no card: top-1,000 precision"
        yield Figure(title, audit.worst.precision_at[1000], at_least=target)
        yield Figure("  of correlation alone", audit.estimators["correlation"].precision_at[1000])


def _audit(data: Path, name: str) -> tuple[dict[str, Any], float]:
    actions, truth = load(data, name)
    start = time.perf_counter()
    record = ng.audit_ties(actions, truth).to_record()
    return record, time.perf_counter() - start


def _findings(name: str, record: dict[str, Any]) -> Iterator[Figure]:
    panel = record["estimators"]
    for method, one in (panel | {"chance": record["chance"]}).items():
        title = f"{name}, {method}: AUC {one['auc']:.3f}, top-1,000 {one['precision']:.3f}, AP"
        yield Figure(title, one["average_precision"])
    simple = max(panel[method]["average_precision"] for method in _SIMPLE)
    best = record["worst"]["average_precision"]
    yield Figure(f"{name}: best AP over the best simple baseline's", best / simple, at_least=1.5)
    held_out = {
        key: one["average_precision"] for key, one in record["informed"]["estimators"].items()
    }
    informed = held_out.pop("informed")
    yield Figure(f"{name}: informed AP, on users outside the known 20%", informed)
    yield Figure("  over the best other's there", informed / max(held_out.values()), at_least=1.1)
