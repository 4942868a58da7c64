"""`find_tradeoff`: search the release settings for a useful one that meets a leakage target.

`_Search` chooses the setting to try next. `_Experiment` releases the private table at a setting,
and measures the leak and the utility. `tradeoff_result` has the target, and the rule by which one
of the trials is recommended.
"""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from netgame.audit.audit import audit_ties
from netgame.audit.count_utility import CountEvaluator
from netgame.audit.inputs import match_inputs, sample_record
from netgame.audit.origin import as_records
from netgame.audit.public_facts import lift_from_groups, lift_with_popularity
from netgame.audit.result import Audit
from netgame.audit.return_on_attack import AttackCosts
from netgame.audit.singling_out import KNOWN_RECORDS, rightly_linked
from netgame.audit.time_utility import TimeEvaluator
from netgame.audit.tradeoff_result import (
    NEARLY,
    Leakage,
    Target,
    Tradeoff,
    Trial,
    preferred,
    setting_label,
)
from netgame.audit.utility import LEAST_USEFUL, USES, UtilityEvaluator
from netgame.data.graph import Graph, GraphLike
from netgame.data.records import Records
from netgame.data.table import LOG_OFFSET, Actions, TableLike
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.feedback import Progress, log, quietly
from netgame.io.content import PathLike
from netgame.io.given import given_log, given_table
from netgame.notebook import notebook_progress
from netgame.options import option, option_name, spelled
from netgame.privacy.card import Card
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.mechanism import (
    BOUND_OPTIONS,
    Bounds,
    Draw,
    Mechanism,
    Released,
    require_small_delta,
)
from netgame.privacy.mechanisms.synthetic import Synthetic
from netgame.privacy.mechanisms.totals import Totals
from netgame.privacy.reading import given_input
from netgame.privacy.registry import Procedure, offered, procedure_for
from netgame.privacy.request import Request, copied_items, mismatch

_QUICK_RESAMPLES = 20
_ON_A_SAMPLE = (
    "Only totals and synthetic are tried on a sample, which cannot show that a release of real "
    "users is safe."
)
_LESS_USE = (
    "Their noise does not grow with the table, so a release of the whole table should be more "
    "useful than measured here, and a smaller epsilon may do."
)
_ENOUGH_TESTED = 300  # users
_DELTA = 1e-6


