"""The whole of `netgame identify`: side knowledge from files, the verdict, and its outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.graph import Graph
from netgame.data.table import Actions
from netgame.errors import InputError, TooLargeError, require_choice
from netgame.feedback import Progress, log
from netgame.game.folder import (
    ACTIONS,
    GAME_FILES,
    RECORD,
    check_game_output,
    read_game,
    write_game,
)
from netgame.game.game import QuadraticGame
from netgame.identify.censored import CensoredIdentification, identify_censored
from netgame.identify.censored_recovery import CensoredRecovery
from netgame.identify.censored_system import has_absent_cells
from netgame.identify.nonnegative import NonnegativeRecovery, feasible_ranges, recover_non_negative
from netgame.identify.pairs import PairStatuses, SetSizes, WithPinned, every_pair
from netgame.identify.precision import ReleaseCard, stated_noise
from netgame.identify.recover import READINGS, Recovery, check_beta, recover_weights
from netgame.identify.theorems import ASSUMPTION, NOT_SAFE, Identification, identify_ties
from netgame.identify.withheld import UNITS, read_withheld
from netgame.io.assemble import FILL_THE_GAP
from netgame.io.content import PathLike
from netgame.io.graphs import read_graph
from netgame.io.ids import read_ids
from netgame.io.saving import atomic_file, atomic_folder, check_output
from netgame.io.tables import read_actions
from netgame.io.write import check_suffix, picture_format, write_frame
from netgame.options import option

if TYPE_CHECKING:  # they load SciPy's optimisers, which a plain verdict does not need
    from netgame.identify.expose import ExposingSet
    from netgame.identify.protect import Withholding
    from netgame.identify.witness import Witness

_WITNESS_FOLDERS = ("first", "second")


@dataclass(frozen=True, kw_only=True)
class Questions:
    """What to examine and what to write. Each field is the command's flag of that name."""

    actions: Path
    # What the observer knows. A game folder stands for the benefits, the weights and β.
    known_benefits: Path | None
    known_subgraph: Path | None
    benefits: Path | None
    weights: Path | None
    beta: float | None
    unknown_beta: bool
    game: Path | None
    # How to take the table.
    zeros: str | None
    withheld: Path | None
    noise: float | None
    card: ReleaseCard | None
    transform: str
    device: str
    # Questions beyond the verdict.
    target: Path | None
    truth: Path | None
    non_negative: bool
    ranges: Path | None
    expose: Path | None
    protect: Path | None
    protect_by: str
    # Outputs.
    witness: Path | None
    out: Path | None
    users_out: Path | None
    picture: Path | None
    expose_out: Path | None
    protect_out: Path | None


@dataclass
class _Findings:
    """The verdicts on one table, and what they were made from."""

    actions: Actions
    settings: dict[str, Any]  # P, S, the noise and the transform, as keywords
    zeros: str | None  # "both", "actions" or "censored"; None if no cell is absent
    withheld: Actions | pd.DataFrame | None  # from the censored verdicts alone
    game_graph: Graph | None = None
    theorems: Identification | None = None  # None if the table is too large for them
    censored: CensoredIdentification | None = None
    recovery: Recovery | CensoredRecovery | None = None
    # Under G ≥ 0: with the observer's values, or else from the true ties alone.
    gained: NonnegativeRecovery | CensoredRecovery | None = None
    signed: PairStatuses | None = None

    def censored_verdict(self, **more: Any) -> CensoredIdentification:
        return identify_censored(self.actions, withheld=self.withheld, **self.settings, **more)


