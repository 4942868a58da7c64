"""Plots of an audit and of a trade-off. Each takes the result, or its record as JSON holds it."""

from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from netgame.errors import InputError
from netgame.report.page import gain, percent
from netgame.report.style import (
    BLACK,
    BLUE,
    DARK_GREY,
    GREEN,
    GREY,
    RED,
    WHITE,
    id_labels,
    literal_text,
)

if TYPE_CHECKING:
    from netgame.audit.result import Audit
    from netgame.audit.tradeoff_result import Tradeoff

Record = Mapping[str, Any]

_SIZE = (5.2, 3.9)
_NAME_LENGTH = 40
_HALF_WIDTH = 26  # the longest name that fits a legend of two columns
_LEADERS = ((RED, "-"), (BLUE, "--"), (GREEN, "-."))  # the dashes survive a monochrome printer
_CHANCE: dict[str, Any] = {"color": BLACK, "linestyle": ":", "linewidth": 1.3}
# Each mechanism's colour, and its marker for pages printed in grey.
_LOOKS = {
    "reassign": (BLUE, "o"),
    "direct": (RED, "s"),
    "direct per entry": ("#882255", "D"),
    "direct per user": ("#332288", "v"),
    "indirect": ("#CC79A7", "^"),
    "synthetic": ("#009E73", "*"),
    "totals": ("#999999", "h"),
    "strangers": ("#E69F00", "d"),
    "trim": ("#56B4E9", "<"),
}


def plot_estimators(audit: "Audit | Record") -> Figure:
    """Each estimator's headline precision with its 95% interval, beside chance.

    Args:
        audit: An `Audit`, or its record as audit.json holds it.

    Returns:
        The figure.

    Examples:
        >>> audit = ng.audit_ties(reviews, friends, estimators=["tfidf"], known=0)
        >>> ng.report.plot_estimators(audit).axes[0].get_xlabel()
        'Real ties in the top 433'
    """
    record = _record(audit)
    names = ranked(record)
    rows = [record["estimators"][name] for name in names]
    figure, axes = _axes(f"Real ties in the top {record['guesses']:,}", "")
    figure.set_figheight(1.3 + 0.21 * len(names))
    places = np.arange(len(names))
    low, high = np.array([row["intervals"]["precision"] for row in rows], dtype=float).T
    colours = [RED] + [BLUE] * (len(names) - 1)
    axes.hlines(places, low, high, colors=colours, alpha=0.45, linewidth=3)
    axes.scatter([row["precision"] for row in rows], places, s=24, c=colours, zorder=3)
    axes.axvline(record["chance"]["precision"], label="chance", **_CHANCE)
    axes.set_yticks(places, id_labels(names, _NAME_LENGTH), fontsize=9, **literal_text())
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(figure, axes)
    return figure


def plot_precision(audit: "Audit | Record") -> Figure:
    """The share of real ties in a list of guesses, by its length, for every estimator.

    Args:
        audit: An `Audit`, or its record as audit.json holds it.

    Returns:
        The figure.

    Examples:
        >>> audit = ng.audit_ties(reviews, friends, estimators=["tfidf"], known=0)
        >>> ng.report.plot_precision(audit).axes[0].get_ylabel()
        'Guesses that are real ties'
    """
    record = _record(audit)
    figure, axes = _precision_axes()
    curves = record["curves"]
    _draw_panel(axes, curves["guesses"], curves["precision"], ranked(record))
    axes.axhline(record["chance"]["precision"], label="chance", **_CHANCE)
    axes.set_ylim(bottom=0)
    _legend(figure, axes)
    return figure


