"""What `audit` and `tradeoff` print, from their records."""

from pathlib import Path
from typing import Any

from netgame.feedback import decimals_for, one_line
from netgame.report.sentences import further_findings, target_outcome

_CHOICES = {
    "best_formal": "Best with a guarantee",
    "best_empirical": "Best without a guarantee",
    "totals_instead": "Totals instead",
}


def describe_audit(record: dict[str, Any], out: Path) -> str:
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
    lines += [*further_findings(record), *_changes(record)]
    return "\n".join([*lines, _wrote(out, "audit.json")])


def describe_without_ties(record: dict[str, Any], out: Path) -> str:
    lines = [f"{record['headline']}.", "", *record["findings"], "", *further_findings(record)]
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


def describe_synthetic(record: dict[str, Any], out: Path) -> str:
    from netgame.report.statement import uses_of

    rows = {f"{kind} copies": record["copies"][kind] for kind in ("exact", "near")}
    rows["copies of rare rows"] = record["copies"]["rare"]
    if record["ties"]:
        rows["ties guessed"] = record["ties"]
    lines = [record["verdict"], "", f"{'':19}  original  holdout"]
    for name, one in rows.items():
        lines.append(f"{name:19}  {one['share']:8.1%}  {one['by_chance']:7.1%}")
    lines += ["", "Utility on the holdout, from 0% for the baseline to 100% for the original:"]
    lines += [f"  {use.name}: {use.figure}, {use.finding.lower()}" for use in uses_of(record)]
    return "\n".join([*lines, *map(one_line, record["caveats"]), _wrote(out, "audit.json")])


def _uses(utility: dict[str, Any]) -> str:
    from netgame.report.statement import USES

    uses = [USES[name].lower() for name, use in utility["uses"].items() if use["useful"]]
    return f"Useful for: {', '.join(uses) or 'nothing that was measured'}."


def describe_tradeoff(record: dict[str, Any], out: Path) -> str:
    width = max(len(trial["label"]) for trial in record["trials"])
    lines = [f"Target: {record['target']['description']}"]
    lines.append("The leak is the precision of the attacker's best guesses.")
    if any(trial["full_audit"] and not trial["meets_target"] for trial in record["trials"]):
        lines.append("A full audit stops at the first miss, so a leak may be larger than shown.")
    lines += ["", f"{'':{width}}    leak  utility  target"]
    for trial in record["trials"]:
        outcome = target_outcome(trial)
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
