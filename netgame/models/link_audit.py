"""`audit_model`: how many ties a model's published output gives away.

The graph's ties are split into those leaked to the attacker and those hidden for the test. Every
attack of `link_stealing` and `linkthief` guesses the hidden ones, and so do baselines that never
see the output. The leak is how far the best attack is ahead of the best baseline.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from netgame.audit.metrics import Curve, TopLists
from netgame.audit.return_on_attack import AttackCosts
from netgame.audit.verdict import (
    Gate,
    Guesses,
    gate_on_guesses,
    grade_of,
    has_severe_short_list,
    with_gate,
)
from netgame.data.graph import Graph, GraphLike
from netgame.data.table import TableLike
from netgame.device.devices import without_tf32
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.feedback import Progress
from netgame.io.stored import stamp
from netgame.limits import require_memory
from netgame.models import link_stealing
from netgame.models.evaluation import (
    Judgement,
    LabelledPairs,
    LinkFigures,
    PairScores,
    Trial,
    adjacency_of,
    count_non_ties,
    judge,
    labelled,
    uniform_non_ties,
)
from netgame.models.link_stealing import Evidence, Shadow
from netgame.models.linkthief import BRIDGES, fit_linkthief
from netgame.models.networks import POOL, load_optax
from netgame.models.target_model import TargetModel
from netgame.models.untrained import MOST_SEARCHED, best_guesses
from netgame.notebook import Shown, notebook_progress
from netgame.options import option_name

_CLEAR_MARGIN = 0.05  # above chance; wide, since the best of several untrained methods is taken
_FEWEST_PAIRS = 10  # of ties and of non-ties, both known and hidden
_VALIDATION_SHARE = 0.1


@without_tf32()
def audit_model(
    graph: GraphLike,
    *,
    posteriors: TableLike | None = None,
    embeddings: TableLike | None = None,
    labels: TableLike | None = None,
    features: TableLike | None = None,
    shadow: GraphLike | None = None,
    shadow_posteriors: TableLike | None = None,
    shadow_embeddings: TableLike | None = None,
    shadow_labels: TableLike | None = None,
    shadow_features: TableLike | None = None,
    max_precision: float | None = None,
    leak_rate: float = 0.3,
    linkthief: bool = True,
    bridges: str = "learned",
    sample: int = 50_000,
    seed: int = 0,
    progress: Progress = notebook_progress,
) -> ModelAudit:
    """Guess the ties of `graph` from a model's output and a `leak_rate` share of those ties.

    Give exactly one of `posteriors`, `embeddings` and `labels`. Rows are matched by id.
    Tables may also be NumPy arrays or PyTorch tensors, beside an `edge_index` of their row numbers.

    Args:
        graph: The true ties: any form of graph, or an `edge_index` of shape 2 × E.
        posteriors: Each user's class probabilities.
        embeddings: Any other output, a row for each user.
        labels: Each user's class. A small GCN is trained on them, and audited.
        features: That GCN's input. The default is bins of degree.
        shadow: A similar graph that the attacker knows in full.
        shadow_posteriors: As `posteriors`, for `shadow`.
        shadow_embeddings: As `embeddings`, for `shadow`.
        shadow_labels: As `labels`, for `shadow`.
        shadow_features: As `features`, for `shadow`.
        max_precision: The limit for the audit's `gate`, on the share of the best guesses that
            are right.
        leak_rate: The share of the ties that the attacker knows.
        linkthief: False leaves out the slowest method.
        bridges: How LinkThief joins the shadow to `graph`: "learned", or the ablations
            "nearest", "random" and "none".
        sample: The most non-ties to test on, with a fifth as many ties.
        seed: Of the split and the training.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        Every method's figures, beside the best guess that needs no model.

    Examples:
        >>> import networkx as nx
        >>> friends = nx.planted_partition_graph(3, 20, 0.5, 0.01, seed=0)
        >>> circles = pd.DataFrame(np.eye(3).repeat(20, axis=0))
        >>> audit = ng.audit_model(friends, posteriors=circles, linkthief=False)
        >>> audit.leak_found
        True
    """
    if max_precision is not None:
        require_number("max_precision", max_precision, least=0, most=1)
    require_number("leak_rate", leak_rate, above=0, below=1)
    require_count("sample", sample, 1000)
    require_count("seed", seed, 0)
    require_choice("bridges", bridges, BRIDGES)
    target = TargetModel(posteriors, embeddings, labels, features)
    shadow_model = TargetModel(
        shadow_posteriors, shadow_embeddings, shadow_labels, shadow_features, is_shadow=True
    )
    _check_models(target, shadow_model, has_shadow=shadow is not None)
    load_optax()
    graph = target.graph_of(graph)
    pairs = min(sample, len(graph.users) ** 2 // 2)
    require_memory(
        400.0 * pairs, f"Testing {pairs:,} pairs", f"Use a smaller {option_name('sample')}."
    )
    rng = np.random.default_rng(seed)
    leaked, training, validation, trial = split_ties(graph, leak_rate, sample, rng)
    progress("Preparing the models", 0, 1)
    rows, accuracy = target.outputs(graph, seed)
    require_memory(  # LSA-3 makes four features of each column, and a few copies of them
        4 * rows.shape[1] * (24.0 * len(training.i) + 8.0 * POOL),
        f"Training on {len(training.i):,} pairs of rows with {rows.shape[1]:,} columns",
        f"Use a lower {option_name('leak_rate')}, or audit a part of the graph.",
    )
    known = None if shadow is None else _shadow(shadow, shadow_model, seed)
    progress("Preparing the models", 1, 1)
    evidence = Evidence(rows, embeddings is None, leaked, training, validation, known, seed)
    untrained = target.untrained(rows, graph)
    trained, free = _fit_methods(evidence, bridges if linkthief else None, rng, progress)
    judged = judge({**untrained, **trained}, free, trial, seed=seed, progress=progress)
    skipped = {}  # stored in audit.json, so worded the same from Python and the command line
    if shadow is None:
        skipped["lsa-4"] = "It needs a shadow graph (--shadow)."
    if not linkthief:
        skipped["linkthief"] = "It was turned off (--no-linkthief)."
    searched = best_guesses(untrained, graph, rng, progress)
    figures = judged.estimators | {
        name: judged.estimators[name].with_precisions_of(curve, trial.guesses)
        for name, curve in searched.items()
    }
    worst = LinkFigures.worst_of(figures | {"chance": LinkFigures.chance(trial.density)})
    return ModelAudit(
        **vars(replace(judged, estimators=figures, worst=worst)),
        informed=LinkFigures.worst_of({name: figures[name] for name in trained | free}),
        output_alone=LinkFigures.worst_of({name: figures[name] for name in untrained}),
        baselines=tuple(free),
        untrained=tuple(untrained),
        trial=trial,
        known_ties=leaked.tie_count,
        accuracy=accuracy,
        skipped=skipped,
        settings={"input": target.given[0], "leak_rate": leak_rate, "sample": sample, "seed": seed},
        max_precision=max_precision,
        _searched=searched,
    )


@dataclass(frozen=True, eq=False, repr=False)
class ModelAudit(Judgement, Shown):
    """What `audit_model` measured. The figures are about the ties that were not leaked.

    Each set of figures has `auc`, `matched_auc`, `asr`, `precision_at` and `recall_at`. The
    `untrained` methods know no tie, so their precision is that on all pairs and all ties.

    Attributes:
        estimators: The figures of every method, the model-free ones too.
        worst: The highest of each metric.
        model_free: The highest without the model, or chance.
        excess: `worst` less `model_free`, both on the ties that were not leaked.
        curves: Where each method puts the ties among the non-ties.
        informed: The highest among the methods that use the leaked ties.
        output_alone: The highest among those that use none.
        baselines: The model-free names among `estimators`.
        untrained: The names of those that use no leaked tie.
        trial: The pairs that were tested.
        known_ties: How many ties were leaked.
        accuracy: Of the GCN, if it was trained here.
        skipped: Why a method did not run.
        settings: The kind of input, the leak rate, the sample and the seed.
        max_precision: The limit that `gate` holds the audit to, or None.

    Examples:
        >>> import networkx as nx
        >>> friends = nx.planted_partition_graph(3, 20, 0.5, 0.01, seed=0)
        >>> circles = pd.DataFrame(np.eye(3).repeat(20, axis=0))
        >>> audit = ng.audit_model(friends, posteriors=circles, linkthief=False)
        >>> audit.worst.asr > 0.8 > audit.model_free.asr
        True
    """

    informed: LinkFigures
    output_alone: LinkFigures
    baselines: tuple[str, ...]
    untrained: tuple[str, ...]
    trial: Trial
    known_ties: int
    accuracy: float | None
    skipped: dict[str, str]
    settings: dict[str, str | float]
    max_precision: float | None = None
    _searched: dict[str, Curve] = field(default_factory=dict)  # on all pairs and all ties

    @property
    def leak_found(self) -> bool:
        """Whether the model's output gives ties away. False does not mean that it is safe.

        It does if it adds to what the known ties show, or if it clearly beats chance by itself:
        known ties that already show nearly everything leave no room for an excess.
        """
        chance = LinkFigures.chance(self.trial.density).headlines[0]
        is_clear = (self.output_alone.headlines[1] >= chance + _CLEAR_MARGIN).any()
        is_severe = any(map(has_severe_short_list, self._uninformed))
        return bool(self.excess.noticeable.any() or is_clear or is_severe)

    @property
    def grade(self) -> str:
        """The size of the leak, as for a table: "none", "slight", "serious" or "severe"."""
        if not self.leak_found:
            return "none"
        # The trial's pairs also tell how lists do that are longer than the searched ones.
        cases = [*self._uninformed, self._tested(self.untrained), self._informed]
        return grade_of([case for case in cases if case], AttackCosts())

    @property
    def gate(self) -> Gate | None:
        """The audit held against `max_precision`; None without one."""
        if self.max_precision is None:
            return None
        gaps = []
        if "linkthief" in self.skipped:
            gaps.append("LinkThief was turned off. Audit again with it.")
        gates = [
            gate_on_guesses(
                self.max_precision, alone, self._informed, leak_found=self.leak_found, gaps=gaps
            )
            for alone in self._uninformed
        ]
        return max(gates, key=lambda gate: (bool(gate.failures), gate.precision))

    @property
    def next_steps(self) -> list[str]:
        """What to do about the finding, a sentence or two each."""
        if self.leak_found or (self.gate and self.gate.failures):
            coarser = "only the predicted class"
            if self.settings["input"] == "embeddings":
                coarser = "only what a task needs, such as a predicted class"
            return [
                "Do not publish this output, or serve it for each user, if the ties are private.",
                "For a guarantee, release the graph under edge-DP with netgame release graph. Then "
                "train the model and compute its output on that graph alone.",
                f"Without a guarantee, publish {coarser}, or use a model that does not read the "
                "ties. Audit what you would publish, with --max-precision as your limit.",
            ]
        steps = ["Audit again with another --seed, since the split and the training are random."]
        if "linkthief" in self.skipped:
            steps.append("Audit again with LinkThief, which was turned off.")
        if "lsa-4" in self.skipped:
            steps.append("If a similar graph is public, give it as --shadow.")
        return [
            *steps,
            "If others can query the model with changed features, run netgame.link_teller too.",
            "Audit again whenever the model is retrained. Only edge-DP gives a guarantee.",
        ]

    @property
    def _uninformed(self) -> list[TopLists]:
        """The best guesses from the output alone: the exact ones first, then any estimated ones."""
        cases = []
        if curves := list(self._searched.values()):
            ties, non_ties = int(curves[0].ties.sum()), int(curves[0].non_ties)
            cases.append(TopLists(curves, self.trial.guesses, ties, ties + non_ties))
        if others := [name for name in self.untrained if name not in self._searched]:
            cases.append(self._tested(others))
        return cases

    def _tested(self, names: Iterable[str]) -> TopLists:
        return self.trial.top_lists([self.curves[name] for name in names])

    @property
    def _informed(self) -> TopLists | None:
        """The informed attacker's best guesses. None unless the model adds to the known ties."""
        precision_low = replace(self.excess, values=self.excess.low).precision
        if not (self.excess.noticeable.any() or precision_low > 0):
            return None
        return self._tested(self.curves)

    @property
    def verdict(self) -> str:
        """The finding, in a few sentences."""
        finding = (
            f"Leak found: {self.grade}. The model's output gives ties away."
            if self.leak_found
            else "No leak found. That is a lower bound: another method may find more."
        )
        figures = (
            f"{finding} Knowing {self.known_ties:,} ties, an attacker finds the others with AUC "
            f"{self.worst.auc:.3f}, and {self.model_free.auc:.3f} without the model. Among users "
            f"with equally many ties it is {self.worst.matched_auc:.3f}, and "
            f"{self.model_free.matched_auc:.3f} without. At 1% false positives they find "
            f"{self.worst.recall_at[0.01]:.1%} of the ties, and "
            f"{self.model_free.recall_at[0.01]:.1%} without. With no known tie, the output "
            f"alone gives AUC {self.output_alone.auc:.3f}: of its "
            f"{Guesses.of(self._uninformed[0], self.trial.guesses)}"
        )
        return with_gate(figures, self.gate, reassures=not self.leak_found)

    def to_record(self) -> dict[str, Any]:
        """The content of audit.json. It names no user."""
        trial = self.trial
        summaries = ("worst", "informed", "output_alone", "model_free", "excess")
        fields = {
            "confidential": True,
            "leak_found": self.leak_found,
            "verdict": self.verdict,
            "grade": self.grade,
            "next_steps": self.next_steps,
            "gate": self.gate and self.gate.to_record(),
            "estimators": {name: one.to_record() for name, one in self.estimators.items()},
            **{name: getattr(self, name).to_record() for name in summaries},
            "chance": LinkFigures.chance(trial.density).to_record(),
            "baselines": self.baselines,
            "skipped": self.skipped,
            "users": trial.users,
            "searched": {"methods": list(self._searched), "users": min(trial.users, MOST_SEARCHED)},
            "known_ties": self.known_ties,
            "ties": trial.tie_count,
            "pairs": trial.tie_count + trial.non_tie_count,
            "guesses": trial.guesses,
            "tested": {"ties": len(trial.ties[0]), "non_ties": len(trial.uniform[0])},
            "accuracy": self.accuracy,
            "settings": self.settings,
        }
        return stamp("model-audit", 1, fields)

    def __repr__(self) -> str:
        return f"ModelAudit(auc={self.worst.auc:.3f}, excess={self.excess.auc:.3f})"


