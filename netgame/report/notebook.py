"""Results as a notebook shows them: a verdict, a small table and the main plot.

Views are found by the name of a result's class, so that showing one loads no other's libraries.
Audits, trade-offs and releases name no user.
"""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from netgame.privacy.card import correction_of
from netgame.report.note import guarantee_in_words, purpose_of
from netgame.report.page import percent, render, score
from netgame.report.pair_map import plot_pair_status
from netgame.report.plots import plot_precision, plot_tradeoff, ranked
from netgame.report.sentences import further_findings, target_outcome
from netgame.report.statement import uses_of
from netgame.report.style import figure_bytes

if TYPE_CHECKING:
    import netgame as ng

_ROWS, _MOST_ROWS, _CELL_LENGTH, _PIXELS_PER_INCH = 5, 12, 70, 80
_MOST_DRAWN, _MOST_RANKED = 1000, 10_000  # users; showing a result must not be long work
_CONFIDENTIAL = "Confidential: this is made from private data, and a saved notebook keeps it."
_REPORT = "write_audit(audit, folder) writes a report that explains each method and figure."
_KEY_TO_PAIRS = (  # the picture's own key is too small to read on a phone
    "In the picture, determined pairs are red and known ones blue. The observer knows the benefits "
    "of the users in P, and the ties among those in S."
)
_METRICS = {"precision": percent, "average_precision": score, "auc": score}


@dataclass(frozen=True)
class View:
    """What is shown of one result."""

    title: str
    verdict: str
    table: pd.DataFrame | None = None  # without its index
    figure: Figure | None = None
    notes: Sequence[str] = ()
    is_alarming: bool = False
    not_protected: Sequence[str] = ()


def result_html(result: object) -> str:
    """A result as HTML that needs no script, style sheet or file. All text is escaped."""
    name = next(kind.__name__ for kind in type(result).__mro__ if kind.__name__ in _VIEWS)
    view = _VIEWS[name](result)
    table, figure = pd.DataFrame() if view.table is None else view.table, view.figure
    rows = [list(map(_cell, row)) for row in table.head(_MOST_ROWS).itertuples(index=False)]
    if len(table) > _MOST_ROWS:
        rows.append([f"and {len(table) - _MOST_ROWS:,} more", *[""] * (table.shape[1] - 1)])
    return render(
        "result.html",
        view=view,
        header=[str(name).replace("_", " ") for name in table.columns],
        rows=rows,
        picture=figure and b64encode(figure_bytes(figure, "png")).decode(),
        width=figure and round(_PIXELS_PER_INCH * figure.get_figwidth()),
    )


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if value is None or isinstance(value, float | np.floating):
        return "–" if value is None or np.isnan(value) else f"{value:.4g}"
    text = str(value)
    return text if len(text) <= _CELL_LENGTH else f"{text[: _CELL_LENGTH - 1]}…"


def _figures(named: Mapping[str, Any], *keys: str) -> pd.DataFrame:
    """A row of metrics for each of these `Figures`."""
    columns = {key: [_METRICS[key](getattr(one, key)) for one in named.values()] for key in keys}
    return pd.DataFrame({"method": list(named), **columns}).rename(columns={"auc": "AUC"})


def _usefulness(utility: Mapping[str, Any] | None) -> list[str]:
    notes = []
    for use in uses_of({"utility": utility}):
        figures = f" ({use.figure}; the trivial baseline is {use.baseline})"
        notes.append(f"{use.name}: {use.finding.lower()}{'' if use.figure == '–' else figures}.")
    return notes


def _audit(audit: "ng.Audit") -> View:
    record = audit.to_record()
    rows = {name: audit.estimators[name] for name in ranked(record)[:_ROWS]}
    table = _figures(rows | {"worst case": audit.worst, "chance": audit.chance}, *_METRICS)
    table = table.rename(columns={"precision": f"right in the top {record['guesses']:,}"})
    notes = [*_usefulness(audit.utility), *further_findings(record), _REPORT, _CONFIDENTIAL]
    return View("Audit", audit.verdict, table, plot_precision(record), notes, audit.leak_found)


def _without_ties(audit: "ng.AuditWithoutTies") -> View:
    notes = [*_usefulness(audit.utility), *further_findings(audit.to_record()), _CONFIDENTIAL]
    is_alarming = bool(audit.published.mentions) or audit.reidentified or audit.together.found
    return View("Audit without ties", audit.verdict, None, None, notes, is_alarming)


