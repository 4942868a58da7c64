"""Cards and dry runs in plain words."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netgame.privacy.registry import unit_in_words

if TYPE_CHECKING:
    from netgame.privacy.card import Card


def describe_card(card: "Card", folder: Path, is_rerun: bool = False) -> str:
    """What was written, and what it promises."""
    promise = "It has no guarantee of privacy."
    if card.formal:
        promise = (
            f"It is differentially private with epsilon {card.epsilon:g} and delta {card.delta:g}, "
            f"for the unit {unit_in_words(str(card.unit), card.input)}."
        )
    done = "Gave back" if is_rerun else "Wrote"
    lines = [f"{done} {folder / str(card.file)} and its card.json. {promise}"]
    lines.append(f"Protects: {card.protects}")
    if card.person_epsilon is not None and card.unit != "person":
        limit = card.bounds.get("max_records")
        person = f"one person with at most {limit:,.0f} records" if limit else "one person"
        lines.append(f"For {person}: epsilon {card.person_epsilon:.6g}.")
    return "\n".join([*lines, "Not protected:", *(f"  - {line}" for line in card.not_protected)])


def describe_preview(options: list[dict[str, Any]], input: str, needs_ids: bool) -> str:
    """Each option's noise beside the range of the data, with its command."""
    lines = ["Dry run: nothing was spent or written."]
    for option in (one for one in options if one["applies"]):
        name = option["mechanism"]
        if option["unit"]:
            name += f", unit {unit_in_words(option['unit'], input)}"
        lines += ["", f"{name}: {_noise(option)}" + ("" if option["formal"] else "; no guarantee")]
        lines.append(f"  Protects: {option['protects']}")
        if (error := option.get("expected_error")) is not None:
            lines.append(f"  Expected error: about {float(format(error, '.2g')):g}")
        if option["drowned"]:
            lines.append("  WARNING: this much noise will make the release useless.")
        if option["delta_warning"]:
            lines.append(f"  WARNING: {option['delta_warning']}")
        if option["ledger_refusal"]:
            lines.append(f"  WARNING: the ledger would refuse this. {option['ledger_refusal']}")
        if option.get("rerun"):
            lines.append("  A rerun: it would give back this label's release, and cost nothing.")
        elif left := option["ledger_remaining"]:
            lines.append(
                "  The ledger would keep epsilon {epsilon:.4g}, delta {delta:g}.".format(**left)
            )
        lines.append(f"  {option['command']}")
    if rest := _unavailable([one for one in options if not one["applies"]]):
        lines += ["", *rest]
    if needs_ids:
        lines += [
            "",
            "Any unit but person needs public id lists: --users FILE and, for a table, --items.",
        ]
    return "\n".join(lines)


def _unavailable(options: list[dict[str, Any]]) -> list[str]:
    """The fewest flags that would open some of these options, then the rest, then other reasons."""
    from netgame.privacy.mechanism import PUBLIC_BOUNDS, Bounds, how_to_give

    lines = []
    if lacking := [one for one in options if one["missing"]]:
        needs = [one["missing"] for one in lacking]
        fewest = min(needs, key=lambda need: (len(need), -needs.count(need)))
        nearest = [one for one in lacking if set(one["missing"]) == set(fewest)]
        lines.append(f"To compare {_names(nearest)}, give {how_to_give(fewest, Bounds())}.")
        if more := [*dict.fromkeys(name for need in needs for name in need if name not in fewest)]:
            others = _names([one for one in lacking if one not in nearest])
            lines.append(f"To compare {others} too, add {how_to_give(more, Bounds())}.")
        if any(PUBLIC_BOUNDS in one["reason"] for one in lacking):
            lines[-1] += f" {PUBLIC_BOUNDS}"
    for reason in dict.fromkeys(one["reason"] for one in options if not one["missing"]):
        refused = _names([one for one in options if one["reason"] == reason])
        lines.append(f"Not available: {refused}. {reason}")
    return lines


