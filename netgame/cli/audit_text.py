"""What `audit` and `tradeoff` print, from their records."""

from pathlib import Path
from typing import Any

from netgame.feedback import one_line

_CHOICES = {
    "best_formal": "Best with a guarantee",
    "best_empirical": "Best without a guarantee",
    "totals_instead": "Totals instead",
}


def describe_audit(record: dict[str, Any], out: Path) -> str:
    from netgame.audit.verdict import decimals_for

    large, digits = record["large"], decimals_for(record["chance"]["precision"], least=3)
    on_core = large["on_core"] if large else []
    rows = sorted(record["estimators"].items(), key=lambda row: -row[1]["average_precision"])
    rows = [(name + " *" * (name in on_core), one) for name, one in rows]
    rows += [("worst case", record["worst"]), ("chance", record["chance"])]
    width, top = max(len(name) for name, _ in rows), f"top {record['guesses']:,}"
    lines = [record["verdict"], "", f"{'':{width}}    AUC  avg. precision  {top:>10}"]
    for name, one in rows:
        shares = f"{one['average_precision']:14.{digits}f}  {one['precision']:10.{digits}f}"
        lines.append(f"{name:{width}}  {one['auc']:.3f}  {shares}")
    if on_core:
        lines.append(f"* Run on {large['core_users']:,} of the users, so the AUC says little.")
    lines.append("")
    if informed := record["informed"]:
        known = f"the ties among {record['known_users']:,} users"
        if record["settings"]["known_ties_share"]:
            known = f"{record['known_ties']:,} of the ties"
        right = informed["precision"] * informed["guesses"]
        lines.append(
            f"Knowing {known}, an attacker gets {right:,.0f} of {informed['guesses']:,} guesses "
            "about the others right."
        )
    if alone := record["known_ties_alone"]:
        lines.append(f"From those ties alone, {alone['precision']:.1%} of the guesses are right.")
    lines += _changes(record) + _findings(record)
    if record["skipped"]:
        lines.append(f"Not run: {', '.join(record['skipped'])}. The report says why.")
    return "\n".join([*lines, _wrote(out, "audit.json")])


def describe_without_ties(record: dict[str, Any], out: Path) -> str:
    lines = [f"{record['headline']}.", "", *record["findings"], "", *_findings(record)]
    if record["utility"]:
        lines.append(_uses(record["utility"]))
    lines.append(
        "This audit cannot show that the table is safe to share. To find a release with a "
        "guarantee, which needs no list of ties, run netgame tradeoff --formal on the original."
    )
    return "\n".join([*lines, _wrote(out, "audit.json")])


def _changes(record: dict[str, Any]) -> list[str]:
    changes = [
        f"  {row['precision'] * record['guesses']:6,.0f}  with {one_line(row['column'])} "
        f"{row['change']}"
        for row in record["what_gives_it_away"][1:]
    ]
    return ["Real ties in the best guesses after one change:", *changes] if changes else []


def _findings(record: dict[str, Any]) -> list[str]:
    """What an audit finds with or without the true ties."""
    lines = []
    if record["mentions"] and (doubtful := record["mentions"]["doubtful"]):
        lines.append(
            f"Pairs where one user's text has the other's id, perhaps by chance: {doubtful:,}."
        )
    if found := record["picked_out"]:
        by_days = found["with_times"]
        dated = f", or {by_days[0]:.0%} if the days are known too" if by_days else ""
        lines.append(
            f"Knowing two of a user's items singles out {found['without_times'][0]:.0%} of "
            f"users{dated}."
        )
    if unexamined := record["unexamined_columns"]:
        names = ", ".join(map(one_line, unexamined))
        lines.append(f"Not examined: {names}. An attacker may find more there.")
    return lines


def describe_membership(record: dict[str, Any], out: Path) -> str:
    lines = [record["verdict"]]
    if blind := record.get("blind_guessing"):
        lines.append(
            f"The release names no real user, so it ranks no pair. Of random guesses at the "
            f"{blind['ties']:,} ties, {blind['precision']:.1%} are right."
        )
    if counts := record["utility"].get("counts"):
        lines.append(
            f"The counts' summed error is {counts['error']:.0%} of the true total, and the "
            f"baseline's {counts['baseline']:.0%}."
        )
    if times := record["utility"].get("times"):
        from netgame.audit.time_utility import times_in_words

        lines.append(times_in_words(times))
    return "\n".join([*lines, _uses(record["utility"]), _wrote(out, "audit.json")])


def _uses(utility: dict[str, Any]) -> str:
    from netgame.report.statement import USES

    uses = [USES[name].lower() for name, use in utility["uses"].items() if use["useful"]]
    return f"Useful for: {', '.join(uses) or 'nothing that was measured'}."


def describe_tradeoff(record: dict[str, Any], out: Path) -> str:
    width = max(len(trial["label"]) for trial in record["trials"])
    lines = [f"Target: {record['target']['description']}"]
    lines += ["The leak is the precision of the attacker's best guesses.", ""]
    lines.append(f"{'':{width}}    leak  utility  target")
    for trial in record["trials"]:
        outcome = "met" if trial["meets_target"] else "missed"
        if trial["unit"] == "person":
            outcome += ": no real user"
        elif trial["precision"] is None:
            outcome = "unknown without --truth"
        else:
            outcome += " in the full audit" if trial["full_audit"] else " in quick audits"
            if trial["full_audit"] and not trial["meets_target"]:
                outcome += ", which stops at the first miss"
        if not trial["utility"]["useful"]:
            outcome += "; not useful"
        if trial["label"] in record["frontier"]:
            outcome += "; on the frontier"
        leak = "–" if trial["precision"] is None else f"{trial['precision']:.1%}"
        numbers = f"{leak:>6}  {trial['utility']['score']:7.2f}"
        lines.append(f"{trial['label']:{width}}  {numbers}  {outcome}")
    lines += [f"Not tried: {label}. {reason}" for label, reason in record["skipped"].items()]
    lines += ["", record["verdict"], ""]
    for key, title in _CHOICES.items():
        if best := record[key]:
            lines += [f"{title}: {best['label']}.", f"Protects: {best['protects']}"]
            lines += [f"  {best['command']}", ""]
    return "\n".join([*lines, *record["caveats"], _wrote(out, "tradeoff.json")])


def _wrote(out: Path, record_file: str) -> str:
    return f"Wrote {out / 'report.html'} and {record_file}. Both are confidential."