def split_ties(
    graph: Graph, leak_rate: float, sample: int, rng: np.random.Generator
) -> tuple[Graph, LabelledPairs, LabelledPairs, Trial]:
    """(the leaked ties, training pairs, validation pairs, the trial on all other pairs)."""
    order = rng.permutation(graph.tie_count)
    i, j = (end[order] for end in graph.edges()[:2])
    count, free = round(leak_rate * len(i)), count_non_ties(graph)
    if min(count, len(i) - count, free // 2) < _FEWEST_PAIRS:
        raise InputError(
            f"A leak rate of {leak_rate:g} leaves {count:,} known and {len(i) - count:,} hidden "
            f"ties, and there are {free:,} non-ties. An audit needs {_FEWEST_PAIRS} of each, both "
            f"known and hidden. Change {option_name('leak_rate')}, or give a larger graph."
        )
    a, b = uniform_non_ties(graph, min(count, free // 2), rng)
    held = round(_VALIDATION_SHARE * len(a))
    return (
        replace(graph, weights=adjacency_of((i[:count], j[:count]), len(graph.users))),
        labelled((i[held:count], j[held:count]), (a[held:], b[held:])),
        labelled((i[:held], j[:held]), (a[:held], b[:held])),
        Trial.draw(graph, (i[count:], j[count:]), rng, sample=sample, known_non_ties=(a, b)),
    )


def _check_models(target: TargetModel, shadow: TargetModel, *, has_shadow: bool) -> None:
    target.check()
    if has_shadow:
        shadow.check()
        if (target.embeddings is None) != (shadow.embeddings is None):
            raise InputError("Only one graph has embeddings. Give them for both, or for neither.")
    elif shadow.given:
        raise InputError(
            f"{shadow.setting(shadow.given[0])} needs its graph. Give {option_name('shadow')} too."
        )


def _shadow(graph: GraphLike, model: TargetModel, seed: int) -> Shadow:
    known = model.graph_of(graph)
    if not known.tie_count:
        raise InputError("The shadow graph has no ties to learn from. Give another, or none.")
    return Shadow(known, model.outputs(known, seed)[0])


def _fit_methods(
    evidence: Evidence, bridges: str | None, rng: np.random.Generator, progress: Progress
) -> tuple[dict[str, PairScores], dict[str, PairScores]]:
    """(the trained attacks, the model-free baselines). Without `bridges`, LinkThief is left out."""
    shuffled = replace(evidence, outputs=rng.permutation(evidence.outputs))
    attacks = {
        "lsa-3": partial(link_stealing.fit_lsa3, evidence),
        "combined": partial(link_stealing.fit_combined, evidence),
    }
    controls = {"combined-shuffled": partial(link_stealing.fit_combined, shuffled)}
    if evidence.shadow:
        attacks["lsa-4"] = partial(link_stealing.fit_lsa4, evidence, evidence.shadow)
    if bridges:
        attacks["linkthief"] = partial(fit_linkthief, evidence, bridges=bridges, progress=progress)
        controls["linkthief-blind"] = partial(attacks["linkthief"], hide_outputs=True)
    baselines = link_stealing.model_free_scores(evidence.leaked, evidence.training, evidence.seed)
    fitted: dict[str, PairScores] = {}
    for name, fit in (attacks | controls).items():
        fitted[name] = fit()
        progress("Training the methods", len(fitted), len(attacks) + len(controls))
    baselines |= {name: fitted[name] for name in controls}
    return {name: fitted[name] for name in attacks}, baselines
