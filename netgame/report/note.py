"""The note that goes out with a release. It is made from the card alone, so it reveals no more."""

import logging
import math
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

from netgame.feedback import quietly
from netgame.privacy.attacker import bound_of_releases
from netgame.privacy.card import Card, correction_of
from netgame.privacy.mechanisms.keys import TIME_UNITS
from netgame.privacy.registry import offered, unit_in_words

WEAK_FROM = 0.99  # of right answers
_WIDTH = 78
_TOO_FEW = "With under 1,000 / epsilon people, much of it is noise."


class Purpose(NamedTuple):
    """What a kind of release is. Whether one release serves its purpose is for its audit to say."""

    holds: str
    made_for: str
    not_for: str
    sums: str | None = None  # of a game's release: which are biased


_BY_MECHANISM = {
    "synthetic": Purpose(
        "Synthetic records of made-up users, drawn from noisy statistics of the real ones.",
        "Training recommenders, and finding the popular items.",
        "Anything about a real user or tie, or about rare items, of which it has few.",
    ),
    "game synthetic": Purpose(
        "The equilibrium of a made-up game. Its players are drawn from noisy statistics of the "
        "real ones' degrees and benefits, and meet at random.",
        "How the players' mean actions are spread, and roughly how much the network adds.",
        "Anything about a real user or tie, communities, the most active few, or how benefits go "
        f"with ties or with one another. {_TOO_FEW}",
        "All of them, either way, and none has an interval. They tend to be too low if rho, the "
        "strength of the network effect, is high. On public networks at epsilon 1 with a true rho "
        "of 0.8, total activity was on average from 3% too high to 27% too low, whether the "
        "card's bound on rho was 0.8, 0.9 or 0.99. With a true rho of 0.9 it was up to half too "
        "low. Single releases, and welfare, can be further off.",
    ),
    "graph synthetic": Purpose(
        "Made-up users, tied at random to fit noisy statistics of the real degrees.",
        "The spread of degrees, and roughly the numbers of users and ties.",
        "Anything about a real user or tie, the largest hubs, triangles or communities. "
        f"{_TOO_FEW}",
    ),
    "statistics": Purpose(
        "Three noisy statistics of a game's equilibrium, over all users and games, with 95% "
        "intervals: total_activity is the sum of the actions, welfare half the sum of their "
        "squares, and spread their standard deviation.",
        "Quoting and comparing those three figures, with their intervals.",
        "Anything about one user, tie or game, or differences that are smaller than the intervals.",
        "Each user's actions were capped. If a few users act far more than the rest, all three "
        "values are biased, usually towards zero. The intervals cover that bias as well as the "
        "noise. They do not cover the bias from cutting any heavier tie down to the card's bound "
        "on weights.",
    ),
    "totals": Purpose(
        "Noisy totals with 95% intervals: items' counts and means, and any counts by period. A "
        "count is of people, not of records: someone with ten records of an item counts once. "
        "Rarer items are left out, so one that is missing may still have users. A mean is "
        "of the values within the card's bounds alone.",
        "Ranking and comparing items, and following counts over time.",
        "Personal recommendations, anything about one user or tie, numbers of visits or sales, or "
        "differences that are smaller than the intervals.",
    ),
    "strangers": Purpose(
        "Real records of some users, no two of whom are tied.",
        "Training recommenders, and studying what single users do.",
        "Studying ties or influence, or totals for everyone: it is no random sample, and has too "
        "few of the well-connected users.",
    ),
    "trim": Purpose(
        "A part of the real records of real users.",
        "Training recommenders, and studying the common items.",
        "Totals, rare items, exact times or a user's whole history: any of them may have been cut.",
    ),
    "blocks": Purpose(
        "Made-up ties among the real users, drawn from noisy degrees and tie counts.",
        "The spread of degrees, who has many ties, and the spectral radius. Also the large, "
        "strong communities and who is central, once epsilon times the mean degree is about 30 in "
        "a graph with hubs, or 90 in one without.",
        "Telling whether two people are tied, or finding triangles or small communities. Large "
        "ones are weaker than the true ones, or missing, and a user with few ties may be in the "
        "wrong one. Compare any that you find with those of a random graph with the same degrees.",
    ),
    "reassign": Purpose(
        "Real records, each of which may have been given to a random user.",
        "Each item's number of records and its values, which are exact if every row is counted.",
        "Anything about one user. What items go together is blurred, which weakens recommenders.",
    ),
}
_ASK_FOR_STATISTICS = (
    "For total activity and welfare with intervals, ask the owner for a release of statistics."
)
_NOISY_ACTIONS = Purpose(
    "A game's equilibrium, with independent noise on every action.",
    "Sums and averages of actions over many users, where these are larger than the noise.",
    "Single actions, ranking users, or anything that squares the actions without allowing for the "
    "noise.",
    "Sums of actions, such as total activity, are unbiased, unless the game was clipped or scaled "
    "down to the card's bounds. Sums of squares are too high, by the noise's variance for each "
    f"action, and so are welfare and the spread. {_ASK_FOR_STATISTICS}",
)
_DENOISED_ACTIONS = Purpose(
    "A game's equilibrium with noise on every action, which was then shrunk towards their mean.",
    "The general level of the actions, and strong patterns over many users.",
    "Single actions, ranking users, welfare or the spread of actions.",
    "Shrinking pulls every sum towards the average or towards zero. Sums of squares, welfare and "
    f"the spread are usually far too low. {_ASK_FOR_STATISTICS}",
)
_ESTIMATED_GAME = Purpose(
    "The equilibrium of the likeliest game, given noisy measurements of the real one.",
    "Roughly how active each user is, and who is most active.",
    "Telling whether two people are tied, estimating the peer effect, or adding up welfare or "
    "total activity.",
    "All of them, and none has an interval. The likeliest game is smoother than the real one. "
    "Under a positive beta total activity is usually too low, and welfare and the spread more so: "
    "on public networks at epsilon 1, welfare was up to about a third too low, and a single "
    f"release can be worse. {_ASK_FOR_STATISTICS}",
)
_PERTURBED_GAME = Purpose(
    "The equilibrium of a game with noise on every tie and every benefit (the IDM mechanism).",
    "Broad patterns over many users, where the noise is small.",
    "Single actions, telling whether two people are tied, estimating the peer effect, or adding up "
    "welfare or total activity.",
    "All of them, and none has an interval. The noisy ties are scaled down to keep the game "
    "stable, which can remove most of what the network adds to total activity. The noise on the "
    f"benefits inflates sums of squares, welfare and the spread. {_ASK_FOR_STATISTICS}",
)
_BY_OUTPUT = {
    "table": Purpose(
        "A noisy value for every user and item.",
        "Sums and averages over many users, where these are larger than the noise.",
        "Single values, or telling which records exist.",
    ),
    "records": Purpose(
        "A list of records, which the mechanism has changed.",
        "Patterns over many records.",
        "Conclusions about one user or one record.",
    ),
    "graph": Purpose(
        "A list of ties, to which false ones were added and from which real ones were removed.",
        "The broad shape of the network, after allowing for the noise.",
        "Telling whether two people are tied.",
    ),
}
_ANY_OTHER = Purpose(
    "Data that the mechanism has changed.", "Broad patterns.", "Conclusions about one person."
)