def find_tradeoff(
    actions: TableLike,
    truth: "GraphLike | None" = None,
    *,
    max_precision: float | None = None,
    use: str | None = None,
    min_utility: float = LEAST_USEFUL,
    mechanisms: Collection[str] | None = None,
    formal: bool = False,
    bounds: Bounds | None = None,
    delta: float | None = None,
    users: Iterable[Hashable] | None = None,
    items: Iterable[Hashable] | None = None,
    item_table: "PathLike | TableLike | None" = None,
    item_group: str | None = None,
    by: str | Sequence[str] | None = None,
    count: str | None = None,
    time_step: str | None = None,
    first_day: str | None = None,
    last_day: str | None = None,
    ids_are_public: bool = False,
    repeats: str = "mean",
    transform: str | None = None,
    draws: int = 3,
    known: float = 0.2,
    guesses: int | None = None,
    costs: AttackCosts | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = notebook_progress,
) -> Tradeoff:
    """Find a useful release of a table that leaks no more than a target.

    One with a guarantee comes first, at the least epsilon that scores nearly as well as the best. A
    setting must meet the target in each quick audit, and then in a full one. Nothing is published
    or charged. The choice uses private data, so it is outside any formal guarantee.

    Args:
        actions: A table, best with a row for each record.
        truth: The true ties, as a graph. They are matched to the table by id. Under `formal`
            they may be left out: no leak is then measured, and only a release that holds no real
            user can be recommended.
        max_precision: The target: the most of an attacker's best guesses that may be right. By
            default it is that an attack at `costs` does not pay.
        use: "recommend", "totals" or "rows"; by default the first, unless the original fails at it.
            With `by` it is "counts", and with `time_step` by default "times".
        min_utility: The least score for that use, from 0 at its trivial baseline to 1 for
            the original.
        mechanisms: The names of some mechanisms for a table; by default all.
        formal: Try only settings with a guarantee.
        bounds: Public bounds, which add the direct mechanism's settings with a guarantee.
        delta: For Gaussian noise; by default 1e-6.
        users: The public user ids. A guarantee for real users needs these and `items`.
        items: The public item ids. Without them `Synthetic` and `Totals` choose items privately.
        item_table: Public facts about the items, as in `release`.
        item_group: Their column of groups, likewise.
        by: The keys of the counts that are wanted. Then only `Totals` is tried, for "counts".
        count: As in `Totals`.
        time_step: As in `Synthetic`, which alone is then tried.
        first_day: As in `Totals` and `Synthetic`.
        last_day: Likewise.
        ids_are_public: The table's own ids are public, and stand for the lists that are missing.
        repeats: How a repeated (user, item) merges: "mean", "sum", "max" or "min".
        transform: The scale on which noise is added and utility is measured.
        draws: How many releases of each setting get a quick audit.
        known: The share of users whose mutual ties the full audit's informed attacker has.
        guesses: The length of the headline top list; by default 1,000, or the number of ties if
            that is less.
        costs: The price of an attack; by default `AttackCosts()`.
        seed: Fixes the audits, but never the noise.
        device: "cpu", "gpu", or "auto", which prefers a GPU.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        Every setting that was tried, and the one that is `recommended`, if any.

    Examples:
        >>> choice = ng.find_tradeoff(reviews, friends, mechanisms=["totals"], use="rows")
        >>> choice.recommended is None  # totals hold nobody's row
        True
    """
    require_count("draws", draws)
    require_number("known", known, least=0, below=1)
    require_number("min_utility", min_utility, least=0, most=1)
    require_choice("use", use or USES[0], (*USES, "counts", "times"))
    require_small_delta(delta)
    target = Target(max_precision, costs or AttackCosts())
    mechanisms = [mechanisms] if isinstance(mechanisms, str) else mechanisms
    about_items = ItemTable.given(item_table, item_group, items)
    asked: dict[str, Any] = {"by": by, "count": count, "first_day": first_day, "last_day": last_day}
    timed = None
    if time_step is not None or use == "times":
        _require_only_times(time_step, by or count, mechanisms)
        asked = {"time_step": time_step, "first_day": first_day, "last_day": last_day}
        timed, mechanisms, use = Synthetic(**asked), ["synthetic"], use or "times"
    counting = Totals(epsilon=1, delta=_DELTA, **({} if timed else asked))
    if by is not None or use == "counts":
        _require_only_counts(by, use, mechanisms)
        actions, mechanisms = given_input(actions, counting, about_items), ["totals"]
    actions = given_log(actions)
    with quietly(logging.WARNING if by or timed else logging.NOTSET):  # which keep the repeats
        table, sample = given_table(actions, repeats), actions.provenance.sample
    ties = None
    if truth is not None:
        table = table.with_provenance(sample=sample)
        ties = replace(match_inputs(table, truth, transform=transform).truth, positional=False)
    elif not formal:
        _require_no_real_users(mechanisms)
    # Any ties are matched by now, and a release does not remember that its ids were positions.
    table = replace(table, positional=False)
    request = Request.of(
        actions if isinstance(actions, Records) else table,
        users,
        items,
        ids_are_public,
        about_items,
    )
    if found := mismatch(table, request.users, request.items):
        log.warning(f"{found} Every release will hold little but noise.")
    if request.has_items and not ids_are_public and (found := copied_items(table, request.items)):
        log.warning(found)
    settings = swept_settings(
        len(request.users),
        mechanisms=mechanisms,
        formal=formal,
        bounds=bounds or Bounds(),
        delta=delta,
        transform=transform,
        truth=ties,
    )
    evaluator: UtilityEvaluator | CountEvaluator
    if by is None:
        evaluator = UtilityEvaluator(table, transform=transform or "none", seed=seed)
    else:
        evaluator = CountEvaluator(request, counting)
    if by is not None or timed:
        settings = [replace(one, **asked) for one in settings]
    if not table.is_sparse and mechanisms is None:  # these only say which cells are present
        settings = [one for one in settings if _procedure(one).counter not in ("presence", "cuts")]
    if sample is not None:
        settings = [one for one in settings if _procedure(one).sums_people]
        if not settings:
            raise InputError(f"{_ON_A_SAMPLE} Leave out {spelled('--mechanism', 'mechanisms')}.")
    settings, unlisted = _possible(settings, request)
    from_groups = None
    if about_items and about_items.group and isinstance(evaluator, UtilityEvaluator):
        groups = about_items.frame[about_items.group]
        evaluator.public_lift = lift_from_groups(evaluator, groups)
        with_popularity = lift_with_popularity(evaluator, groups, table.as_records(), seed)
        from_groups = {"alone": evaluator.public_lift, "with_popularity": with_popularity}
    experiment = _Experiment(
        request=request,
        repeats=repeats,
        evaluator=evaluator,
        times=TimeEvaluator(as_records(actions), timed) if timed else None,
        use=use or evaluator.usual_use,
        min_utility=min_utility,
        transform=transform or "none",
        target=target,
        seed=seed,
        truth=ties,
        audit=partial(
            audit_ties,
            explain=False,
            repeats=repeats,
            guesses=guesses,
            costs=target.costs,
            seed=seed,
            device=device,
        ),
    )
    unprotected = None if ties is None else experiment.quick_audit(request.data, None).attacker
    trials, skipped = _Search(experiment, settings, draws, known, progress).run()
    chosen = {"draws": draws, "known": known, "formal": formal, "transform": transform}
    chosen |= {"seed": seed, "use": experiment.use, "min_utility": min_utility}
    about = {"users": table.shape[0], "items": table.shape[1], "settings": chosen}
    about["sample"] = sample and sample_record(
        sample, f"{sample.in_words} {_ON_A_SAMPLE} {_LESS_USE}"
    )
    if from_groups:
        about["public_groups"] = from_groups
    return Tradeoff(
        trials=tuple(trials),
        skipped=unlisted | skipped,
        target=target,
        unprotected=unprotected,
        about=about,
    )


