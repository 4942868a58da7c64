"""`learn_ties`: read a table, choose the estimator, and fit it."""

import os
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypedDict

from netgame.data.ranking import RankedTies
from netgame.data.records import Records
from netgame.data.table import Actions, TableLike
from netgame.device.devices import find_device
from netgame.errors import InputError, require_choice
from netgame.feedback import Progress
from netgame.io.given import given_log, given_table
from netgame.learn.auto import LikelihoodFitOfAll
from netgame.learn.candidates import with_candidates
from netgame.learn.check import check_list
from netgame.learn.estimator import Estimator, Workspace, fit_estimator
from netgame.learn.explain import explain_pairs
from netgame.learn.features import Features
from netgame.learn.probability import FromLikelihood, Probabilities
from netgame.learn.registry import METHODS
from netgame.notebook import notebook_progress
from netgame.options import option_name, spelled


class Learning(TypedDict, total=False):
    """The keywords of `learn_ties`."""

    candidates: str | None
    repeats: str
    checkpoint: str | os.PathLike[str] | None
    device: str
    progress: Progress


def learn_ties(
    actions: TableLike,
    estimator: Estimator | str | None = None,
    *,
    candidates: str | None = None,
    repeats: str = "mean",
    checkpoint: str | os.PathLike[str] | None = None,
    device: str = "auto",
    progress: Progress = notebook_progress,
) -> RankedTies[Any]:
    """Rank every pair of users by how likely it is a tie.

    Args:
        actions: A table. The estimators that read times or further columns need a row for each
            record.
        estimator: Settings such as `HNL()`, or a name as `--method` takes it; by default `Auto()`.
        candidates: "on" ranks some dozens of likely pairs a user, approximately, and "off" every
            pair. Unless the estimator has that setting itself, the default is "auto": by the
            table's size.
        repeats: How a repeated (user, item) merges: "mean", "sum", "max" or "min".
        checkpoint: A file in which `HNL` and `Independent` save their rounds, and from which they
            resume.
        device: "cpu", "gpu", "auto", which takes a GPU for a large table, or "mesh", which splits
            over all devices.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        The ranking, whose `top` lists the likeliest ties. They have probabilities under
        `Informed`, and under `Auto` on a full table, unless its `basis` says why not.

    Examples:
        >>> ng.learn_ties(plays, "shared").top(1)
          user_a user_b  score
        0    dee    eve    2.0
    """
    estimator = as_estimator(estimator)
    find_device(device)
    data = read_for(estimator, actions, repeats)
    records, table = data if isinstance(data, Records) else None, given_table(data, repeats)
    workspace = Workspace(
        table, records=records, device=device, progress=progress, checkpoint=checkpoint
    )
    if hasattr(estimator, "candidates"):
        estimator = with_settings(estimator, candidates=candidates)
    else:
        estimator = with_candidates(estimator, candidates or "auto", workspace)
    ties = fit_estimator(estimator, workspace)
    probabilities, basis = _calibration(ties.fit, workspace)
    explain = partial(explain_pairs, ties.fit, table, records)
    check = partial(check_list, table, actions if records is None else records)
    return replace(ties, basis=basis, _probabilities=probabilities, _explain=explain, _check=check)


def _calibration(fit: Any, workspace: Workspace) -> tuple[Probabilities | None, str]:
    """The probabilities of ties, and in a sentence what they rest on or why there are none."""
    if hasattr(fit, "calibration"):
        return fit.calibration()
    choice = getattr(fit, "choice", None)
    if not Features.of(workspace).is_full:
        known = spelled("--known-ties FILE", "Informed(known=ties)")
        return None, f"A sparse table gets them only from some known ties, as in {known}."
    if choice is None or not isinstance(fit, LikelihoodFitOfAll):
        return None, (
            "On a full table only the default gives them, at its usual settings and for up to "
            "1,000 users."
        )
    if not choice.sure or (choice.benefits_margin or 0) < 0:
        return None, "The table does not clearly show a network of this kind."
    if (choice.benefits, choice.sign) == ("homophilous", "substitutes"):
        return None, "Under homophily with substitutes even the surest pairs can be false."
    basis = "They take the table for the equilibria of a game of this kind."
    return FromLikelihood(fit.chances, workspace.shape[0], choice.benefits), basis


def as_estimator(estimator: Any) -> Estimator:
    """An estimator's settings from themselves, from its name in `--method`, or from None."""
    if estimator is None:
        estimator = "auto"
    if isinstance(estimator, str):
        require_choice("estimator", estimator, METHODS)
        if "known_ties" in METHODS[estimator].needs:
            raise InputError(f"{estimator} needs known ties. Pass netgame.Informed(known=ties).")
        return METHODS[estimator].load()()
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(f"{estimator!r} is not an estimator. Pass settings such as netgame.HNL().")
    return estimator


def read_for(estimator: Estimator, actions: TableLike, repeats: str = "mean") -> Actions | Records:
    """As much of a table as the estimator uses, so that times it ignores need not be readable."""
    method = METHODS.get(estimator.name)
    is_logged = isinstance(actions, Records) or method is None or method.reads_records
    return given_log(actions) if is_logged else given_table(actions, repeats)


def with_settings(estimator: Any, **settings: object) -> Estimator:
    """A copy with the settings that are not None. One that the estimator lacks is an error."""
    given = {name: value for name, value in settings.items() if value is not None}
    if unknown := given.keys() - {field.name for field in fields(estimator)}:
        method = spelled(f"--method {estimator.name}", type(estimator).__name__)
        raise InputError(f"{option_name(min(unknown))} does not apply to {method}. Leave it out.")
    if "tolerance" in given:  # which has a schedule of its own, in place of the usual one
        usual = getattr(estimator, "schedule", {})
        given = {name: None for name in usual if getattr(estimator, name) == usual[name]} | given
    return replace(estimator, **given)
