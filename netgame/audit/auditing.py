"""The audit's front door: run every estimator as an outsider would, and judge it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from netgame.audit import large, noise_aware, panel
from netgame.audit.evaluate import Evaluation, evaluate, held
from netgame.audit.exposure import Exposure, find_exposure, sample_exposure
from netgame.audit.result import Audit, Standings
from netgame.audit.roa import AttackCosts
from netgame.audit.scope import Scope
from netgame.audit.subject import Subject
from netgame.core.actions import Actions
from netgame.core.devices import find_device
from netgame.core.errors import InputError, require_choice, require_count, require_number
from netgame.core.feedback import Progress, log, no_progress
from netgame.core.graph import Graph
from netgame.core.labels import canonical_order
from netgame.core.ranking import Scorer
from netgame.core.transforms import TRANSFORMS
from netgame.learn.ensemble import Ensemble
from netgame.learn.estimator import fit_estimator
from netgame.learn.informed import Informed
from netgame.learn.workspace import Workspace
from netgame.privacy.card import Card


def audit_ties(
    actions: Any,
    truth: Any,
    *,
    card: Card | None = None,
    original: Any = None,
    known: float = 0.2,
    estimators: Mapping[str, Any] | None = None,
    extra: Mapping[str, Any] | None = None,
    transform: str | None = None,
    guesses: int | None = None,
    costs: AttackCosts | None = None,
    resamples: int = 200,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = no_progress,
) -> Audit:
    """Measure how many of the ties in `truth` can be guessed from a table or a `Release`.

    card: what an outsider would read beside a release. Noise is countered with or without it.
    original: the table before its release, to measure what the release is still good for.
    known: the share of users whose mutual ties the informed outsider has; 0 skips that case.
    estimators: a panel to use in place of the standard one, by name.
    extra: more estimators by name, or functions from `Actions` to an N × N array of scores.
    transform: for the estimators that take one; for a release, the scale that it is already on.
    guesses: the length of the headline top list; 1,000, or the number of ties if that is less.
    """
    require_number("--known", known, least=0, below=1)
    require_count("--guesses", 1 if guesses is None else guesses)
    require_count("resamples", resamples, least=20)
    require_count("--seed", seed, least=0)
    require_choice("--transform", transform or "none", TRANSFORMS)
    find_device(device)
    subject = Subject.of(actions, truth, card, original, transform)
    is_known = _known_users(subject.truth, known, seed)
    is_large = len(is_known) > large.EXACT_UP_TO
    sampled = large.SAMPLED_NON_TIES if is_large else None
    everyone, hidden = (
        Scope.among(subject.truth, members, subject.activity, guesses, seed, sampled)
        for members in (np.ones_like(is_known), ~is_known)
    )
    utility = subject.utility(seed)
    run = _Run(everyone, hidden if known and hidden.is_scorable else None, resamples, seed)
    if is_large:
        log.info(f"{len(is_known):,} users make {everyone.pair_count:,} pairs: sampling non-ties.")
        run.large = large.LargeJudge(everyone.guesses, resamples, seed, progress)

    if isinstance(subject.published, Graph):
        scorers = noise_aware.graph_scorers(subject.published, subject.card)
        jobs = {name: _ready(scorer) for name, scorer in scorers.items()}
    else:
        workspace = Workspace(subject.published, device=device, progress=progress)
        counters = noise_aware.counter_steps(workspace, subject.card)
        if estimators is None:
            estimators = panel.standard_estimators(subject.estimator_transform)
        chosen = {**estimators, **{step.name: step for step in counters}, **(extra or {})}
        jobs = panel.fits(workspace, chosen)
        if run.large is not None:
            run.large.workspace = workspace
            # An ensemble goes last, since the others' top lists are among its candidates.
            jobs = dict(
                sorted(jobs.items(), key=lambda job: isinstance(chosen.get(job[0]), Ensemble))
            )
    for done, (name, fit) in enumerate(jobs.items()):
        progress("Auditing", done, len(jobs) + 1)
        run.judge(name, fit)
    if not isinstance(subject.published, Graph):
        given = _ties_among(subject.truth, is_known)
        run.judge_informed(
            lambda: fit_estimator(Informed(known=given, extra=counters), workspace).fit
        )
    if known and run.hidden is None:
        run.skipped["informed"] = "The users outside the known share have no ties to score."
    progress("Auditing", 1, 1)

    if run.leader is None:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in run.skipped.items())
        raise InputError(f"No estimator could score this table, so nothing was audited. {reasons}")
    settings = {"known": known, "seed": seed, "resamples": resamples, "transform": transform}
    how = None if run.large is None else run.large.to_record(run.scopes)
    if how is not None:
        log.info(how["summary"])
    return Audit(
        outsider=Standings(everyone, run.on_all),
        insider=None if run.hidden is None else Standings(run.hidden, run.on_hidden),
        skipped=run.skipped,
        seconds=run.seconds,
        exposure=run.exposure(*run.leader, subject.records),
        large=how,
        costs=costs or AttackCosts(),
        card=subject.card,
        utility=utility,
        about=subject.size | {"known_users": int(is_known.sum()), "settings": settings},
    )


class _Run:
    """The evaluations so far, and the scorer with the best headline precision."""

    def __init__(self, everyone: Scope, hidden: Scope | None, resamples: int, seed: int) -> None:
        self.everyone, self.hidden = everyone, hidden
        self.scopes = [everyone] if hidden is None else [everyone, hidden]
        self.large: large.LargeJudge | None = None
        self._resampling = {"resamples": resamples, "seed": seed}
        self.on_all: dict[str, Evaluation] = {}
        self.on_hidden: dict[str, Evaluation] = {}
        self.skipped: dict[str, str] = {}
        self.seconds: dict[str, float] = {}
        self.leader: tuple[str, Scorer] | None = None

    def judge(self, name: str, fit: panel.Fit) -> None:
        with self._attempt(name):
            scorer, (result, *others) = self._evaluate(name, fit(), self.scopes)
            if others:
                self.on_hidden[name] = others[0]
            if all(
                result.figures.precision > one.figures.precision for one in self.on_all.values()
            ):
                self.leader = name, scorer
            self.on_all[name] = result

    def judge_informed(self, fit: panel.Fit) -> None:
        if self.hidden is not None:
            with self._attempt("informed"):
                _, (self.on_hidden["informed"],) = self._evaluate("informed", fit(), [self.hidden])

    def exposure(self, name: str, scorer: Scorer, records: Actions | None) -> Exposure:
        truth, guesses = self.everyone.truth, self.everyone.guesses
        if self.large is None:
            return find_exposure(name, scorer, truth, records, guesses)
        right = round(min(guesses, self.everyone.pair_count) * self.on_all[name].figures.precision)
        seed = self._resampling["seed"]
        return sample_exposure(name, scorer, truth, records, right, large.SAMPLED_USERS, seed)

    def _evaluate(
        self, name: str, scorer: Scorer, scopes: list[Scope]
    ) -> tuple[Scorer, list[Evaluation]]:
        if self.large is not None:
            return self.large.judge(name, scorer, scopes)
        scorer = held(scorer, len(self.everyone.members))
        return scorer, [evaluate(scorer, scope, **self._resampling) for scope in scopes]

    @contextmanager
    def _attempt(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except Exception as error:  # a user's own function may raise anything
            cause = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self.skipped[name] = f"{cause}{error}"
            log.warning(f"Skipped {name}. {self.skipped[name]}")
        else:
            self.seconds[name] = round(time.perf_counter() - start, 3)


def _ready(scorer: Scorer) -> panel.Fit:
    return lambda: scorer


def _known_users(truth: Graph, share: float, seed: int) -> np.ndarray:
    """A random share of the users, chosen by id so that the table's order does not matter."""
    order = np.random.default_rng(seed).permutation(canonical_order(truth.users))
    known = np.zeros(len(order), dtype=bool)
    known[order[: round(share * len(order))]] = True
    return known


def _ties_among(truth: Graph, members: np.ndarray) -> Graph:
    return replace(truth, weights=truth.weights[members][:, members], users=truth.users[members])
