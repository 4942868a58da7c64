"""The report of each kind of audit and of a trade-off, for a reader who has not read the paper.

Only the pages that have plots load matplotlib.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from markupsafe import Markup

from netgame.audit.return_on_attack import LABOUR_COSTS
from netgame.audit.together import ALIKE
from netgame.io.stored import check_stamp
from netgame.report.page import render

Record = Mapping[str, Any]

_NEWEST_AUDIT = 1
_MODEL_ATTACKS = {
    "lsa-0": "Two users' outputs are alike",
    "lsa-0-cosine": "The cosine similarity of two users' outputs",
    "lsa-0-euclidean": "The Euclidean distance between two users' outputs",
    "lsa-0-centred": "Cosine similarity, after subtracting the average output",
    "lsa-0-standardised": "Similarity, with every column on one scale",
    "lsa-0-reversed": "Two users' outputs are opposite",
    "lookup": "One user's output in the column named after the other",
    "lookup-by-position": "One user's output in the column at the other's place",
    "inner-product": "The product of two users' outputs",
    "lsa-3": "Learns from the known ties what tied users' outputs look like",
    "lsa-4": "Learns from the known ties and from the shadow graph",
    "linkthief": "The outputs, and the known ties around the pair",
    "combined": "The outputs, with degrees and common neighbours",
    "degree-product": "Both users have many known ties",
    "common-neighbours": "Known ties to the same people",
    "structure": "Learns from degrees and common neighbours",
    "combined-shuffled": "Combined, with the outputs given to the wrong users",
    "linkthief-blind": "LinkThief, with the outputs hidden",
}


def audit_page(record: Record, before: Record | None = None) -> str:
    """The HTML report of `Audit.to_record()`. It names users only if the record does.

    `before` is the record of the original table's audit, to show what its release changed.
    """
    from netgame.report import plots
    from netgame.report.style import inline_svg

    figures = {
        "estimators": plots.plot_estimators(record),
        "precision": plots.plot_precision(record),
        "roc": plots.plot_roc(record),
        "roa": plots.plot_return_on_attack(record),
        "exposure": plots.plot_exposure(record),
    }
    if before is not None:
        check_stamp(before, "audit", _NEWEST_AUDIT)
        figures["before_after"] = plots.plot_before_after(before, record)
    return _page(
        "audit.html",
        record,
        before=before,
        is_release=any(part is not None for part in (before, record["card"], record["utility"])),
        order=plots.ranked(record),
        plots={name: Markup(inline_svg(figure)) for name, figure in figures.items()},
        labour_costs=LABOUR_COSTS,
    )


def model_page(record: Record) -> str:
    """The HTML report of `ModelAudit.to_record()`: each result beside what needs no model."""
    order = sorted(record["estimators"], key=lambda name: -record["estimators"][name]["auc"])
    opening = f"Leak found: {record['grade']}. The model's output gives ties away. "
    finding = record["verdict"].removeprefix(opening)  # the heading says that
    if gate := record["gate"]:  # which has a box of its own
        finding = finding.replace(" ".join([f"{gate['title']}.", *gate["reasons"]]), "").strip()
    return _page("model_audit.html", record, finding=finding, order=order, about=_MODEL_ATTACKS)


def tradeoff_page(record: Record) -> str:
    """The HTML report of `Tradeoff.to_record()`."""
    from netgame.report import plots
    from netgame.report.style import inline_svg

    plot = record["guesses"] and Markup(inline_svg(plots.plot_tradeoff(record)))
    return _page("tradeoff.html", record, plot=plot)


def _page(template: str, record: Record, **more: Any) -> str:
    return render(template, record=record, simulated=record.get("simulated"), **more)


# By the name of an audit's class, so that writing one kind loads no other's libraries.
PAGES: dict[str, Callable[[Record], str]] = {
    "AuditWithoutTies": partial(_page, "without_ties.html", alike=ALIKE),
    "PresenceAudit": partial(_page, "presence.html"),
    "SyntheticAudit": partial(_page, "synthetic.html"),
    "ModelAudit": model_page,
}