def _names(options: list[dict[str, Any]]) -> str:
    """Such as "direct (edge, user), trim"."""
    units: dict[str, list[str]] = {}
    for one in options:
        units.setdefault(one["mechanism"], []).extend([one["unit"]] if one["unit"] else [])
    return ", ".join(f"{name} ({', '.join(own)})" if own else name for name, own in units.items())


def describe_reading(reading: dict[str, Any]) -> str:
    """What a dry run found by looking at the records."""
    lines = []
    if reading["flags"]:
        words = shlex.join(reading["flags"])
        lines.append(f"The commands read the input with {words}. Check that this is right.")
    if reading["refusal"]:
        lines.append(f"A release with a guarantee would be refused. {reading['refusal']}")
    if reading["dropped"]:
        counts = ", ".join(f"{count:,} {things}" for things, count in reading["dropped"].items())
        lines.append(
            f"A release with a guarantee would drop as faulty: {counts}. Keep that private."
        )
    return "".join(f"\n\n{line}" for line in lines)


def describe_advice(record: dict[str, Any]) -> str:
    """What the expected errors of a game's releases mean, and which to choose."""
    if not any(one["applies"] for one in record["options"]):
        return ""
    text = (
        "\n\nThe options are ranked by expected error, ‖release − truth‖ / ‖truth‖: a rough "
        "forecast from public facts, for a network with hubs that reaches --rho-max. Zeros would "
        f"give 1, and the best constant about {record['expected_floor']:.2g}.\n"
    )
    best = record["recommended"]
    if best is not None and best["unit"] == "person":
        return text + (
            "Recommended: synthetic, unit person. No release of real users' actions is expected to "
            "hide a user and be of use, so it makes up the players. Its error has no forecast, as "
            "their number is private; at epsilon 1 it needs a thousand or more.\n  {command}"
        ).format(**best)
    if best is None:
        return text + (
            "Recommended: none, since no formal option that can be run and paid for is expected to "
            "beat its baseline. Try a larger --epsilon, a narrower --unit, or the missing bounds."
        )
    return text + (
        "Recommended: {mechanism}, unit {unit}. It is the most accurate that protects --unit, "
        "which by default is one tie. Check above that this is enough.\n  {command}".format(**best)
    )


def _noise(option: dict[str, Any]) -> str:
    if option["scale"] is None:
        return "noise scaled by the private data" if option["noise"] else "real rows, without noise"
    if "levels" in (numbers := option["parameters"]):
        text = (
            f"each benefit is rounded to one of {numbers['levels']:,} levels and changed with "
            f"probability {option['scale']:.3g}"
        )
        if option["unit"] == "coordinate":
            text += ", and ties are measured as under edge"
        return text
    if option["mechanism"] == "statistics":
        return (
            "laplace noise on total activity and welfare, which get intervals; it writes no table"
        )
    if "choice_scale" in numbers:
        return (
            f"laplace noise of scale {numbers['choice_scale']:.3g} on ties to each community or, "
            f"with too few ties to find any, of {option['scale']:.3g} on degrees"
        )
    if "degree_scale" in numbers:
        return f"laplace noise of scale {option['scale']:.3g} on degrees, and more on tie counts"
    if option["noise"] == "randomised response":
        change = (
            "record goes to another user"
            if option["unit"] == "author"
            else "pair is flipped between tied and untied"
        )
        return f"each {change} with probability {option['scale']:.3g}"
    if option["unit"] == "person" and option["noise"] == "laplace":
        return "laplace noise on sums over everyone, whose degrees are capped first"
    if option["unit"] == "person":
        return f"noise of at least {option['scale']:.3g} times the most that one person can add"
    text = f"{option['noise']} noise of scale {option['scale']:.3g}"
    if option["data_range"] is not None:
        text += f", on data with a range of {option['data_range']:.3g}"
    return text