def identify_files(
    request: Questions,
    read_table: Callable[[Path], Actions],
    draw: Callable[[PairStatuses, PairStatuses | None, str], bytes],
    progress: Progress,
) -> dict[str, Any]:
    """Give the verdicts, answer the further questions, and write the outputs. Returns the record.

    `draw` makes the picture of a verdict, and of the censored one within it, in a format such as
    "png". Nothing is written before all the work is done.
    """
    check_beta(request.beta)
    if request.zeros is not None:
        require_choice("zeros", request.zeros, READINGS)
    require_choice("protect_by", request.protect_by, UNITS)
    _check_outputs(request)
    targets = read_ids(request.target) if request.target else None
    to_expose = read_ids(request.expose) if request.expose else None
    to_protect = read_ids(request.protect) if request.protect else None
    asked = read_graph(request.ranges, layout="edges") if request.ranges else None
    actions = read_table(request.actions)
    truth = read_graph(request.truth).aligned(actions.users) if request.truth else None

    record: dict[str, Any] = {}
    found = _read_and_identify(actions, request, record, progress)
    if request.non_negative or request.protect:
        with _unless_too_large(record, "non_negative"):
            _use_sign(found, truth, request.device, record, progress)
    verdicts = {"": found.theorems, "censored": found.censored, "non_negative": found.signed}
    for key, verdict in verdicts.items():
        if verdict is not None and targets is not None:
            (record[key] if key else record)["target"] = verdict.target(targets)
        if verdict is not None and truth is not None:
            (record[key] if key else record)["truth"] = verdict.provable(truth)
    witness = None
    if asked is not None and found.recovery is not None:
        with _unless_too_large(record, "ranges"):
            ranges = feasible_ranges(found.recovery, asked.to_frame(), progress=progress)
            record["ranges"] = ranges.to_dict("records")
    if request.witness and found.recovery is not None:
        from netgame.identify.witness import find_witness

        with _unless_too_large(record, "witness"):
            witness = find_witness(found.recovery, truth=found.game_graph)
            record["witness"] = witness.summary()
    answers: dict[Path | None, pd.DataFrame] = {}
    if to_expose is not None:
        exposing = _expose(found, to_expose, truth or found.game_graph, progress)
        record["expose"] = exposing.summary()
        answers[request.expose_out] = pd.DataFrame({"user": exposing.known_benefits})
    if to_protect is not None:
        ties = truth or found.game_graph
        withholding = _protect(found, to_protect, ties, request.protect_by, progress)
        record["protect"] = withholding.summary()
        answers[request.protect_out] = withholding.records
    pairs = _pair_table(found) if request.out else None
    drawing = draw(*_drawn(found), picture_format(request.picture)) if request.picture else None

    if request.witness:
        write_witness(witness, request.witness)
    if request.out:
        write_frame(pairs, request.out)
    if request.users_out:
        write_frame(_user_table(found, truth), request.users_out)
    for path in filter(None, answers):
        write_frame(answers[path], path)
    if request.picture:
        with atomic_file(request.picture, "wb") as stream:
            stream.write(drawing)
    return record


def _read_and_identify(
    actions: Actions, request: Questions, record: dict[str, Any], progress: Progress
) -> _Findings:
    """Give both verdicts, and the weights if values were given. They go into `record`."""
    p = list(read_ids(request.known_benefits)) if request.known_benefits else None
    s = list(read_ids(request.known_subgraph)) if request.known_subgraph else None
    if request.benefits is None:  # else P and S default to the users that the values' files name
        p, s = p or [], s or []
        if not p and not s and not request.expose:
            log.warning(
                f"Nothing is known: name users with {option('known_benefits')} or "
                f"{option('known_subgraph')}."
            )
    noise = stated_noise(request.noise, request.card)
    settings: dict[str, Any] = {
        "known_benefits": p,
        "known_subgraph": s,
        "noise": noise,
        "transform": request.transform,
    }
    zeros = (request.zeros or "both") if has_absent_cells(actions) else None
    withheld = None
    if request.withheld or request.protect:
        zeros, withheld = "censored", read_withheld(request.withheld)
    found = _Findings(actions, settings, zeros, withheld)
    unknown_beta = request.unknown_beta
    if values := _read_values(request, found):
        reading = None if found.zeros == "both" else found.zeros
        found.recovery = recover_weights(
            actions,
            zeros=reading,
            withheld=withheld,
            device=request.device,
            progress=progress,
            **values,
            **settings,
        )
        verdict, unknown_beta = found.recovery.identification, values["beta"] is None
        settings["known_benefits"] = actions.users[verdict.has_benefits]
        settings["known_subgraph"] = actions.users[verdict.in_subgraph]
        if isinstance(verdict, Identification):
            found.theorems = verdict
        else:
            found.censored = verdict
    if zeros and found.censored is None:
        found.censored = found.censored_verdict(unknown_beta=unknown_beta, progress=progress)
    try:
        found.theorems = found.theorems or identify_ties(
            actions, unknown_beta=unknown_beta, device=request.device, **settings
        )
        record |= found.theorems.theorems_summary()
    except TooLargeError as error:
        if found.censored is None:
            raise
        record |= _coverage_alone(found.censored, actions) | {"skipped": {"theorems": str(error)}}
    record["transform"] = request.transform
    if found.censored is not None:
        record["assumption"] = ASSUMPTION  # a full table has both verdicts once cells are withheld
        record |= {"zeros": found.zeros, "censored": found.censored.summary()}
    if request.withheld and found.censored is not None:
        record["withheld"] = int(found.censored.cells.withheld.nnz)
    if found.recovery is not None:
        record["recovery"] = found.recovery.summary()
    if found.theorems and not (
        isinstance(found.recovery, Recovery) or found.theorems.precision.is_exact
    ):
        has_errors = found.theorems.by_rank.counts["determined"]
        largest = float(found.theorems.errors.max()) if has_errors else 0.0
        record["noise"]["error_in_beta_times_weight"] = largest
    return found


