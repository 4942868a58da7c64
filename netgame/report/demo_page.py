"""The demo's findings in sentences, which the terminal and report.html share, and its pictures."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from netgame.data.table import Actions
from netgame.report.network import layout
from netgame.report.page import count, render
from netgame.report.style import BLACK, BLUE, DARK_GREY, RED, WHITE, inline_svg

Record = Mapping[str, Any]

_WIDTH = 5.0  # inches, at which text is still legible on a phone
_PALE = "#9AA3AD"


class Step(NamedTuple):
    """One job, and what came of it."""

    title: str
    text: str


def demo_page(record: Record, pictures: Mapping[str, Markup]) -> str:
    """The HTML report of `run_demo`'s record."""
    story = {"opening": opening(record), "steps": steps(record)}
    return render("demo.html", record=record, pictures=pictures, simulated=True, **story)


def opening(record: Record) -> str:
    """What the data is."""
    return (
        "All of this data is made up. netgame wrote a download in Yelp's format and read it back: "
        "{users:,} users, {reviews:,} reviews of {items:,} businesses, and {ties:,} friendships."
    ).format(**record["data"])


def steps(record: Record) -> dict[str, Step]:
    """Each job in order, and then what the safer table still gives away."""
    return {
        "learn": Step("Learn the network", _learned(record["learn"])),
        "identify": Step("Find what an observer can prove", _identified(record["identify"])),
        "equilibrium": Step("Release a private equilibrium", _released(record["equilibrium"])),
        "table": Step("Audit the table, and make a safer one", _replaced(record)),
        "ending": Step("What risk is left", _left(record)),
    }


def _learned(found: Record) -> str:
    return (
        "netgame guessed who is friends with whom from the dated reviews alone. Of its "
        f"{found['guesses']:,} best guesses, {found['right']:,} are real friendships. The best "
        f"simple score, {found['best_simple']['method']}, gets {found['best_simple']['right']:,} "
        f"right, and random guessing {count(found['right_by_chance'])}."
    )


def _identified(found: Record) -> str:
    return (
        f"Take the {found['users']} busiest users as a network of their own, and their reviews as "
        f"the exact equilibrium of a game. An observer knows how much {found['observed']} of them "
        "like each business, how strongly friends sway each other, and that no friendship has a "
        f"negative weight. That is enough to prove {found['provable']['non_negative']} of the "
        f"group's {found['ties']} friendships."
    )


def _released(found: Record) -> str:
    return (
        f"The same users play {found['games']} made-up games, in which they do more when their "
        "friends do. netgame released what everyone does, with differential privacy for each "
        f"friendship (edge-DP, epsilon {found['epsilon']:g}). The release's error is "
        f"{found['error']:.0%}, and that of the best trivial baseline is "
        f"{min(found['baselines'].values()):.0%}."
        + ("" if found["useful"] else " This draw of the noise is therefore useless.")
    )


def _replaced(record: Record) -> str:
    audit, utility = record["audit"], record["utility"]
    recall, popular = utility["recommender"], utility["popular_items"]
    right, by_chance = (
        count(one["precision"] * audit["guesses"]) for one in (record["before"], audit["chance"])
    )
    finding = "are useful" if "recommend" in record["useful_for"] else "were not shown to be useful"
    return (
        f"If the reviews were published as they are, the best attacker in a quick audit would get "
        f"{right} of {audit['guesses']:,} guesses right, where chance gives {by_chance}. So "
        "netgame released synthetic users instead, with differential privacy for each person "
        f"(epsilon {record['card']['epsilon']:g}, delta {record['card']['delta']:f}). They "
        f"{finding} for training a recommender: its top {recall['at']} holds "
        f"{recall['release']:.0%} of the businesses that a new user chooses, against "
        f"{recall['popularity']:.0%} for a list of the most popular ones and "
        f"{recall['original']:.0%} with the real reviews. Their own top list has "
        f"{utility['popular_overlap']:.0%} of the {popular} most reviewed businesses, where a "
        f"random list has {popular / record['data']['items']:.0%}."
    )


def _left(record: Record) -> str:
    presence = record["presence"]
    text = (
        "The safer table names none of the site's users, so it offers no pairs to guess about. "
        "It can still hint at who took part. Shown one such table made with a person and one made "
        "without, an attacker who knows everyone else's reviews picks the right one "
        f"{presence['auc']:.0%} of the time, where a coin toss gives 50%. The guarantee keeps "
        f"every attacker to {presence['allowed']:.0%} at most. A smaller epsilon lowers that "
        "limit, and makes the table less useful."
    )
    return " ".join([text, *record["concerns"]])


def draw_ties(ties: pd.DataFrame, is_coloured: np.ndarray, marked: Sequence[str] = ()) -> Markup:
    """A network without any text. The `marked` users are large and red."""
    codes, users = pd.factorize(np.concatenate([ties["user_a"], ties["user_b"]]))
    first, second = codes.reshape(2, -1)
    places = layout(first, second, len(users))
    width, height = np.ptp(places, axis=0) + 1
    figure = Figure(figsize=(_WIDTH, _WIDTH * min(height / width, 1)))
    axes = figure.add_axes((0, 0, 1, 1), aspect="equal")
    lines = np.stack([places[first], places[second]], axis=1)
    thin = np.clip(10 / np.sqrt(len(lines)), 0.55, 1)
    axes.add_collection(LineCollection(list(lines[~is_coloured]), colors=_PALE, lw=thin))
    axes.add_collection(LineCollection(list(lines[is_coloured]), colors=BLUE, lw=2 * thin))
    size = min(1600 / len(users), 20)
    x, y = places.T
    axes.scatter(x, y, s=size, c=BLACK, linewidths=0, zorder=3)
    is_marked = np.isin(users, marked)
    axes.scatter(x[is_marked], y[is_marked], s=4 * size, c=RED, edgecolors=WHITE, zorder=4)
    axes.margins(0.03)
    axes.set_axis_off()
    return Markup(inline_svg(figure))


def draw_actions(truth: Actions, released: Actions, benefits: Actions) -> Markup:
    """Each user's mean action in the release and without the network, against the true one."""
    true, shown, alone = (
        table.select(users=truth.users).to_numpy().mean(axis=1)
        for table in (truth, released, benefits)
    )
    figure = Figure(figsize=(_WIDTH, 3.9), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    axes.set(xlabel="A user's true mean action", ylabel="The published one")
    axes.scatter(true, shown, s=9, c=BLUE, alpha=0.6, lw=0, label="the private release", zorder=3)
    axes.scatter(true, alone, s=9, c=_PALE, alpha=0.6, lw=0, label="ignoring the network")
    ends = true.min(), true.max()
    axes.plot(ends, ends, ":", color=DARK_GREY, label="no error")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", frameon=False, markerscale=2)
    return Markup(inline_svg(figure))
