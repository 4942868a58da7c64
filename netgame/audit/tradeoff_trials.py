"""`Experiment`: release the private table at one setting, and measure its leak and its utility."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netgame.audit.attacks import Attacker, Knowledge
from netgame.audit.count_utility import CountEvaluator
from netgame.audit.inputs import match_inputs
from netgame.audit.metrics import PanelFigures
from netgame.audit.origin import as_records
from netgame.audit.panel import Fit
from netgame.audit.scope import Scope
from netgame.audit.scoreboard import Scoreboard
from netgame.audit.significance import PermutationTest
from netgame.audit.singling_out import KNOWN_RECORDS, rightly_linked
from netgame.audit.time_utility import TimeEvaluator
from netgame.audit.tradeoff_result import Leakage, Target, Trial, setting_label
from netgame.audit.utility import UtilityEvaluator
from netgame.audit.verdict import LEVEL
from netgame.data.graph import Graph
from netgame.data.records import Records
from netgame.data.table import LOG_OFFSET, Actions
from netgame.errors import InputError
from netgame.feedback import Progress, no_progress, quietly
from netgame.learn.estimator import Workspace
from netgame.privacy.card import Card
from netgame.privacy.mechanism import Draw, Mechanism, Released
from netgame.privacy.registry import Procedure, procedure_for
from netgame.privacy.request import Request

_ENOUGH_TESTED = 300  # users
_PERMUTATIONS = 200  # as in `audit_ties`


def procedure_of(setting: Mechanism) -> Procedure:
    return procedure_for("actions", setting.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """The private data, and the ways to release and measure it."""

    request: Request
    evaluator: UtilityEvaluator | CountEvaluator
    times: TimeEvaluator | None
    use: str
    min_utility: float
    transform: str  # the scale of the comparison
    target: Target
    truth: Graph | None
    # As in `find_tradeoff`:
    repeats: str
    draws: int
    known: float
    guesses: int | None
    seed: int
    device: str
    _utilities: dict[tuple[str, int], dict[str, Any]] = field(default_factory=dict)
    _latest: dict[str, tuple[Card, Draw]] = field(default_factory=dict)  # which can be large

    def try_out(self, setting: Mechanism) -> Trial:
        """The setting's utility, and quick audits of its draws until one misses the target."""
        card, draw = self._on_everyone(setting)
        if card.unit == "person":  # it names nobody, so no guess can be made
            nothing = Leakage(precision=0, guesses=0, reached=0, limit=self.target.limit(1000, 0))
            utility = self._utility(setting)
            return Trial(setting=setting, card=card, utility=utility, draws=(), full_audit=nothing)
        if self.truth is None:
            utility = self._utility(setting)
            return Trial(setting=setting, card=card, utility=utility, draws=(), is_judged=False)
        leakages = [self.quick_leakage(draw(), card)]
        utility = (self._utility if leakages[0].meets_target else self._rough_utility)(setting)
        while utility["useful"] and len(leakages) < self.draws and leakages[-1].meets_target:
            leakages.append(self.quick_leakage(draw(), card))
        return Trial(setting=setting, card=card, utility=utility, draws=tuple(leakages))

    def most_utility(self, setting: Mechanism) -> float:
        """An upper estimate from one release, for a setting that is slow to try."""
        found = self._utility(setting, 1)
        return float(max([found["score"], *(found["interval"] or ())]))

    def quick_leakage(self, made: Released, card: Card) -> Leakage:
        """What a quick audit finds in a release."""
        return self._attacked(made, card, True, no_progress).leakage()

    def confirm(self, trial: Trial, progress: Progress) -> Trial:
        """The trial, with a full audit of one more draw."""
        card, draw = self._on_everyone(trial.setting)
        board = self._attacked(made := draw(), card, False, progress)
        return replace(
            trial,
            full_audit=board.leakage(),
            not_run=tuple(board.skipped),
            linked_share=self._linked_share(made) if trial.pseudonyms else None,
        )

    def _attacked(self, made: Released, card: Card, quick: bool, progress: Progress) -> "_Board":
        """The attacks of `audit_ties`, without its intervals and explanations."""
        assert self.truth is not None
        inputs = match_inputs(made, self.truth, card=card, repeats=self.repeats)
        knowledge = Knowledge.drawn(inputs.truth, 0 if quick else self.known, None, self.seed)
        scopes = knowledge.scopes(inputs.activity, self.guesses, self.seed)
        board = _Board(*scopes, self, quick, progress)
        attacker = Attacker(board, None, quick, None, self.device, progress)
        workspace, _ = attacker.examine(inputs.view)
        attacker.examine_order(inputs.view)
        if board.leader is None:
            raise InputError(f"No estimator could score it. {' '.join(board.skipped.values())}")
        if not board.has_stopped:
            attacker.examine_informed(inputs.view, workspace, knowledge)
        return board

    def _linked_share(self, made: Released) -> float | None:
        """Of a release's rows, those that a few known records of each person would find."""
        original = self.request.table
        if not isinstance(original, Actions | Records) or not isinstance(made, Records):
            return None
        found = rightly_linked(made, as_records(original), KNOWN_RECORDS[-1], self.seed)
        return found / max(len(np.unique(made.rows)), 1)

    def _rough_utility(self, setting: Mechanism) -> dict[str, Any]:
        """That of one release, where it is precise enough for a setting that will not be chosen."""
        # A doubt would end the search among the stronger settings.
        if len(self.evaluator.tested(0)) >= _ENOUGH_TESTED and self._utility(setting, 1)["useful"]:
            return self._utility(setting, 1)
        return self._utility(setting)

    def _utility(self, setting: Mechanism, releases: int | None = None) -> dict[str, Any]:
        """The record of its utility over some releases; by default, one for each split."""
        key = setting_label(setting), releases or len(self.evaluator.splits)
        if key not in self._utilities:
            found = self._measured(setting, range(key[1]))
            use = found["uses"][self.use]
            self._utilities[key] = found | {
                "score": min(max(use["score"] or 0.0, 0.0), 1.0),
                "interval": use["interval"],
                "useful": use["useful"] and use["score"] >= self.min_utility,
            }
        return self._utilities[key]

    def _measured(self, setting: Mechanism, splits: range) -> dict[str, Any]:
        """A recommender is tested on users whom the release lacks. Any other use is measured on
        releases of the whole table, as fewer people would stand out less from the noise."""
        is_made_up, timings = procedure_of(setting).sums_people, []

        def releases(hold_out: bool) -> Iterator[Released]:
            for split in splits:
                card, draw = (
                    self._without_tested(setting, split) if hold_out else self._on_everyone(setting)
                )
                with quietly(logging.ERROR):
                    made = self._on_scale(draw(), card)
                yield made
                if self.times and hold_out == (self.use == "recommend"):
                    timings.append(self.times.figures(made))

        def measured(hold_out: bool) -> dict[str, Any]:
            kind = {"is_made_up": is_made_up, "have_everyone": not hold_out}
            return self.evaluator.measure_trials(releases(hold_out), **kind)

        found = measured(hold_out=self.use == "recommend")
        has_learned_them = is_made_up and procedure_of(setting).output == "records"
        if self.use != "recommend" and has_learned_them and len(splits) > 1:
            other = measured(hold_out=True)
            found["recommender"] = other["recommender"]
            found["uses"]["recommend"] = other["uses"]["recommend"]
        return self.times.added_to(found, timings) if self.times else found

    def _on_scale(self, made: Released, card: Card) -> Released:
        """A release on the scale of the comparison."""
        if not isinstance(made, Actions) or card.transform == self.transform:
            return made
        # Noise leaves values below 0, which `transformed` refuses.
        shifted = made.to_numpy() + (LOG_OFFSET if self.transform == "log" else 1.0)
        return replace(made, values=np.log(shifted.clip(min=np.finfo(float).eps)))

    def _on_everyone(self, setting: Mechanism) -> tuple[Card, Draw]:
        if (label := setting_label(setting)) not in self._latest:
            self._latest.clear()
            self._latest[label] = self._prepared(setting, self.request)
        return self._latest[label]

    def _without_tested(self, setting: Mechanism, split: int) -> tuple[Card, Draw]:
        users = self.request.users[~self.request.users.isin(self.evaluator.tested(split))]
        with quietly(logging.ERROR):
            return self._prepared(setting, replace(self.request, users=users))

    def _prepared(self, setting: Mechanism, request: Request) -> tuple[Card, Draw]:
        if procedure_of(setting).takes != "records" and isinstance(request.data, Records):
            request = replace(request, data=Actions.merged(request.data, self.repeats))
        plan = request.plan(setting)
        return plan.card, request.prepare(plan)


