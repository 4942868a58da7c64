"""A made-up review platform: who is friends with whom, and how much each wrote about each place.

It is no equilibrium of a game. It imitates the shape of the paper's Yelp data: a sparse table,
a few very active users and very popular places, and clustered friendships with hubs.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from netgame.data.graph import Graph
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError, require_count, require_number
from netgame.game.simulate import numbered, unweighted_graph
from netgame.limits import require_memory

# Words in a review: log-normal, with the median, quartiles and maximum of the paper's Table E.1.
_MEDIAN_LENGTH, _LENGTH_SPREAD, _LONGEST = 108, 0.72, 1021
# Standard deviations of logarithms.
_ACTIVITY_SPREAD, _POPULARITY_SPREAD, _SOCIABILITY_SPREAD = 0.8, 1.3, 1.9

_CIRCLE = 10  # users in a circle of friends
_CIRCLE_DRAWS, _STRANGER_DRAWS, _INTRODUCTIONS = 6.5, 3.5, 3.0  # friendships tried, per user
_FROM_FRIENDS = 0.25  # the share of reviews about a place that a friend has reviewed
_BY_TASTE = 0.7  # the share of a user's own choices that follow their taste, if there are several
_FIRST_DAY, _DAY = 1_451_606_400, 86_400  # 1 January 2016, in Unix seconds
_SPAN, _STAY, _DELAY = 1095 * _DAY, 365 * _DAY, 3 * _DAY
_INVITED = 0.5  # the share of users who join after a friend
_BYTES_PER_REVIEW, _BYTES_PER_USER, _BYTES_PER_ITEM = 100, 1500, 200


@dataclass(frozen=True, eq=False)
class Platform:
    """Simulated review lengths (users × places), and the friendships behind them.

    Attributes:
        actions: The words in each review.
        graph: The friendships.
        records: The reviews with their times, if those were asked for.

    Examples:
        >>> site.records
        Records(60 users × 300 items, 900 records, with times)
    """

    actions: Actions
    graph: Graph
    records: Records | None = None


def simulate_platform(
    users: int,
    items: int,
    *,
    reviews: float = 40.0,
    times: bool = False,
    tastes: int = 1,
    seed: int,
) -> Platform:
    """Make up a review site: review lengths, and the friendships behind them.

    Every user has a review, and so has every place if there are enough to go round.

    Args:
        users: How many users there are.
        items: How many places.
        reviews: The mean reviews a user. There are exactly round(users × reviews).
        times: Add `records`, dated 2016 to 2018, and change nothing else. Friends join at about the
            same time, and a review that follows a friend's comes a few days after it.
        tastes: How many kinds of place there are. With several, each user prefers one, whoever
            their friends are, and a recommender has something to learn.
        seed: Seed of the random choices.

    Returns:
        The table and the friendships.

    Examples:
        >>> ng.simulate_platform(50, 200, reviews=10, seed=0).actions
        Actions(50 users × 200 items, sparse, 500 filled cells)
    """
    require_count("users", users, 2)
    require_count("items", items, 2)
    require_count("seed", seed, 0)
    require_count("tastes", tastes)
    if tastes > items:
        raise InputError(f"{tastes:,} tastes need as many places. Use at most {items:,}.")
    require_number("reviews", reviews, least=1)
    if reviews > items / 2:
        raise InputError(
            f"{reviews:g} reviews a user would fill over half of a table with {items:,} items. "
            f"Use at most {items / 2:g} reviews, or more items."
        )
    require_memory(
        users * (_BYTES_PER_REVIEW * float(reviews) + _BYTES_PER_USER) + _BYTES_PER_ITEM * items,
        f"Simulating {users:,} users and {items:,} items",
        "Use fewer users, items or reviews.",
    )
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, _ACTIVITY_SPREAD, users)
    graph = _friendships(activity, rng)
    cells, copies = _reviewed_cells(graph, activity, items, round(users * reviews), tastes, rng)
    lengths = rng.lognormal(np.log(_MEDIAN_LENGTH), _LENGTH_SPREAD, len(cells))
    table = _table(cells, lengths.round().clip(1, _LONGEST), (users, items))
    actions = Actions(table, graph.users, numbered("place", items))
    if not times:
        return Platform(actions, graph)
    when = _review_times(graph, cells // items, np.searchsorted(cells, copies), rng)
    return Platform(actions, graph, replace(actions.as_records(), times=when))


def _friendships(activity: np.ndarray, rng: np.random.Generator) -> Graph:
    """Ties within small circles, ties to sociable strangers, then friends of friends."""
    users = len(activity)
    seating = rng.permutation(users)
    seats = rng.integers(users, size=round(_CIRCLE_DRAWS * users))
    beside = (seats - seats % _CIRCLE + rng.integers(_CIRCLE, size=len(seats))) % users
    sociability = activity**0.5 * rng.lognormal(0, _SOCIABILITY_SPREAD, users)
    strangers = round(_STRANGER_DRAWS * users)
    first = np.concatenate([seating[seats], _draw(activity, strangers, rng)])
    second = np.concatenate([seating[beside], _draw(sociability, strangers, rng)])
    ties = unweighted_graph(first, second, users).weights
    askers, friends = _follow(ties, rng.integers(users, size=round(_INTRODUCTIONS * users)), rng)
    introduced = _follow(ties, friends, rng)[1]
    return unweighted_graph(np.append(first, askers), np.append(second, introduced), users)


def _reviewed_cells(
    graph: Graph,
    activity: np.ndarray,
    items: int,
    total: int,
    tastes: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """`total` distinct cells, as sorted user × items + item.

    With them come two rows: the cells that followed a friend's, and those friends' cells.
    """
    users = len(activity)
    popularity = rng.lognormal(0, _POPULARITY_SPREAD, items)
    cells = np.arange(users) * items + _draw(popularity, users, rng)
    unvisited = np.flatnonzero(np.bincount(cells % items, minlength=items) == 0)
    cells = _extended(cells, _draw(activity, len(unvisited), rng) * items + unvisited, total, rng)

    def own_choices(count: int) -> np.ndarray:
        choosers, places = _draw(activity, count, rng), _draw(popularity, count, rng)
        if tastes > 1:
            for taste in range(tastes):  # a user's or place's number gives its taste
                is_moved = (choosers % tastes == taste) & (rng.random(count) < _BY_TASTE)
                liked = _draw(popularity[taste::tastes], is_moved.sum(), rng)
                places[is_moved] = taste + tastes * liked
        return choosers * items + places

    from_friends = round(_FROM_FRIENDS * total)
    cells = _extended(cells, own_choices(max(0, total - from_friends - len(cells))), total, rng)
    visits = _table(cells, np.ones(len(cells)), (users, items))
    followers, friends = _follow(graph.weights, _draw(activity, from_friends, rng), rng)
    places = _follow(visits, friends, rng)[1]
    copies = np.stack([followers, friends]).astype(np.int64) * items + places
    cells = _extended(cells, copies[0], total, rng)
    while len(cells) < total:
        cells = _extended(cells, own_choices(total - len(cells) + total // 20 + 10), total, rng)
    return cells, copies[:, np.isin(copies[0], cells)]


def _review_times(
    graph: Graph, authors: np.ndarray, copies: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Whole Unix seconds for each review. `copies` holds positions among the reviews."""
    users = len(graph.users)
    joined = _FIRST_DAY + rng.uniform(0, _SPAN - _STAY, users)
    invited, hosts = _follow(graph.weights, np.flatnonzero(rng.random(users) < _INVITED), rng)
    joined[invited] = joined[hosts] + rng.exponential(_DELAY, len(invited))
    times = joined[authors] + rng.exponential(_STAY / 2, len(authors))
    times[copies[0]] = times[copies[1]] + rng.exponential(_DELAY, copies.shape[1])
    return np.asarray(_FIRST_DAY + (times - _FIRST_DAY) % _SPAN).round()


def _draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` positions, each drawn in proportion to its weight."""
    counts = rng.multinomial(count, weights / weights.sum())
    return rng.permutation(np.repeat(np.arange(len(weights)), counts))


def _follow(
    matrix: sparse.csr_array, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Those of `rows` that are not empty, and a random stored column of each."""
    sizes = np.diff(matrix.indptr)
    rows = rows[sizes[rows] > 0]
    return rows, matrix.indices[matrix.indptr[rows] + rng.integers(sizes[rows])].astype(np.int64)


def _extended(
    cells: np.ndarray, offered: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Sorted `cells` with the new ones among `offered`, up to `most` in all."""
    offered = np.sort(offered)
    held = cells[np.searchsorted(cells, offered).clip(max=len(cells) - 1)] == offered
    new = offered[~held & (np.diff(offered, prepend=-1) != 0)]
    if len(new) > most - len(cells):
        new = rng.choice(new, most - len(cells), replace=False)
    return np.sort(np.concatenate([cells, new]))


def _table(cells: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    pointers = np.searchsorted(cells, np.arange(shape[0] + 1) * shape[1])
    return sparse.csr_array((values, cells % shape[1], pointers), shape=shape)