def _read_values(request: Questions, found: _Findings) -> dict[str, Any] | None:
    """β, the benefits and the weights, if they were given. A game may also settle the reading."""
    if request.benefits is not None:
        weights = read_graph(request.weights, symmetrise=None) if request.weights else None
        benefits = _read_benefits(request.benefits)
        return {"beta": request.beta, "benefits": benefits, "weights": weights}
    if request.game is None:
        return None
    game = read_game(request.game)
    if game.non_negative and found.zeros == "both":
        found.zeros = "censored"
    is_covered = game.non_negative and request.zeros != "actions"
    plain = QuadraticGame(game.graph, game.benefits, game.beta, row_normalised=game.row_normalised)
    (plain if is_covered else game).require_plain("Identifiability")
    if game.transform != request.transform:
        log.warning(f"The game is on the {game.transform} scale; see {option('transform')}.")
    found.game_graph = game.graph
    return {
        "beta": None if request.unknown_beta else request.beta or game.beta,
        "benefits": replace(game.benefits, values=game.benefits.to_numpy()),  # none is unknown
        "weights": game.graph,
    }


def _read_benefits(path: Path) -> Actions:
    """The benefits. Filling a gap with zero, as in a table of actions, would give wrong weights."""
    try:
        return read_actions(path)
    except InputError as error:
        if FILL_THE_GAP not in str(error):
            raise
        fix = (
            "A 0 there would be a known benefit of zero. If some are unknown, list the others "
            "with a user, an item and a benefit in each row"
        )
        raise InputError(str(error).replace(FILL_THE_GAP, fix)) from None


def _coverage_alone(censored: CensoredIdentification, actions: Actions) -> dict[str, Any]:
    """What the theorems say of a table that is too large for their rank."""
    uncovered = SetSizes.of(censored.has_benefits, censored.in_subgraph).uncovered
    return {
        "assumption": ASSUMPTION,
        "identifiable": False if uncovered else None,
        "fails": ["coverage"] if uncovered else [],
        "users": actions.shape[0],
        "games": actions.shape[1],
        "caution": NOT_SAFE,
    }


def _use_sign(
    found: _Findings, truth: Graph | None, device: str, record: dict[str, Any], progress: Progress
) -> None:
    """Add what G ≥ 0 gives, under the reading in force."""
    recovery, before = found.recovery, found.censored
    if recovery is None and found.zeros in ("both", "censored"):
        if found.settings["noise"]:
            log.warning(
                "With zeros censored and no benefits given, what G ≥ 0 proves is found as if the "
                "table had no noise. With noise it may prove less."
            )
        found.signed = found.censored_verdict(non_negative=True, truth=truth, progress=progress)
    else:
        recovery = recovery or _recovery_on(truth, found, device)
        found.gained = recover_non_negative(recovery, progress=progress)
    if isinstance(found.gained, NonnegativeRecovery):
        assert isinstance(recovery, Recovery)
        record["non_negative"] = found.gained.summary()
        if not found.gained.reason:
            found.signed = WithPinned(recovery.identification, found.gained.pinned)
        return
    if isinstance(found.gained, CensoredRecovery):
        if found.gained.conflict:
            record["non_negative"] = {"reason": found.gained.conflict, "pinned_pairs": 0}
            found.gained = None
            return
        found.signed = found.gained.identification
    assert before is not None and isinstance(found.signed, CensoredIdentification)
    pinned, state = found.signed.determined > before.determined, found.signed.state
    ties = state.system.as_pairs(state.values > state.errors)
    record["non_negative"] = {
        "reason": None,
        "identifiable": found.signed.identifiable,
        "pairs": found.signed.counts,
        "undecided": found.signed.undecided,
        "pinned_pairs": int(pinned.nnz) // 2,
        "pinned_ties": int(pinned.multiply(ties).count_nonzero()) // 2,
    }