class _Board(Scoreboard):
    """An audit that is held against the target. A full one stops at the first method to miss it."""

    def __init__(
        self,
        everyone: Scope,
        held_out: Scope | None,
        experiment: Experiment,
        quick: bool,
        progress: Progress,
    ) -> None:
        seed, self._target, self._quick = experiment.seed, experiment.target, quick
        super().__init__(everyone, held_out, 0, seed, no_progress, experiment.device)
        self.has_stopped, self._shown = False, progress
        if not quick and self._target.max_precision is not None:  # no other target uses the test
            is_large = self.sampled is not None
            self.permutation_test = PermutationTest(everyone, _PERMUTATIONS, seed, is_large)

    def add(self, jobs: Mapping[str, Fit], workspace: Workspace | None = None) -> None:
        for done, (name, fit) in enumerate(jobs.items()):
            if self.has_stopped:
                break
            self._shown("Auditing", done, len(jobs))
            super().add({name: fit}, workspace)
            if not self._quick and self.leader is not None:
                self.has_stopped = not self._target.judge(self._cases, False).meets_target
        self._shown("Auditing", 1, 1)

    def leakage(self) -> Leakage:
        return self._target.judge(self._cases, self.permutation_test.p_value <= LEVEL)

    @property
    def _cases(self) -> list[PanelFigures]:
        return [one for one in (self.attacker, self.informed_attacker) if one is not None]
