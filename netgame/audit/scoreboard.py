"""`Scoreboard`: an audit under way. It holds the true ties, and evaluates each ranking in turn."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from netgame.audit.calibrated import CalibratedFit
from netgame.audit.core import Core, CoreFit
from netgame.audit.evaluate import (
    SampledEvaluator,
    all_scores,
    evaluate,
    figures_of,
    headline_precision,
    is_large,
)
from netgame.audit.exposure import Exposure, find_exposure, sample_exposure
from netgame.audit.metrics import Evaluation, Figures, PanelFigures
from netgame.audit.panel import Fit, UnsuitedError
from netgame.audit.scope import Scope
from netgame.audit.shortlist import Shortlisted
from netgame.audit.significance import PermutationTest
from netgame.data.device_scores import all_on_device
from netgame.data.ranking import Scorer, TopList
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import Progress, log, no_progress
from netgame.learn.estimator import Workspace, device_for_table

_INFORMED = "Auditing with some ties known"


class Scoreboard:
    """The evaluations so far. An estimator that fails is noted, and never stops the others.

    `everyone` is all pairs, and `held_out` those that the informed attacker does not know.
    """

    def __init__(
        self,
        everyone: Scope,
        held_out: Scope | None,
        resamples: int,
        seed: int,
        progress: Progress,
        device: str = "cpu",
    ) -> None:
        self.everyone, self._device = everyone, device_for_table(device, len(everyone.members))
        self.held_out = held_out if held_out and held_out.is_scorable else None
        self._scopes = [everyone] if self.held_out is None else [everyone, self.held_out]
        self._resamples, self.seed, self._progress = resamples, seed, progress
        self.sampled: SampledEvaluator | None = None  # for a large table
        if is_large(users := len(everyone.members)):
            log.info(f"{users:,} users make {everyone.pair_count:,} pairs: sampling non-ties.")
            self.sampled = SampledEvaluator(everyone.guesses, resamples, seed, progress)
        self.permutation_test = PermutationTest(everyone, resamples, seed, is_large(users))
        self.core: Core | None = None  # of a very large table
        self.on_all_pairs: dict[str, Evaluation] = {}
        self.on_held_out: dict[str, Evaluation] = {}
        self.leader: tuple[str, Scorer] | None = None  # whose guesses the exposure counts
        self.seconds: dict[str, float] = {}
        self.skipped: dict[str, str] = {}
        self.failed: list[str] = []  # those of the skipped that ran out of memory, or raised

    @property
    def attacker(self) -> PanelFigures:
        """The figures of the attacker who knows no tie."""
        return PanelFigures(self.everyone, self.on_all_pairs)

    @property
    def informed_attacker(self) -> PanelFigures | None:
        """The figures on the held-out pairs, if there are any."""
        return None if self.held_out is None else PanelFigures(self.held_out, self.on_held_out)

    @property
    def precisions(self) -> dict[str, float]:
        """Each estimator's headline precision on all pairs."""
        return {name: one.figures.precision for name, one in self.on_all_pairs.items()}

    def add(self, jobs: Mapping[str, Fit], workspace: Workspace | None = None) -> None:
        """Fit and evaluate estimators that know no tie of the users whom they score."""
        if self.sampled is not None and workspace is not None:
            self.sampled.workspace = workspace
        task = "Auditing" if self.core is None else "Auditing a core of the users"
        for done, (name, fit) in enumerate(jobs.items()):
            self._progress(task, done, len(jobs))
            with self._attempt(name):
                fitted = fit()
                scorer, (result, *others) = self._evaluate(name, fitted, self._scopes)
                self._test(name, fitted, scorer)
                if others:
                    self.on_held_out[name] = others[0]
                self.on_all_pairs[name] = result
                if self.leader is None or self._merit(name) > self._merit(self.leader[0]):
                    self.leader = name, scorer
        self._progress(task, 1, 1)

    def add_informed(self, fit: Fit, workspace: Workspace, held_out: Scope) -> None:
        """Fit the estimator that learns from known ties, and evaluate it on the other pairs."""
        if self.sampled is not None:
            self.sampled.workspace = workspace
        self._progress(_INFORMED, 0, 1)
        with self._attempt("informed"):
            scorer, (result,) = self._evaluate("informed", fit(), [held_out])
            self.on_held_out["informed"] = result
            if held_out.given is None:  # a share of all ties predicts the rest without any table
                self.permutation_test.add(scorer, held_out, self._top_list("informed"))
        self._progress(_INFORMED, 1, 1)

    def measure(self, scorer: Scorer, workspace: Workspace, scope: Scope) -> Figures:
        """Figures without intervals, for a ranking that is no part of the panel."""
        return figures_of(scorer, scope, "a changed table", self._progress, workspace=workspace)

    def precision(self, scorer: Scorer, workspace: Workspace, scope: Scope) -> float:
        """The headline precision of such a ranking."""
        if self.sampled is not None:
            fresh = SampledEvaluator(scope.guesses, 0, self.seed, no_progress)
            fresh.workspace, fresh.length = workspace, min(fresh.length, 5 * scope.guesses)
            scorer = fresh.affordable(scorer, [scope.members], "")
        else:
            scorer = all_on_device(scorer, len(scope.members), self._device)
        return headline_precision(scorer, scope, no_progress)

    def exposure(self, name: str, scorer: Scorer, table: Actions | None) -> Exposure:
        """What one estimator reveals about each user; on a large table, about a sample."""
        truth, guesses = self.everyone.truth, self.everyone.guesses
        if self.sampled is None:
            return find_exposure(name, scorer, truth, table, guesses)
        right = round(min(guesses, self.everyone.pair_count) * self.precisions[name])
        whole = scorer.scorer if isinstance(scorer, Shortlisted) else scorer
        return sample_exposure(name, scorer, whole, truth, table, right, self.seed)

    def sampling_record(self) -> dict[str, Any] | None:
        """What was exact, sampled and approximate; None if all was exact."""
        core = None if self.core is None else len(self.core.users)
        return None if self.sampled is None else self.sampled.to_record(self._scopes, core)

    def _merit(self, name: str) -> tuple[float, ...]:
        """The headline precision. A large table's leader must also have guesses for everyone."""
        figures = self.on_all_pairs[name].figures
        if self.sampled is None:
            return (figures.precision,)
        return name not in self.sampled.on_core, figures.precision, figures.average_precision

    def _top_list(self, name: str) -> TopList | None:
        return None if self.sampled is None else self.sampled.lists[name]

    def _test(self, name: str, fitted: Scorer, evaluated: Scorer) -> None:
        """Enter a ranking in the permutation test, which must not have seen the ties it moves."""
        inner = fitted.scorer if isinstance(fitted, CoreFit) else fitted
        if not isinstance(inner, CalibratedFit):
            self.permutation_test.add(evaluated, self.everyone, self._top_list(name))
            return
        truth, (model, unseen) = self.everyone.truth, inner.one_model()
        truth = truth[fitted.users] if isinstance(fitted, CoreFit) else truth
        scope = Scope.among(truth, unseen, unseen, None, self.seed)
        if scope.is_scorable:
            self.permutation_test.add(model, scope)

    def _evaluate(
        self, name: str, scorer: Scorer, scopes: list[Scope]
    ) -> tuple[Scorer, list[Evaluation]]:
        if self.sampled is not None:
            return self.sampled.evaluate(name, scorer, scopes)
        users, device = len(self.everyone.members), self._device
        scorer = all_scores(all_on_device(scorer, users, device), users)
        settings = {"resamples": self._resamples, "seed": self.seed}
        return scorer, [evaluate(scorer, scope, device=device, **settings) for scope in scopes]

    @contextmanager
    def _attempt(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except Exception as error:  # a user's own function may raise anything
            cause = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self.skipped[name] = f"{cause}{error}"
            if not isinstance(error, UnsuitedError):
                self.failed.append(name)
            log.warning(f"Skipped {name}. {self.skipped[name]}")
        else:
            self.seconds[name] = round(time.perf_counter() - start, 3)
