"""`audit_ties`: guess the ties from what is published, as an attacker would, and count the hits.

`inputs` matches the published data to the true ties. An `Attacker` (`attacks`) runs a `panel` of
estimators, and the `Scoreboard` evaluates each ranking and tests the best against chance.
`ablation`, `singling_out` and `utility` add their findings, and `result` holds them all.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from netgame.audit.ablation import column_ablation
from netgame.audit.attacks import Attacker, Knowledge
from netgame.audit.inputs import match_inputs
from netgame.audit.panel import Panel, by_name
from netgame.audit.result import Audit
from netgame.audit.return_on_attack import AttackCosts
from netgame.audit.scope import Scope
from netgame.audit.scoreboard import Scoreboard
from netgame.audit.singling_out import picked_out
from netgame.data.arrays import is_frame
from netgame.data.graph import Graph, GraphLike
from netgame.data.table import TRANSFORMS, TableLike
from netgame.device.devices import find_device
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.feedback import Progress, log, quietly
from netgame.io.given import given_graph
from netgame.learn.estimator import Workspace
from netgame.notebook import notebook_progress
from netgame.options import option, option_name
from netgame.privacy.card import Card
from netgame.privacy.release import Release

_SHIFT_GAIN, _SHIFT_TIES = 4, 20  # so many times the right guesses, and so many more, are no luck
_MISSED_SHARE, _MISSED_TIES = 0.1, 5  # of the right guesses; a search that may miss more is a gap


def audit_ties(
    actions: "TableLike | GraphLike | Release",
    truth: GraphLike,
    *,
    max_precision: float | None = None,
    card: Card | None = None,
    original: "TableLike | None" = None,
    key: pd.Series | None = None,
    also: "Sequence[TableLike | GraphLike | Release]" = (),
    known: float = 0.2,
    known_ties_share: float | None = None,
    known_records: int = 4,
    quick: bool = False,
    explain: bool = True,
    repeats: str = "mean",
    estimators: Panel | None = None,
    extra: Panel | None = None,
    transform: str | None = None,
    guesses: int | None = None,
    costs: AttackCosts | None = None,
    resamples: int = 200,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = notebook_progress,
) -> Audit:
    """Measure how many true ties an attacker could guess from a table or a release.

    Give the records as they were logged, so that their times, their order and their text are
    examined too. Where the true ties are not known, use `audit_without_ties`.

    Args:
        actions: What is published: a table, a `Release`, or a released graph.
        truth: The true ties, as a graph. They are matched to the table by id.
        max_precision: The limit for the audit's `gate`: on the share of the best guesses that
            are right, and on the share of pseudonyms that can be linked.
        card: What an attacker would read beside a release. Noise is countered with or without it.
        original: The table before its release, to measure what the release is still good for.
        key: The release's key to its pseudonyms, to judge the ties as if all were linked.
        also: Other tables, graphs or releases of the same people, which the attacker holds too.
        known: The share of users whose mutual ties the informed attacker has; 0 skips that case.
        known_ties_share: In place of that, the random share of all ties that they have.
        known_records: How many records of each person in `original` the attacker has, to link
            pseudonyms.
        quick: Run only the cheap estimators, with no informed attacker.
        explain: Also find what gives the ties away, and who can be singled out.
        repeats: How a repeated (user, item) merges: "mean", "sum", "max" or "min".
        estimators: A panel in place of the standard one, as a list or by name. Each is an
            estimator, its name in `--method`, or a function from `Actions` to N × N scores.
        extra: More of those, beside the panel.
        transform: For the estimators that take one; for a release, the scale that it is already on.
        guesses: The length of the headline top list; by default 1,000, or the number of ties if
            that is less.
        costs: The price of an attack; by default `AttackCosts()`.
        resamples: How many bootstrap samples make an interval; at least 20.
        seed: Seed of the random choices.
        device: "cpu", "gpu", or "auto", which takes a GPU for a large table.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        The audit. It is made from private data, so keep it confidential.

    Examples:
        >>> audit = ng.audit_ties(reviews, friends, estimators=[ng.TfIdf()], known=0)
        >>> audit.leak_found, audit.precision > audit.chance.precision
        (True, True)
    """
    if max_precision is not None:
        require_number("max_precision", max_precision, least=0, most=1)
    require_number("known", known, least=0, below=1)
    require_count("guesses", 1 if guesses is None else guesses)
    require_count("resamples", resamples, least=20)
    require_count("seed", seed, least=0)
    require_choice("transform", transform or "none", TRANSFORMS)
    require_count("known_records", known_records)
    if known_ties_share is not None:
        require_number("known_ties_share", known_ties_share, above=0, below=1)
        if quick:
            raise InputError(
                f"{option('quick', True)} tries no informed attacker. Leave out "
                f"{option_name('known_ties_share')}."
            )
    find_device(device)
    estimators, extra = by_name(estimators), by_name(extra)
    if is_frame(also) or not isinstance(also, Iterable):
        raise InputError("also is one release. Give a list of them, as in also=[release].")

    truth = given_graph(truth)
    match = partial(
        match_inputs, original=original, repeats=repeats, known_records=known_records, seed=seed
    )
    inputs = match(actions, truth, card=card, key=key, transform=transform)
    view = inputs.view
    others = [match(one, truth, is_further=True).view_beside(view) for one in also]
    knowledge = Knowledge.drawn(inputs.truth, 0 if quick else known, known_ties_share, seed)
    everyone, held_out = knowledge.scopes(inputs.activity, guesses, seed)
    utility = inputs.utility(seed)

    board = Scoreboard(everyone, held_out, resamples, seed, progress, device)
    attacker = Attacker(board, estimators, quick, inputs.estimator_transform, device, progress)
    workspace, tried = attacker.examine(view, extra=extra)
    if workspace is not None and view.card is None:
        _refuse_shifted_ties(attacker, workspace, truth)
    attacker.examine_order(view)
    with quietly():
        attacker.examine_together(view, others)
    known_ties_alone = attacker.examine_informed(view, workspace, knowledge)
    if board.leader is None:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in board.skipped.items())
        raise InputError(f"No estimator could score this table, so nothing was audited. {reasons}")

    singled_out, ablation = None, []
    if explain and (records := view.records) is not None:
        singled_out = None if inputs.is_relinked else picked_out(records, seed)
        if workspace is not None and not quick and not others:
            with quietly():
                ablation = column_ablation(attacker, workspace, tried, records, repeats)
    if large := board.sampling_record():
        log.info(large["summary"])
    settings = {"known": known, "seed": seed, "resamples": resamples, "transform": transform}
    return Audit(
        attacker=board.attacker,
        informed_attacker=board.informed_attacker,
        skipped=board.skipped,
        seconds=board.seconds,
        exposure=board.exposure(*board.leader, inputs.true_table),
        costs=costs or AttackCosts(),
        p_value=board.permutation_test.p_value,
        what_gives_it_away=ablation,
        picked_out=singled_out,
        mentions=inputs.mentions,
        large=large,
        card=view.card,
        utility=utility,
        about={
            "known_ties_alone": known_ties_alone,
            **inputs.to_record(),
            "releases": 1 + len(others),
            "settings": settings | {"known_ties_share": known_ties_share, "quick": quick},
            **knowledge.to_record(),
        },
        max_precision=max_precision,
        gaps=_gaps(attacker) + inputs.gaps,
    )


def _gaps(attacker: Attacker) -> list[str]:
    """The methods of a whole audit that did not run, in sentences."""
    gaps, board = [], attacker.board
    if attacker.estimators is not None:
        gaps.append("Only the chosen methods ran. Leave out estimators, or give them as extra.")
    if attacker.quick:
        gaps.append(f"Only the cheap methods ran. Audit again without {option('quick', True)}.")
    if board.failed:
        first = board.failed[0]
        gaps.append(
            f"Not every method could run: {'; '.join(board.failed)}. The cause for {first}: "
            f"{board.skipped[first]}"
        )
    found = board.attacker.worst.precision
    for name, bound in (board.sampled.at_most if board.sampled else {}).items():
        if bound > (1 + _MISSED_SHARE) * found + _MISSED_TIES / board.everyone.guesses:
            gaps.append(
                f"The search for the best pairs by {name} missed ties that it scores high. Among "
                f"all pairs up to {bound:.1%} of its best guesses may be right, and not "
                f"{found:.1%}. Audit a part of the users, such as those of one region."
            )
    return gaps


def _refuse_shifted_ties(attacker: Attacker, workspace: Workspace, truth: Graph) -> None:
    """Refuse ties that the table shows far better once they are numbered as its users are.

    The ids alone hide a count from 1 against a count from 0, if the last user has no tie.
    """
    users, board = workspace.actions.users, attacker.board
    is_numbered = all(ids.str.fullmatch("[0-9]{1,18}").all() for ids in (users, truth.users))
    step = ("0" in truth.users) - ("0" in users)
    if not (step and is_numbered and board.on_all_pairs):
        return
    renumbered = (truth.users.astype(int) + step).astype(str)
    try:
        with quietly(logging.ERROR):
            shifted = replace(truth, users=renumbered).aligned(users)
    except InputError:  # they fit the table no better
        return
    everyone = board.everyone
    scope = Scope.among(shifted, everyone.members, everyone.members, everyone.guesses, 0)
    if not scope.is_scorable:
        return
    found = max(board.attacker.worst.precision, board.attacker.chance.precision)
    better = attacker.quick_precision(workspace, scope)
    if better > _SHIFT_GAIN * found and (better - found) * scope.guesses >= _SHIFT_TIES:
        raise InputError(
            f"The users seem to be numbered from {int(step > 0)} in the table and from "
            f"{int(step < 0)} in the graph: with {step:+d} on the graph's ids, {better:.0%} of the "
            f"best guesses are right, and {found:.0%} without. Renumber one of them."
        )