def plot_roc(audit: "Audit | Record") -> Figure:
    """Every estimator's ROC curve, with false positives on a log axis.

    Args:
        audit: An `Audit`, or its record as audit.json holds it.

    Returns:
        The figure.

    Examples:
        >>> audit = ng.audit_ties(reviews, friends, estimators=["tfidf"], known=0)
        >>> ng.report.plot_roc(audit).axes[0].get_ylabel()
        'Real ties found'
    """
    record = _record(audit)
    figure, axes = _axes("Unconnected pairs wrongly picked (false positives)", "Real ties found")
    rates = record["curves"]["false_positive_rates"]
    _draw_panel(axes, rates, record["curves"]["recall"], ranked(record))
    axes.plot(rates, rates, label="chance", **_CHANCE)
    axes.set(xscale="log", xlim=(rates[0], 1), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(lambda rate, _: percent(rate).replace(".0%", "%"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(figure, axes)
    return figure


def plot_before_after(before: "Audit | Record", after: "Audit | Record") -> Figure:
    """The worst-case precision by list length, of an original table and of its release.

    Args:
        before: The original's `Audit`, or its record.
        after: The release's.

    Returns:
        The figure.

    Examples:
        >>> made = ng.release(reviews, ng.Reassign(epsilon=2), ids_are_public=True)
        >>> how = {"estimators": ["tfidf"], "known": 0}
        >>> before, after = (ng.audit_ties(one, friends, **how) for one in (reviews, made))
        >>> [line.get_label() for line in ng.report.plot_before_after(before, after).axes[0].lines]
        ['original', 'release', 'chance']
    """
    figure, axes = _precision_axes()
    records = {"original": _record(before), "release": _record(after)}
    for (label, record), (colour, dashes) in zip(records.items(), _LEADERS, strict=False):
        curves = record["curves"]
        worst = np.array(list(curves["precision"].values()), dtype=float).max(axis=0)
        axes.plot(curves["guesses"], worst, dashes, color=colour, linewidth=2, label=label)
    axes.axhline(records["release"]["chance"]["precision"], label="chance", **_CHANCE)
    axes.set_ylim(bottom=0)
    _legend(figure, axes)
    return figure


def plot_return_on_attack(audit: "Audit | Record") -> Figure:
    """A campaign's profit over its cost, by its size and the cost of labour.

    Args:
        audit: An `Audit`, or its record as audit.json holds it.

    Returns:
        The figure.

    Examples:
        >>> audit = ng.audit_ties(reviews, friends, estimators=["tfidf"], known=0)
        >>> ng.report.plot_return_on_attack(audit).axes[0].get_ylabel()
        'Return on attack'
    """
    rows = _record(audit)["roa"]["campaigns"]
    figure, axes = _axes("Messages sent", "Return on attack")
    sizes = [row["messages"] for row in rows]
    for name, (colour, dashes) in zip(rows[0]["by_labour_cost"], _LEADERS, strict=True):
        returns = [row["by_labour_cost"][name] for row in rows]
        axes.plot(sizes, returns, f"o{dashes}", color=colour, ms=4, label=f"{name} labour cost")
    axes.axhline(0, color=DARK_GREY, linewidth=1, label="break-even")
    _log_counts(axes)
    axes.yaxis.set_major_formatter(lambda share, _: gain(share) if share else "0")
    _legend(figure, axes)
    return figure


def plot_exposure(audit: "Audit | Record") -> Figure:
    """How many users have none, one, two, … real ties among the best guesses about them.

    Args:
        audit: An `Audit`, or its record as audit.json holds it.

    Returns:
        The figure.

    Examples:
        >>> audit = ng.audit_ties(reviews, friends, estimators=["tfidf"], known=0)
        >>> ng.report.plot_exposure(audit).axes[0].get_ylabel()
        'Users'
    """
    exposure = _record(audit)["exposure"]
    users = exposure["users_by_ties_found"]
    guesses = exposure["guesses_per_user"]
    figure, axes = _axes(f"Real ties among the {guesses} best guesses about a user", "Users")
    bars = axes.bar(range(len(users)), users, color=[GREY] + [RED] * (len(users) - 1))
    axes.bar_label(bars, [f"{number:,}" if number else "" for number in users], fontsize=9)
    axes.set_xticks(range(len(users)))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.grid(False, axis="x")
    return figure


def plot_tradeoff(record: "Tradeoff | Record") -> Figure:
    """Worst-case leakage against utility, with a line for each mechanism.

    Args:
        record: A `Tradeoff`, or its record as tradeoff.json holds it.

    Returns:
        The figure.

    Examples:
        >>> choice = ng.find_tradeoff(reviews, friends, mechanisms=["totals"])
        >>> ng.report.plot_tradeoff(choice).axes[0].get_xlabel()
        'Utility, from its trivial baseline to the original'
    """
    record = _record(record)
    if record["guesses"] is None:
        raise InputError("This trade-off had no true ties, so it has no leak to plot. Give truth.")
    leak = f"Real ties in the {record['guesses']:,} best guesses"
    figure, axes = _axes("Utility, from its trivial baseline to the original", leak)
    figure.set_size_inches(5.6, 4.8)
    for family, trials in groupby(record["trials"], lambda one: one["label"].partition(",")[0]):
        _draw_family(axes, family, list(trials))
    by_label = {trial["label"]: trial for trial in record["trials"]}
    front = [by_label[label] for label in record.get("frontier", ())]
    scores = [one["utility"]["score"] for one in front]
    precisions = [one["precision"] for one in front]
    axes.plot(scores, precisions, color=GREY, linewidth=6, zorder=1, label="frontier")
    axes.plot(1, record["unprotected_precision"], "X", color=BLACK, label="unprotected")
    axes.axhline(record["chance"], label="chance", **_CHANCE)
    if (limit := record["target"]["max_precision"]) is not None:
        axes.axhline(limit, color=BLACK, linestyle="--", linewidth=1, label="target")
    if best := record["recommended"]:
        ring: Record = {"s": 240, "facecolors": "none", "edgecolors": BLACK, "zorder": 4}
        axes.scatter(best["utility"]["score"], best["precision"], label="recommended", **ring)
    axes.set_xlim(-0.03, 1.05)
    axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def ranked(record: Record) -> list[str]:
    """The estimators' names, best headline precision first."""
    rows = record["estimators"]
    return sorted(
        rows, key=lambda name: (-rows[name]["precision"], -rows[name]["average_precision"])
    )


def _record(result: "Audit | Tradeoff | Record") -> Record:
    return result if isinstance(result, Mapping) else result.to_record()


def _axes(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=_SIZE, layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=GREY, alpha=0.4, linewidth=0.6)
    return figure, axes


def _precision_axes() -> tuple[Figure, Axes]:
    figure, axes = _axes("Number of guesses, best first", "Guesses that are real ties")
    _log_counts(axes)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _log_counts(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(_short_count)
    axes.xaxis.set_minor_locator(NullLocator())


def _short_count(number: float, _: float) -> str:
    for unit, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= unit:
            return f"{number / unit:g}{letter}"
    return f"{number:g}"


def _draw_panel(axes: Axes, across: list[float], curves: Record, names: list[str]) -> None:
    """The leading estimators in colour, over the rest in grey."""
    labels = id_labels(names, _NAME_LENGTH)
    for name, label, (colour, dashes) in zip(names, labels, _LEADERS, strict=False):
        axes.plot(across, curves[name], dashes, color=colour, linewidth=2, label=label, zorder=3)
    rest = names[len(_LEADERS) :]
    if rest:
        heights = np.array([curves[name] for name in rest], dtype=float).T
        lines = axes.plot(across, heights, color=GREY, linewidth=1)
        lines[0].set_label(f"{len(rest)} more")
        for line in lines[1:]:
            line.set_label("")


def _draw_family(axes: Axes, family: str, trials: list[Record]) -> None:
    colour, marker = _LOOKS.get(family, ("#555555", "P"))
    trials = sorted(trials, key=lambda trial: trial["utility"]["score"])
    scores = [trial["utility"]["score"] for trial in trials]
    precisions = [trial["precision"] for trial in trials]
    axes.plot(scores, precisions, color=colour, marker=marker, linewidth=1.2, label=family)
    fills = [colour if trial["meets_target"] else WHITE for trial in trials]
    axes.scatter(scores, precisions, s=42, c=fills, marker=marker, edgecolors=colour, zorder=3)


def _legend(figure: Figure, axes: Axes) -> None:
    """Name the labelled lines. Names go in afterwards, or one with a leading _ would be dropped."""
    lines = [line for line in axes.lines if line.get_label()]
    columns = 1 if any(len(str(line.get_label())) > _HALF_WIDTH for line in lines) else 2
    legend = figure.legend(
        lines, ["line"] * len(lines), loc="outside lower center", ncols=columns, frameon=False
    )
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), fontsize=9, **literal_text())
