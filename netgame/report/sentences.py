"""Findings in words, which the terminal, the notebook and the pages share. Each takes a record."""

from collections.abc import Iterator, Mapping
from typing import Any

from netgame.feedback import expected_count, one_line

Record = Mapping[str, Any]


def further_findings(audit: Record) -> Iterator[str]:
    """What an audit found or left out, with or without the true ties, that its verdict omits."""
    if informed := audit.get("informed"):
        guesses = informed["guesses"]
        right, by_chance = (one["precision"] * guesses for one in (informed, informed["chance"]))
        yield (
            f"Knowing {known_ties(audit)}, an attacker gets {right:,.0f} of {guesses:,} guesses "
            f"about the others right; chance gives {expected_count(by_chance)}."
        )
    if alone := audit.get("known_ties_alone"):
        yield f"From those ties alone, {alone['precision']:.1%} of the guesses are right."
    if audit["mentions"] and (doubtful := audit["mentions"]["doubtful"]):
        yield f"Pairs where one user's text has the other's id, perhaps by chance: {doubtful:,}."
    if found := audit["picked_out"]:
        by_items, by_days = found["without_times"], found["with_times"]
        dated = f", or {by_days[0]:.0%} if the days are known too" if by_days else ""
        yield f"Knowing two of a user's items singles out {by_items[0]:.0%} of users{dated}."
    if names := ", ".join(map(one_line, audit["unexamined_columns"])):
        yield f"Not examined: {names}. An attacker may find more there."
    if skipped := audit.get("skipped"):
        yield f"Not run: {', '.join(skipped)}. The report says why."


def known_ties(audit: Record) -> str:
    """What the informed attacker knows."""
    if audit["settings"]["known_ties_share"]:
        return f"{audit['known_ties']:,} of the ties, picked at random"
    return f"the ties among {audit['known_users']:,} users"


def target_outcome(trial: Record) -> str:
    """Whether one setting of a trade-off met the target, and on what evidence."""
    if trial["unit"] == "person":
        return "met: it holds no real user"
    if trial["precision"] is None:
        return "unknown without the true ties"
    evidence = "the full audit" if trial["full_audit"] else "quick audits"
    if trial["meets_target"]:
        return f"met in {evidence}" + ("" if trial["full_audit"] else "; not confirmed")
    worst = trial["tightest"]
    reached = f"{worst['precision']:.1%} of the top {worst['guesses']:,}"
    return f"missed in {evidence}: {reached}; limit {worst['limit']:.1%}"