def recipient_note(card: Mapping[str, Any]) -> str:
    """Plain text for whoever receives the release with this card's record."""
    purpose = purpose_of(card)
    paragraphs = {
        "What it is": f"{purpose.holds} Made by netgame's {card['mechanism']} mechanism.",
        "What it is made for": f"{purpose.made_for} That is its design, not a measurement: check "
        "it against a simple baseline before you rely on it.",
        "What it is not good for": purpose.not_for,
        "Which sums are biased": purpose.sums,
        "Privacy": guarantee_in_words(card),
        "What is protected": card["formal"] and card["protects"],
        "Correction to card.json": correction_of(card),
    }
    parts = [f"About {card['file']}"]
    parts += [f"{title}\n{_filled(text)}" for title, text in paragraphs.items() if text]
    if caveats := [_filled(caveat, "- ") for caveat in card["not_protected"]]:
        parts.append("\n".join(["What is not protected", *caveats]))
    parts.append(f"SHA-256 of {card['file']}\n  {card['sha256']}")
    return "\n\n".join(parts) + "\n"


def purpose_of(card: Mapping[str, Any]) -> Purpose:
    """What the release with this card's record holds, and what it is meant for."""
    name, procedure = card["mechanism"], offered(card["input"]).get(card["mechanism"])
    if card["input"] == "game" and name == "direct":
        purpose = _DENOISED_ACTIONS if card["parameters"].get("denoised") else _NOISY_ACTIONS
    elif card["input"] == "game" and name == "indirect":
        is_idm = not card["formal"] or "weight_scale" in card["parameters"]
        purpose = _PERTURBED_GAME if is_idm else _ESTIMATED_GAME
    else:
        purpose = _BY_OUTPUT.get(procedure.output if procedure else "", _ANY_OTHER)
        purpose = _BY_MECHANISM.get(f"{card['input']} {name}", _BY_MECHANISM.get(name, purpose))
    if "by" in (settings := card.get("settings") or {}):
        purpose = _purpose_of_counts(settings)
    elif card["mechanism"] == "synthetic":
        purpose = _purpose_of_made_up_users(purpose, settings)
    holds = [purpose.holds]
    if "first_day" in settings:
        holds.append(f"They cover {settings['first_day']} to {settings['last_day']}.")
    if zone := settings.get("time_zone"):
        holds.append(f"Times and periods are on the local clock of {zone}.")
    elif {*settings, *settings.get("by", "").split(",")} & {"first_day", "time_step", *TIME_UNITS}:
        holds.append("Times are in UTC, or on the source's own clock if it named no time zone.")
    if card["parameters"].get("pseudonyms"):
        holds.append("User ids were replaced by pseudonyms, which does not make anyone anonymous.")
    if card["transform"] != "none":
        holds.append(f"Values are on the {card['transform']} scale.")
    return purpose._replace(holds=" ".join(holds))


