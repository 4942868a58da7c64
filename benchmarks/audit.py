"""The audit's panel: what each method finds, those that the audit leaves out included."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import netgame as ng
from benchmarks import kinds
from benchmarks.measure import Figure, load
from netgame.audit import panel
from netgame.audit.calibrated import Calibrated
from netgame.audit.evaluate import evaluate
from netgame.audit.metrics import Figures
from netgame.audit.scope import Scope
from netgame.learn.estimator import Workspace
from netgame.learn.registry import METHODS

_SIMPLE = ("correlation", "activity", "shared", "adamic-adar", "resource", "tfidf")
_SIMULATED = ("short", "couples", "hubs")
_TARGETS = {"lastfm": 0.094, "delicious": 0.090}  # the calibrated attacker's average precision


def run(data: Path | None) -> Iterator[Figure]:
    yield from equilibria()
    if data is None:
        return
    for name in (*kinds.SETS, *_SIMULATED):
        yield from findings(name, *kinds._records(data, name))
    actions, truth = load(data, "lastfm")
    for tau, target in ((0.1, 0.2), (0.6, 0.12)):
        made = ng.release(actions, ng.Direct(tau=tau, transform="log1p"))
        chosen = {"correlation": ng.Correlation()}
        audit = ng.audit_ties(made.data, truth, estimators=chosen, known=0, resamples=20)
        title = f"lastfm, direct noise at τ = {tau}, no card: top-1,000 precision"
        yield Figure(title, audit.worst.precision_at[1000], at_least=target)
        yield Figure("  of correlation alone", audit.estimators["correlation"].precision_at[1000])


def equilibria() -> Iterator[Figure]:
    for benefits, rho in product(("homophilous", "independent"), (0.6, -0.6)):
        game = ng.simulate_game(
            100, 200, graph="barabasi-albert", benefits=benefits, rho=rho, seed=1
        )
        yield from findings(f"{benefits}, ρ = {rho}", ng.solve_game(game).actions, game.graph)


def findings(name: str, table: Any, truth: ng.Graph) -> Iterator[Figure]:
    """Each method's figures on one table, best first, and the calibrated one's on wrong ties."""
    workspace = Workspace(table, is_shared=True)
    methods = {key: one.load()() for key, one in METHODS.items() if "known_ties" not in one.needs}
    if workspace.is_sparse:
        methods["independent"] = ng.Independent(candidates="on")
    else:
        del methods["auto"]
    audited = panel.standard_estimators(workspace, None) | {"calibrated": Calibrated(truth, 0)}
    methods |= audited
    found = _figures(workspace, methods, truth)
    for key, one in sorted(found.items(), key=lambda item: -item[1].average_precision):
        note = "" if key.partition(",")[0] in audited else " (left out)"
        title = f"{name}, {key}{note}: AUC {one.auc:.3f}, top {one.precision:.3f}, AP"
        target = _TARGETS.get(name) if key == "calibrated" else None
        yield Figure(title, one.average_precision, at_least=target)
    yield Figure("  the best simple score's", max(found[key].average_precision for key in _SIMPLE))
    order = np.random.default_rng(0).permutation(len(truth.users))
    wrong = replace(truth, weights=truth.weights[order][:, order])
    (permuted,) = _figures(workspace, {"calibrated": Calibrated(wrong, 0)}, wrong).values()
    title = (
        f"  calibrated, users permuted: AUC {permuted.auc:.3f}, top {permuted.precision:.3f}, AP"
    )
    yield Figure(title, permuted.average_precision)
    yield Figure("  chance", truth.weights.nnz / len(order) / (len(order) - 1))


def _figures(workspace: Workspace, methods: dict[str, Any], truth: ng.Graph) -> dict[str, Figures]:
    everyone = np.ones(len(truth.users), dtype=bool)
    scope, found = Scope.among(truth, everyone, everyone, None, 0), {}
    for name, fit in panel.jobs_for(workspace, methods).items():
        with suppress(ng.InputError):  # it needs times, or would take too long
            found[name] = evaluate(fit(), scope, resamples=0, seed=0).figures
    return found