def _recovery_on(truth: Graph | None, found: _Findings, device: str) -> Recovery | CensoredRecovery:
    """The recovery from benefits under which the whole table is the equilibrium on `truth`."""
    assert truth is not None
    scaled = found.actions.transformed(found.settings["transform"])
    values, beta = scaled.to_numpy(), 0.5 / (truth.weights.sum(axis=1).max() or 1.0)
    benefits = Actions(values - beta * (truth.weights @ values), scaled.users, scaled.items)
    noise = found.settings["noise"] or 0  # these benefits fit exactly, so rounding is no error
    settings: dict[str, Any] = dict(found.settings, noise=noise, zeros="actions", device=device)
    return recover_weights(found.actions, beta=beta, benefits=benefits, weights=truth, **settings)


def _expose(
    found: _Findings, targets: pd.Index, truth: Graph | None, progress: Progress
) -> "ExposingSet":
    """Who exposes the targets, under the reading in force. If that is open, zeros are censored."""
    from netgame.identify.expose import expose_ties

    verdict = found.censored if found.zeros in ("both", "censored") else found.theorems
    if verdict is None:
        raise TooLargeError(f"The table is too large for this with {option('zeros', 'actions')}.")
    if isinstance(found.signed, CensoredIdentification):
        verdict = found.signed
        if found.recovery is not None and truth is not None:  # it has only P's benefits
            verdict = found.censored_verdict(non_negative=True, truth=truth)
    return expose_ties(verdict, targets, progress=progress)


def _protect(
    found: _Findings, targets: pd.Index, truth: Graph | None, by: str, progress: Progress
) -> "Withholding":
    """What to withhold from the observer who uses G ≥ 0."""
    from netgame.identify.protect import protect_ties

    if truth is None or not isinstance(found.signed, CensoredIdentification):
        raise InputError(
            "What to withhold can only be found if a graph without negative weights fits what is "
            f"known. Check the benefits and beta, or give {option('truth')} without them."
        )
    return protect_ties(found.signed, targets, truth, by=by, progress=progress)


def _pair_table(found: _Findings) -> pd.DataFrame:
    """Every pair's status under each reading, with its weight if that is certified.

    If the table is too large for the theorems, only the determined pairs are listed.
    """
    theorems, recovery, censored = found.theorems, found.recovery, found.censored
    best = found.signed if isinstance(found.signed, CensoredIdentification) else censored
    if theorems is None:
        assert best is not None
        ends = sparse.triu(best.determined, format="csr").nonzero()
    else:
        ends = every_pair(len(theorems.users))
    if isinstance(recovery, CensoredRecovery):
        pairs = (found.gained if isinstance(found.gained, CensoredRecovery) else recovery).listed(
            *ends
        )
        pairs = pairs.rename(columns={"status": "censored"})
        if theorems is not None:
            pairs.insert(2, "status", theorems.listed(*ends).status)
        return pairs
    if theorems is None:
        users = found.actions.users
        pairs = pd.DataFrame({"user_a": users[ends[0]], "user_b": users[ends[1]]})
    else:
        pairs = _theorems_table(theorems, recovery, found.gained)
    if censored is not None and best is not None:
        status = best.listed(*ends).status
        if best is not censored:
            is_pinned = (status == "determined") & (censored.listed(*ends).status != "determined")
            status = status.mask(is_pinned, "pinned")
        pairs.insert(2 if theorems is None else 3, "censored", status)
    return pairs