def _membership(audit: "ng.PresenceAudit") -> View:
    table = pd.DataFrame(uses_of({"utility": audit.utility}))
    table = table.set_axis(["use", "score", "baseline", "finding"], axis=1)
    notes = ["A use scores 100% if the release serves it as the original does."]
    notes += ["Membership inference is tested on trial releases.", _CONFIDENTIAL]
    is_alarming = audit.has_copies or audit.breaks_guarantee
    return View("Membership inference audit", audit.verdict, table, None, notes, is_alarming)


def _synthetic(audit: "ng.SyntheticAudit") -> View:
    notes = [*_usefulness(audit.utility), *audit.caveats, _CONFIDENTIAL]
    is_alarming = audit.leak_found or audit.may_have_copies
    return View("Audit of synthetic data", audit.verdict, None, None, notes, is_alarming)


def _tradeoff(found: "ng.Tradeoff") -> View:
    record = found.to_record()
    trials = sorted(found.trials, key=lambda one: (not one.meets_target, -one.utility["score"]))
    rows = [
        (
            one.label,
            one.card.formal,
            percent(one.precision),
            f"{one.utility['score']:.2f}" + ("" if one.utility["useful"] else ", not useful"),
            target_outcome(one.to_record()),
        )
        for one in trials
    ]
    table = pd.DataFrame(rows, columns=["setting", "guarantee", "leak", "utility", "target"])
    scale = "The leak is the precision of the attacker's best guesses."
    notes = [f"Target: {record['target']['description']}", scale, *record["caveats"], _CONFIDENTIAL]
    figure = plot_tradeoff(record) if found.unprotected else None
    return View("Trade-off", found.verdict, table, figure, notes)


def _card(card: "ng.Card", table: pd.DataFrame | None = None) -> View:
    record = card.to_record()
    protected = f"Protected: {card.protects}" if card.formal else None
    notes = list(filter(None, [purpose_of(record).holds, correction_of(record), protected]))
    title, verdict = f"Release by {card.mechanism}", guarantee_in_words(record)
    return View(title, verdict, table, None, notes, not card.formal, card.not_protected)


def _release(release: "ng.Release") -> View:
    if isinstance(release.data, pd.DataFrame):
        return _card(release.card, release.data.head(_ROWS).dropna(axis=1, how="all"))
    data: Any = release.data
    counts = {name: len(getattr(data, name)) for name in ("users", "items") if hasattr(data, name)}
    if hasattr(data, "tie_count"):
        counts["ties"] = data.tie_count
    elif hasattr(data, "entries"):
        counts["filled cells"] = data.entries
    else:
        counts["records"] = len(data)
    return _card(release.card, pd.DataFrame([counts]))


def _ledger(ledger: "ng.Ledger") -> View:
    state = ledger.read()
    rows = [(one.time, one.mechanism, str(one.cost), one.label) for one in state.charges[::-1]]
    verdict = f"The budget is {state.budget}. It has {state.remaining} left."
    table = pd.DataFrame(rows, columns=["time", "mechanism", "cost", "label"])
    return View("Ledger", verdict, table)


def _ranking(ties: "ng.RankedTies") -> View:
    verdict = f"The pairs of {len(ties.users):,} users, ranked by {ties.method}"
    verdict += ", approximately." if ties.approximate else "."
    is_quick = ties.approximate or len(ties.users) <= _MOST_RANKED
    notes = ["These are guesses: top(count) lists more, and score_ties judges them.", _CONFIDENTIAL]
    return View("Likeliest ties", verdict, ties.top(_ROWS) if is_quick else None, None, notes)


def _learned(learned: "ng.LearnedGraph") -> View:
    verdict = (
        f"Among {len(learned.graph.users):,} users, {learned.graph.tie_count:,} ties were found "
        f"often enough in {learned.resamples:,} resamples of the items to be kept."
    )
    return View("Learned graph", verdict, learned.to_frame().head(_ROWS), None, [_CONFIDENTIAL])


def _score(found: "ng.Score") -> View:
    verdict = (
        f"The list's {found.listed:,} pairs hold {found.right:,} of the {found.ties:,} true ties "
        f"among {found.users:,} users; chance gives {found.listed * found.chance.precision:,.0f}."
    )
    table = _figures({"the list": found.figures, "chance": found.chance}, *_METRICS)
    top = {"precision": f"right in the top {found.guesses:,}"}
    notes = ["In the table, the pairs that the list leaves out follow it in random order."]
    return View("Score", verdict, table.rename(columns=top), None, notes)