def swept_settings(
    users: int,
    *,
    mechanisms: Collection[str] | None,
    formal: bool,
    bounds: Bounds,
    delta: float | None,
    transform: str | None,
    truth: Graph | None = None,
) -> list[Mechanism]:
    """Every setting to try, from weak to strong within each mechanism.

    A bound or a delta that none of them uses is an error.
    """
    procedures = sorted(offered("actions").values(), key=lambda one: one.takes != "records")
    choices = {
        "bounds": bounds,
        "delta": _DELTA if delta is None else delta,
        "transform": transform,
    }
    for name in mechanisms or ():
        require_choice(spelled("--mechanism", "mechanisms"), name, [one.name for one in procedures])
    settings = [
        setting
        for procedure in procedures
        if not mechanisms or procedure.name in mechanisms
        for setting in procedure.candidates(users, truth=truth, **choices)
        if not formal or setting.is_formal
    ]
    value_bounds = spelled("--value-min and --value-max", "bounds=Bounds(value_min=…, value_max=…)")
    if missing := sorted(set(mechanisms or ()) - {one.name for one in settings}):
        raise InputError(
            f"{option('formal', True)} leaves the mechanism {missing[0]} nothing to try. Indirect, "
            f"strangers and trim have no guarantee; direct needs {value_bounds}, or "
            f"{option('row_norm_max')}."
        )
    used = {name for one in settings for name in one.given()}
    for name in [*bounds.given()] if delta is None else [*bounds.given(), "delta"]:
        if name not in used:
            raise InputError(
                f"{option_name(BOUND_OPTIONS.get(name, name))} applies to none of the settings to "
                f"try. Leave it out, or give {value_bounds} to a mechanism that takes them."
            )
    return settings


def _require_only_counts(by: object, use: str | None, mechanisms: Collection[str] | None) -> None:
    """Counts by keys are a use of their own, which only one mechanism serves."""
    if by is None:
        raise InputError(f"{option('use', 'counts')} needs their keys. Give {option('by')}.")
    if use not in (None, "counts") or set(mechanisms or ()) - {"totals"}:
        raise InputError(
            f"With {option_name('by')}, totals are tried for the use counts. Leave out "
            f"{option('use')} and {spelled('--mechanism', 'mechanisms=')}."
        )


