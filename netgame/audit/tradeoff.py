"""`find_tradeoff`: search the release settings for a useful one that meets a leakage target.

This file checks what is asked. `tradeoff_search` chooses the setting to try next, and
`tradeoff_trials` measures its leak and its utility. `tradeoff_result` has the target, and the rule
by which one of the trials is recommended.
"""

import logging
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from netgame.audit.audit import audit_ties
from netgame.audit.count_utility import CountEvaluator
from netgame.audit.inputs import match_inputs, sample_record
from netgame.audit.origin import as_records
from netgame.audit.public_facts import lift_from_groups, lift_with_popularity
from netgame.audit.return_on_attack import AttackCosts
from netgame.audit.time_utility import TimeEvaluator
from netgame.audit.tradeoff_result import (
    Target,
    Tradeoff,
    family_of,
)
from netgame.audit.tradeoff_search import Search
from netgame.audit.tradeoff_trials import Experiment, procedure_of
from netgame.audit.utility import LEAST_USEFUL, USES, UtilityEvaluator
from netgame.data.graph import Graph, GraphLike
from netgame.data.records import Records
from netgame.data.table import TableLike
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.feedback import Progress, log, quietly
from netgame.io.content import PathLike
from netgame.io.given import given_log, given_table
from netgame.notebook import notebook_progress
from netgame.options import option, option_name, spelled
from netgame.privacy.id_lists import ItemTable
from netgame.privacy.mechanism import (
    BOUND_OPTIONS,
    Bounds,
    Mechanism,
    require_small_delta,
)
from netgame.privacy.mechanisms.synthetic import Synthetic
from netgame.privacy.mechanisms.totals import Totals
from netgame.privacy.reading import given_input
from netgame.privacy.registry import offered
from netgame.privacy.request import Request, copied_items, mismatch

_ON_A_SAMPLE = (
    "Only totals and synthetic are tried on a sample, which cannot show that a release of real "
    "users is safe."
)
_LESS_USE = (
    "Their noise does not grow with the table, so a release of the whole table should be more "
    "useful than measured here, and a smaller epsilon may do."
)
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
        mechanisms: The names of some mechanisms for a table; by default all. Those that
            add noise to every cell are left out of a large, sparse table unless they are named.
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
        device: "cpu", "gpu", or "auto", which takes a GPU for a large table.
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
        settings = [
            one for one in settings if procedure_of(one).counter not in ("presence", "cuts")
        ]
    if sample is not None:
        settings = [one for one in settings if procedure_of(one).sums_people]
        if not settings:
            raise InputError(f"{_ON_A_SAMPLE} Leave out {spelled('--mechanism', 'mechanisms')}.")
    settings, unlisted = _possible(settings, request)
    from_groups = None
    if about_items and about_items.group and isinstance(evaluator, UtilityEvaluator):
        groups = about_items.frame[about_items.group]
        evaluator.public_lift = lift_from_groups(evaluator, groups)
        with_popularity = lift_with_popularity(evaluator, groups, table.as_records(), seed)
        from_groups = {"alone": evaluator.public_lift, "with_popularity": with_popularity}
    auditing: dict[str, Any] = {"repeats": repeats, "guesses": guesses}
    auditing |= {"seed": seed, "device": device}
    experiment = Experiment(
        request=request,
        evaluator=evaluator,
        times=TimeEvaluator(as_records(actions), timed) if timed else None,
        use=use or evaluator.usual_use,
        min_utility=min_utility,
        transform=transform or "none",
        target=target,
        truth=ties,
        draws=draws,
        known=known,
        **auditing,
    )
    search = Search(experiment, settings, table.entries, bool(mechanisms), progress)
    unprotected = None
    if ties is not None:
        with quietly():  # how the table was read has been said
            unprotected = audit_ties(
                request.data, ties, quick=True, explain=False, resamples=20, **auditing
            ).attacker
    trials, skipped = search.run()
    chosen = {"draws": draws, "known": known, "formal": formal, "transform": transform}
    chosen |= {"seed": seed, "use": experiment.use, "min_utility": min_utility}
    about = {"users": table.shape[0], "items": table.shape[1], "settings": chosen}
    about["sample"] = sample and sample_record(
        sample, f"{sample.in_words} {_ON_A_SAMPLE} {_LESS_USE}"
    )
    about["too_costly"] = search.too_costly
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
        if missing and one.is_formal and "person" not in procedure_of(one).units:
            unlisted[family_of(one)] = reason
        else:
            possible.append(one)
    if not possible:
        raise InputError(f"No setting of {', '.join(unlisted)} can be tried. {reason}")
    return possible, unlisted