def _identification(found: "ng.Identification") -> View:
    state = "determined" if found.identifiable else "not fully determined"
    if found.identifiable and found.beta_status == "undetermined":
        state += " up to scale"
    figure, notes = None, []
    if len(found.users) <= _MOST_DRAWN:
        masks = found.has_benefits, found.in_subgraph
        figure = plot_pair_status(found.status_matrix(), found.users, *masks)
        notes.append(_KEY_TO_PAIRS)
    table = pd.DataFrame(found.counts.items(), columns=["pairs", "count"])
    notes += [] if found.identifiable else [found.theorems_summary()["caution"]]
    if (censored := found.censored) is not None:
        least = "at least " if censored.undecided else ""
        notes.append(
            "These counts take an empty cell for an action of exactly zero. If it only means too "
            f"little interest, {least}{censored.counts['determined']:,} pairs are determined."
        )
    verdict = f"The network is {state}. {found.reason}"
    return View("Identification", verdict, table, figure, notes, found.identifiable)


def _peer_effect(found: "ng.PeerEffect") -> View:
    table = found.table[["term", "kind", "estimate", "standard_error", "p_value"]]
    notes = [*found.warnings, found.summary()["caution"]]
    return View("Peer effect", found.describe(), table, None, notes, found.at_edge)


def _summarised(title: str, verdict: Callable[[Any], str]) -> Callable[[Any], View]:
    """The view of a result whose `summary` is a few plain values."""

    def view(found: Any) -> View:
        figures = {key: one for key, one in found.summary().items() if key != "reason"}
        rows = [(key.replace("_", " "), _cell(one)) for key, one in figures.items()]
        return View(title, verdict(found), pd.DataFrame(rows, columns=["figure", "value"]))

    return view


def _recovered(found: "ng.Recovery") -> str:
    if not found.consistent:
        return "No graph explains the actions and what is known, so these weights are in doubt."
    if not (determined := found.identification.counts["determined"]):
        return "No weight follows exactly. That does not make the ties safe."
    return f"An observer recovers {determined:,} pairs' weights, to within {found.error_bound:.2g}."


def _welfare(found: "ng.Intervention") -> str:
    return (
        f"Welfare goes from {found.welfare_before:.6g} to {found.welfare_after:.6g}; the same "
        f"change for everyone gives {found.welfare_uniform:.6g}."
    )


def _key_group(group: "ng.KeyGroup") -> View:
    verdict = (
        f"Removing these users lowers the total activity of {group.total:.6g} by {group.loss:.6g}. "
        f"Removing as many of the top single players lowers it by {group.top_players_loss:.6g}."
    )
    note = "No set of that size loses more." if group.exact else "It is the best that was found."
    return View("Key group", verdict, group.to_frame()[["user"]], None, [note])


def _guessing(audit: "ng.ModelAudit | ng.EncoderAudit") -> pd.DataFrame:
    best = sorted(audit.estimators.items(), key=lambda row: -row[1].auc)[:_ROWS]
    baselines = {"best without the model": audit.model_free, "excess": audit.excess}
    return _figures(dict(best) | baselines, "auc", "average_precision")


def _model_audit(audit: "ng.ModelAudit") -> View:
    table = _guessing(audit)
    notes = [*audit.next_steps, _REPORT, _CONFIDENTIAL]
    return View("Audit of a model", audit.verdict, table, None, notes, audit.leak_found)


def _encoder_audit(audit: "ng.EncoderAudit") -> View:
    verdict = (
        f"{audit.verdict} A user finds the owner's {audit.private_links:,} private links with an "
        f"AUC of {audit.worst.auc:.3f}, and of {audit.model_free.auc:.3f} without the encoder; "
        "chance gives 0.5."
    )
    table = _guessing(audit)
    return View("Audit of pre-training", verdict, table, None, [_CONFIDENTIAL], audit.leak_found)


def _encoder(encoder: "ng.Encoder") -> View:
    view, size = _card(encoder.card), sum(part.size for part in encoder.weights.values())
    notes = view.notes[1:]  # the first says what a table or a graph holds
    return replace(view, title=f"Encoder with {size:,} weights", notes=notes)


_VIEWS: dict[str, Callable[[Any], View]] = {
    "Audit": _audit,
    "AuditWithoutTies": _without_ties,
    "PresenceAudit": _membership,
    "SyntheticAudit": _synthetic,
    "Tradeoff": _tradeoff,
    "Card": _card,
    "Release": _release,
    "Ledger": _ledger,
    "RankedTies": _ranking,
    "LearnedGraph": _learned,
    "Score": _score,
    "Identification": _identification,
    "Recovery": _summarised("Recovery", _recovered),
    "Witness": _summarised("Witness", lambda found: found.reason),
    "PeerEffect": _peer_effect,
    "Intervention": _summarised("Intervention", _welfare),
    "KeyGroup": _key_group,
    "ModelAudit": _model_audit,
    "EncoderAudit": _encoder_audit,
    "Encoder": _encoder,
}