def _require_only_times(
    step: str | None, counts: object, mechanisms: Collection[str] | None
) -> None:
    """Only made-up users keep times under a guarantee."""
    if step is None:
        raise InputError(f"{option('use', 'times')} needs their step. Give {option('time_step')}.")
    if counts or set(mechanisms or ()) - {"synthetic"}:
        raise InputError(
            f"With {option_name('time_step')}, synthetic is tried. Leave out {option('by')}, "
            f"{option('count')} and {spelled('--mechanism', 'mechanisms=')}."
        )


def _require_no_real_users(mechanisms: Collection[str] | None) -> None:
    """Without ties, refuse a search that has settings of which only an audit can speak."""
    nameless = {name for name, one in offered("actions").items() if "person" in one.units}
    if not mechanisms or not nameless.issuperset(mechanisms):
        raise InputError(
            "A setting without a guarantee can only be judged against the true ties. Give them "
            f"by {option_name('truth')}, or give {option('formal', True)}, which needs none."
        )


def _possible(
    settings: list[Mechanism], request: Request
) -> tuple[list[Mechanism], dict[str, str]]:
    """The settings that the id lists allow, and the reason for each kind that they do not."""
    if request.ids_are_public:
        return settings, {}
    if request.own_lists:
        raise InputError(
            f"{option_name(request.own_lists[0])} is the private table's own list, where one id "
            "can give a person away. Give a list that is public whatever the table holds, or leave "
            "it out."
        )
    lists = {"users": request.has_users, "items": request.has_items}
    missing = " and ".join(
        spelled(f"--{name} FILE", f"{name}=") for name, is_given in lists.items() if not is_given
    )
    reason = f"Its guarantee needs public lists of ids. Give {missing}."
    possible, unlisted = [], {}
    for one in settings:
        if missing and one.is_formal and "person" not in _procedure(one).units:
            unlisted[setting_label(one).partition(",")[0]] = reason
        else:
            possible.append(one)
    if not possible:
        raise InputError(f"No setting of {', '.join(unlisted)} can be tried. {reason}")
    return possible, unlisted