def _theorems_table(
    theorems: Identification, recovery: Recovery | None, gained: object
) -> pd.DataFrame:
    """Every pair's status by the theorems, with what weights, errors and estimates there are."""
    upper = np.triu_indices(len(theorems.users), 1)
    pairs = theorems.pairs() if recovery is None else recovery.to_frame()
    if recovery is None and not theorems.precision.is_exact:
        errors = theorems.errors[upper]
        pairs["error"] = np.where(errors > 0, errors, np.nan)
    if isinstance(gained, NonnegativeRecovery):
        pinned, weights = gained.pinned[upper], gained.weights[upper]
        pairs["status"] = pairs.status.mask(pinned, "pinned")
        if recovery is not None:
            pairs["weight"] = pairs.weight.mask(pinned, weights)
            pairs["estimate"] = np.where(gained.estimated[upper], weights, np.nan)
    return pairs


def _user_table(found: _Findings, truth: Graph | None) -> pd.DataFrame:
    """Each user's counts. Those of the other verdicts have the verdict's key before their names."""
    verdicts = {"": found.theorems, "censored_": found.censored, "non_negative_": found.signed}
    table = pd.DataFrame()
    for prefix, verdict in verdicts.items():
        counts = pd.DataFrame() if verdict is None else verdict.per_user(truth)
        for name in counts:
            table[name if name in ("user", "known", "ties") else prefix + name] = counts[name]
    return table


def _drawn(found: _Findings) -> tuple[PairStatuses, PairStatuses | None]:
    """(the verdict to draw, the censored one to mark within it)."""
    if found.censored is not None and (found.theorems is None or found.zeros == "censored"):
        return found.censored, None
    assert found.theorems is not None
    return found.theorems, found.censored if found.zeros == "both" else None


@contextmanager
def _unless_too_large(record: dict[str, Any], part: str) -> Iterator[None]:
    """An extra that is past its work limit is noted under "skipped", and the verdict stands."""
    try:
        yield
    except TooLargeError as error:
        record.setdefault("skipped", {})[part] = str(error)


def write_witness(witness: "Witness | None", folder: PathLike) -> None:
    """Write a witness's two games as the game folders first and second.

    Args:
        witness: From `find_witness`. One without games, or None, writes nothing.
        folder: Where they go. An earlier witness there is removed.

    Examples:
        >>> some = game.benefits.select(users=actions.users[:6])
        >>> witness = ng.find_witness(ng.recover_weights(actions, beta=game.beta, benefits=some))
        >>> ng.write_witness(witness, "twins")
        >>> ng.is_nash(ng.read_game("twins/second"), actions)
        True
    """
    _check_witness_output(folder := Path(folder))
    games = () if witness is None else (witness.first, witness.second)
    earlier = [name for name in _WITNESS_FOLDERS if (folder / name / RECORD).is_file()]
    if not earlier and not any(games):
        return
    stale = [f"{name}/{file}" for name in earlier for file in (*GAME_FILES, ACTIONS)]
    with atomic_folder(folder, outdates=stale) as scratch:
        for name, game in zip(_WITNESS_FOLDERS, filter(None, games), strict=False):
            write_game(game, scratch / name)
    for name in earlier:
        with suppress(OSError):  # it holds the new witness, or the user's own files
            (folder / name).rmdir()


def _check_outputs(request: Questions) -> None:
    """Refuse, before long work, an output that cannot be written or would replace an input."""
    inputs = [request.actions, request.known_benefits, request.known_subgraph, request.target]
    inputs += [request.benefits, request.weights, request.ranges, request.truth]
    inputs += [request.withheld, request.expose, request.protect]
    if request.game:
        inputs += [request.game / name for name in GAME_FILES]
    if request.picture:
        picture_format(request.picture)
    tables = request.out, request.users_out, request.expose_out, request.protect_out
    for path in filter(None, tables):
        check_suffix(path)
    for path in filter(None, (*tables, request.picture)):
        check_output(path, *inputs)
    if request.witness:
        _check_witness_output(request.witness, *inputs)


def _check_witness_output(folder: Path, *inputs: Path | None) -> None:
    """Refuse, before long work, a folder where a witness would replace other data."""
    for name in _WITNESS_FOLDERS:
        check_game_output(folder / name, *inputs)