def _purpose_of_made_up_users(plain: Purpose, settings: Mapping[str, str]) -> Purpose:
    """What groups and times add to them."""
    holds, made_for, not_for = plain[:3]
    if group := settings.get("item_group"):
        not_for = (
            "Anything about a real user or tie, or about a rare item: those are left out, or drawn "
            f"by their {group} and a rough popularity, and some may have no real user."
        )
    if step := settings.get("time_step"):
        holds += f" They have repeats, and times by the {step}."
        made_for += " Also seeing when people as a whole are active."
        not_for += " Each time is drawn alone, so it shows no sequence, session or length of stay."
    return Purpose(holds, made_for, not_for, plain.sums)


def _purpose_of_counts(settings: Mapping[str, str]) -> Purpose:
    keys = settings["by"].split(",")
    holds = f"Noisy counts of {settings['count']} by {', '.join(keys)}, with 95% intervals."
    if "week" in keys:
        holds += " A week is named by its Monday."
    not_for = "Anything about one user or tie, or differences that are smaller than the intervals."
    if len(keys) > 1:
        not_for += (
            " It cannot show that the keys are unrelated: where the noise is large, a count is "
            "mostly the product of its keys' totals, and only its interval says what was measured."
        )
    sums = (
        "Each person's contribution is capped, so counts and their sums tend to be too "
        "low, most of all where very active people gather. Each row's interval allows for that."
    )
    if settings["count"] == "records":
        sums += " It cannot for a few people with far more records than all others."
    else:
        sums += (
            " One person can be in several rows, so the rows do not add up to a number of people."
        )
    return Purpose(
        holds, "Comparing the larger counts, and following them over time.", not_for, sums
    )


def guarantee_in_words(card: Mapping[str, Any]) -> str:
    """What the card's ε and δ mean, or that it has none."""
    if not card["formal"]:
        return "This release carries no guarantee of privacy. Treat it as personal data."
    with quietly(logging.ERROR):  # an old card's correction has its own paragraph
        right = bound_of_releases([Card.from_record(card)])
    differ = "that differ in one such unit"
    if card["unit"] == "person":  # replacing a person is easier to notice
        differ = "that are the same, except that one lacks a person"
    unit = unit_in_words(card["unit"], card["input"])
    return (
        f"Differential privacy with epsilon {card['epsilon']:.15g} and delta {card['delta']:.15g}, "
        f"for the unit {unit}. Take two equally likely versions of the data {differ}. "
        "An attacker who must tell from this release alone which was used "
        f"{bound_in_words(right)}, by any method; a coin gets 50%."
    )


def bound_in_words(right: float) -> str:
    """How often an attacker can be right, rounded up. A share near 1 is not put as a limit."""
    if right < WEAK_FROM:
        return f"is right at most {math.ceil(1000 * right) / 1000:.1%} of the time"
    return f"may be right {WEAK_FROM:.0%} of the time or more"


def _filled(text: str, bullet: str = "") -> str:
    indent = "  " + " " * len(bullet)
    return textwrap.fill(text, _WIDTH, initial_indent=f"  {bullet}", subsequent_indent=indent)