def _procedure(setting: Mechanism) -> Procedure:
    return procedure_for("actions", setting.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Experiment:
    """The private data, and the ways to release and measure it."""

    request: Request
    repeats: str
    evaluator: UtilityEvaluator | CountEvaluator
    times: TimeEvaluator | None
    use: str
    min_utility: float
    transform: str  # the scale of the comparison
    target: Target
    seed: int
    truth: Graph | None
    audit: Callable[..., Audit]  # of a release, against the true ties
    _utilities: dict[str, dict[str, Any]] = field(default_factory=dict)

    def try_out(self, setting: Mechanism, draws: int) -> Trial:
        """The setting's utility, and quick audits of its draws until one misses the target."""
        card, draw = self._prepare(setting, self.request)
        leakages: list[Leakage] = []
        if card.unit != "person" and self.truth is not None:
            leakages.append(self.target.judge(self.quick_audit(draw(), card)))
        is_ruled_out = not all(one.meets_target for one in leakages)
        utility = self._rough_utility(setting) if is_ruled_out else self.utility(setting)
        if card.unit == "person":  # it names nobody, so no guess can be made
            nothing = Leakage(precision=0, guesses=0, reached=0, limit=self.target.limit(1000, 0))
            return Trial(setting=setting, card=card, utility=utility, draws=(), full_audit=nothing)
        if self.truth is None:
            return Trial(setting=setting, card=card, utility=utility, draws=(), is_judged=False)
        wanted = draws if utility["useful"] else 1
        while len(leakages) < wanted and all(one.meets_target for one in leakages):
            leakages.append(self.target.judge(self.quick_audit(draw(), card)))
        return Trial(setting=setting, card=card, utility=utility, draws=tuple(leakages))

    def utility(self, setting: Mechanism) -> dict[str, Any]:
        if (label := setting_label(setting)) not in self._utilities:
            self._utilities[label] = self._utility(setting, self.evaluator.splits)
        return self._utilities[label]

    def _rough_utility(self, setting: Mechanism) -> dict[str, Any]:
        """That of one split, where it is precise enough for a setting that will not be chosen."""
        if len(self.evaluator.tested(0)) >= _ENOUGH_TESTED:
            found = self._utility(setting, range(1))
            if found["useful"]:  # a doubt would end the search among the stronger settings
                return found
        return self.utility(setting)

    def most_utility(self, setting: Mechanism) -> float:
        """An upper estimate from one draw and split, for a setting that is slow to draw."""
        found = self._utility(setting, range(1))
        return float(max([found["score"], *(found["interval"] or ())]))

    def confirm(self, trial: Trial, known: float, progress: Progress) -> Trial:
        """The trial, with a full audit of one more draw."""
        card, draw = self._prepare(trial.setting, self.request)
        made = draw()
        audit = self.audit(made, self.truth, card=card, known=known, progress=progress)
        return replace(
            trial,
            full_audit=self.target.judge(audit),
            not_run=tuple(audit.skipped),
            linked_share=self._linked_share(made) if trial.pseudonyms else None,
        )

    def quick_audit(self, table: Released, card: Card | None) -> Audit:
        return self.audit(table, self.truth, card=card, quick=True, resamples=_QUICK_RESAMPLES)

    def _linked_share(self, made: Released) -> float | None:
        """Of a release's rows, those that a few known records of each person would find."""
        original = self.request.table
        if not isinstance(original, Actions | Records) or not isinstance(made, Records):
            return None
        found = rightly_linked(made, as_records(original), KNOWN_RECORDS[-1], self.seed)
        return found / max(len(np.unique(made.rows)), 1)

    def _prepare(self, setting: Mechanism, request: Request) -> tuple[Card, Draw]:
        if _procedure(setting).takes != "records" and isinstance(request.data, Records):
            request = replace(request, data=Actions.merged(request.data, self.repeats))
        plan = request.plan(setting)
        return plan.card, request.prepare(plan)

    def _utility(self, setting: Mechanism, splits: range) -> dict[str, Any]:
        timings = []

        def releases() -> Iterator[Released]:
            for split in splits:
                yield (release := self._without_tested(setting, split))
                if self.times:
                    timings.append(self.times.figures(release))

        is_made_up = "person" in _procedure(setting).units
        found = self.evaluator.measure_trials(releases(), is_made_up=is_made_up)
        found = self.times.added_to(found, timings) if self.times else found
        use = found["uses"][self.use]
        return found | {
            "score": min(max(use["score"] or 0.0, 0.0), 1.0),
            "interval": use["interval"],
            "useful": use["useful"] and use["score"] >= self.min_utility,
        }

    def _without_tested(self, setting: Mechanism, split: int) -> Released:
        """A release without the users whom this split tests on, on the scale of the comparison."""
        users = self.request.users[~self.request.users.isin(self.evaluator.tested(split))]
        with quietly(logging.ERROR):
            card, draw = self._prepare(setting, replace(self.request, users=users))
            release = draw()
        if isinstance(release, Actions) and card.transform != self.transform:
            # Noise leaves values below 0, which `transformed` refuses.
            shifted = release.to_numpy() + (LOG_OFFSET if self.transform == "log" else 1.0)
            release = replace(release, values=np.log(shifted.clip(min=np.finfo(float).eps)))
        return release


class _Search:
    """For each mechanism, finds the weakest setting that meets the target.

    With a guarantee, it goes on to the strongest that is nearly as useful. A ladder is the places
    of the settings that differ in strength alone; leak and utility are taken to fall along it.
    """

    def __init__(
        self,
        experiment: _Experiment,
        settings: list[Mechanism],
        draws: int,
        known: float,
        progress: Progress,
    ) -> None:
        self._experiment, self._settings, self._progress = experiment, settings, progress
        self._draws, self._known = draws, known
        self._trials: dict[int, Trial] = {}
        self._skipped: dict[str, str] = {}
        self._warned: set[str] = set()

    def run(self) -> tuple[list[Trial], dict[str, str]]:
        """The trials, and why the other settings were skipped. A failed full audit reopens it."""
        all_ladders = _ladders(self._settings)
        while True:
            hopeless: dict[str, str] = {}
            for done, ladder in enumerate(all_ladders):
                self._progress("Trying settings", done, len(all_ladders))
                if reason := self._cannot_win(ladder[0]):
                    hopeless[setting_label(self._settings[ladder[0]])] = reason
                else:
                    self._bisect(ladder)
            for ladder in all_ladders:
                self._tighten(ladder)
            self._progress("Trying settings", 1, 1)
            if not self._trials:
                reason = next(iter(self._skipped.values()))
                raise InputError(f"No setting could be tried. {reason}")
            confirmed = [self._confirm(formal) for formal in (True, False)]
            if all(confirmed):
                trials = [self._trials[place] for place in sorted(self._trials)]
                return trials, self._skipped | hopeless

    def _cannot_win(self, place: int) -> str | None:
        """Why a full table, which is slow to audit, cannot win even at this weakest setting."""
        setting = self._settings[place]
        best = self._best(setting.is_formal)
        if best is None or place in self._trials or _procedure(setting).output != "table":
            return None
        rival = self._trials[best]
        with suppress(InputError), _only_new_warnings(self._warned):  # which its trial will report
            if (score := self._experiment.most_utility(setting)) < self._least_score(
                setting.is_formal
            ):
                return f"Its utility, at most {score:.2f}, is below that of {rival.label}."
        return None

    def _bisect(self, ladder: list[int]) -> None:
        """Try the weakest, which bounds the utility of the others, and then bisect the rest."""
        rung = 0
        while ladder:
            trial = self._trial(ladder[rung])
            if trial is None or trial.card.unit == "person":  # which is cheap, and never leaks
                ladder, rung = ladder[:rung] + ladder[rung + 1 :], 0
                continue
            if trial.meets_target:
                ladder = ladder[:rung]
            else:
                least = self._least_score(trial.card.formal)
                has_hope = trial.utility["useful"] and trial.utility["score"] > least
                ladder = ladder[rung + 1 :] if has_hope else []
            rung = (len(ladder) - 1) // 2

    def _tighten(self, ladder: list[int]) -> None:
        """After a formal setting that is near the best, try the next smaller epsilon."""
        for weaker, stronger in pairwise(ladder):
            trial = self._passing(True).get(weaker)
            if trial is not None and trial.utility["score"] >= self._least_score(True):
                self._trial(stronger)

    def _trial(self, place: int) -> Trial | None:
        label = setting_label(setting := self._settings[place])
        if place not in self._trials and label not in self._skipped:
            try:
                with _only_new_warnings(self._warned):
                    self._trials[place] = made = self._experiment.try_out(setting, self._draws)
            except InputError as error:
                self._skipped[label] = str(error)
                log.warning(f"Skipped {label}. {error}")
            else:
                leak = f"{made.precision:.1%}" if made.is_judged else "not measured"
                log.info(f"{label}: leak {leak}, utility {made.utility['score']:.2f}")
        return self._trials.get(place)

    def _passing(self, formal: bool) -> dict[int, Trial]:
        return {
            place: one
            for place, one in sorted(self._trials.items())
            if one.meets_target and one.utility["useful"] and one.card.formal == formal
        }

    def _best(self, formal: bool) -> int | None:
        scores = {place: one.utility["score"] for place, one in self._passing(formal).items()}
        return max(scores, key=scores.__getitem__, default=None)

    def _least_score(self, formal: bool) -> float:
        """The score under which a setting of this kind cannot be chosen."""
        if (best := self._best(formal)) is None:
            return 0.0
        return float(self._trials[best].utility["score"] * (NEARLY if formal else 1))

    def _confirm(self, formal: bool) -> bool:
        """Give the choice of one kind a full audit. False if it fails that."""
        places = {one: place for place, one in self._passing(formal).items()}
        if (trial := preferred(places, formal)) is None:
            return True
        place = places[trial]
        if trial.full_audit is None:
            log.info(f"Confirming {trial.label} with a full audit.")
            with _only_new_warnings(set()):
                self._trials[place] = self._experiment.confirm(trial, self._known, self._progress)
        return self._trials[place].meets_target


def _ladders(settings: list[Mechanism]) -> list[list[int]]:
    """Short ladders come first: they are soon done, and spare work on the others."""
    groups: dict[Any, list[int]] = {}
    for place, one in enumerate(settings):
        groups.setdefault((one.name, one.unit, *one.given()), []).append(place)
    return sorted(groups.values(), key=len)


@contextmanager
def _only_new_warnings(seen: set[str]) -> Iterator[None]:
    """Every draw would repeat the same notices."""

    def is_new(record: logging.LogRecord) -> bool:
        is_wanted = record.levelno >= logging.WARNING and record.getMessage() not in seen
        seen.add(record.getMessage())
        return is_wanted

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
