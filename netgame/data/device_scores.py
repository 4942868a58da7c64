"""Scores of all pairs that stay on a GPU, where they are also added up, sorted and counted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import comb
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from netgame.data.ranking import OrderedList, Pairs, Scorer, TopList
from netgame.device.devices import computing_on, find_device, has_room, is_one_accelerator, place
from netgame.device.linear_algebra import padded, roomy, row_products

_MOST_USERS = 20_000
BYTES_PER_CELL = 64  # the scores, and the copies that sorting takes
_NO_PAIRS = np.empty(0, np.int64), np.empty(0, np.int64)


def holds_all_pairs(device: str, users: int, kept: int = 0) -> bool:
    """Whether this device is a GPU with room to work on `DeviceScores`, and to keep so many."""
    is_wanted = is_one_accelerator(device) and users <= _MOST_USERS
    return is_wanted and has_room(device, (BYTES_PER_CELL + 8 * kept) * users**2)


def all_on_device(scorer: Scorer, users: int, device: str) -> Scorer:
    """The same scores on a GPU, if they can be computed there and it has room for them."""
    if hasattr(scorer, "on") and holds_all_pairs(device, users):
        return DeviceScores.of(scorer, users, device)
    return scorer


@dataclass(frozen=True, eq=False)
class DeviceScores:
    """A scorer over a symmetric N × N array on one device."""

    scores: jax.Array
    device: str

    @classmethod
    def of(cls, scorer: Scorer, users: int, device: str) -> "DeviceScores":
        """Another scorer's scores. They are computed there if it has an `on`, and else sent."""
        if isinstance(scorer, cls):
            return scorer
        if hasattr(scorer, "on"):
            return scorer.on(users, device)
        return cls.computed(_from_upper, device, np.asarray(scorer.rows(0, users), np.float64))

    @classmethod
    def computed(
        cls, program: Callable[..., jax.Array], device: str, *inputs: Any
    ) -> "DeviceScores":
        """What a compiled program makes of some arrays, numbers and other `DeviceScores`."""
        arrays = [one.scores if isinstance(one, cls) else one for one in inputs]
        with computing_on(device):
            return cls(program(*jax.device_put(arrays, find_device(device))), device)

    @classmethod
    def of_listed(
        cls, pairs: Pairs, scores: np.ndarray, others: float, users: int, device: str
    ) -> "DeviceScores":
        """The `scores` of some pairs i < j, and one score for all `others`."""
        listed = padded(np.array(pairs, np.int32)), padded(scores.astype(np.float64))
        return cls.computed(partial(_scattered, users=users), device, *listed, float(others))

    @classmethod
    def of_products(
        cls, parts: list[Any], offset: np.ndarray | None, decimals: int, device: str
    ) -> "DeviceScores":
        """The sum of FFᵀ over the CSR or dense `parts`, less vvᵀ for the `offset`, rounded."""
        with computing_on(device):
            shift = place(np.zeros(parts[0].shape[0]) if offset is None else offset, device)
            return cls(_finished(row_products(parts, device), shift, decimals), device)

    def rows(self, start: int, stop: int) -> np.ndarray:
        with computing_on(self.device):
            first = place(start, self.device, int)
            return np.array(jax.device_get(_rows(self.scores, first, stop - start)))

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        with computing_on(self.device):
            return np.array(jax.device_get(_gathered(self.scores, self._padded((i, j)))))[: len(i)]

    def fill(self, top: TopList, without: Pairs = _NO_PAIRS) -> None:
        """Fill an empty list with the pairs of its members, but for those `without`."""
        users = len(top.members)
        order = np.argsort(top.rank) if isinstance(top, OrderedList) else np.arange(users)
        with computing_on(self.device):
            wanted = self._wanted(top.members, without)
            count = min(top.length + 1, users**2)
            places = place(order, self.device, int), place(count, self.device, int)
            scores, cells, last, at_last = jax.device_get(_highest(wanted, *places, roomy(count)))
        is_listed = (scores > -np.inf) & (np.arange(len(scores)) < count)
        i, j = np.divmod(cells[is_listed], users)
        top.add_pairs(order[i], order[j], scores[is_listed])
        if -np.inf < top.threshold == last:
            top.at_threshold = int(at_last)

    def count_against(self, levels: np.ndarray, members: np.ndarray, without: Pairs) -> np.ndarray:
        """How many of those pairs score above each of `levels`, and how many equal it."""
        with computing_on(self.device):
            wanted = self._wanted(members, without)
            counts = _counted(wanted, place(padded(levels), self.device))
            return np.array(jax.device_get(counts))[:, : len(levels)]

    def at_ranks(self, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In float32 the scores at these ranks, the best being 1; and how many are as high."""
        with computing_on(self.device):
            return jax.device_get(_at_ranks(self.scores, place(ranks, self.device, int)))

    def mean_square(self) -> float:
        """Of the scores between different users."""
        with computing_on(self.device):
            return float(jax.device_get(_mean_square(self.scores)))

    def best_in_rows(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(columns, scores) of each row's `count` best in float32, best first. Its own is 0."""
        with computing_on(self.device):
            columns, scores = jax.device_get(_row_best(self.scores, min(count, len(self.scores))))
        return columns, scores

    def match_totals(self, count: int) -> np.ndarray:
        """As `neighbours.match_totals`."""
        with computing_on(self.device):
            return np.array(jax.device_get(_totals(self.scores, min(count, len(self.scores)))))

    def _wanted(self, members: np.ndarray, without: Pairs) -> jax.Array:
        return _masked(self.scores, place(members, self.device, bool), self._padded(without))

    def _padded(self, pairs: Pairs) -> jax.Array:
        return place(padded(np.array(pairs, np.int32)), self.device, np.int32)


@jax.jit
def _from_upper(scores: jax.Array) -> jax.Array:
    upper = jnp.triu(scores, 1)
    return upper + upper.T


@partial(jax.jit, static_argnames="users")
def _scattered(pairs: jax.Array, scores: jax.Array, others: jax.Array, users: int) -> jax.Array:
    return _from_upper(
        jnp.full((users, users), others, np.float64).at[pairs[0], pairs[1]].set(scores)
    )


@partial(jax.jit, static_argnames="decimals")
def _finished(products: jax.Array, offset: jax.Array, decimals: int) -> jax.Array:
    return ((products + products.T) / 2 - offset[:, None] * offset).round(decimals)


@partial(jax.jit, static_argnames="height")
def _rows(scores: jax.Array, start: jax.Array, height: int) -> jax.Array:
    return jax.lax.dynamic_slice_in_dim(scores, start, height)


@partial(jax.jit, static_argnames="count")
def _row_best(scores: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    scores = jnp.fill_diagonal(scores, 0, inplace=False)
    columns = jax.lax.top_k(scores.astype(np.float32), count)[1]
    return columns, jnp.take_along_axis(scores, columns, axis=1)


@partial(jax.jit, static_argnames="count")
def _totals(scores: jax.Array, count: int) -> jax.Array:
    rough = jnp.fill_diagonal(scores.astype(np.float32), 0, inplace=False)
    cuts = jax.lax.top_k(rough, count)[0].min(axis=1, keepdims=True)
    kept = jnp.where((rough >= cuts) & (rough > 0), scores, 0)
    return kept.sum(axis=0) + kept.sum(axis=1)


@jax.jit
def _gathered(scores: jax.Array, pairs: jax.Array) -> jax.Array:
    return scores[pairs[0], pairs[1]]


@jax.jit
def _masked(scores: jax.Array, members: jax.Array, without: jax.Array) -> jax.Array:
    """−inf in place of every score that is not wanted."""
    wanted = (members[:, None] & members).at[without[0], without[1]].set(False)
    return jnp.where(wanted & wanted.T, scores, -jnp.inf)


def _upper(scores: jax.Array) -> jax.Array:
    return jnp.where(jnp.tri(len(scores), dtype=bool), -jnp.inf, scores).ravel()


@partial(jax.jit, static_argnames="room")
def _highest(
    scores: jax.Array, order: jax.Array, count: jax.Array, room: int
) -> tuple[jax.Array, ...]:
    """The `count` best scores and their cells, then padding; the last score and how many equal it.

    Equal ones are taken in `order`. `top_k` would do, but takes seconds to compile for each count.
    """
    flat = _upper(scores[order][:, order])
    last = jnp.sort(flat)[-count]
    is_above, is_level = flat > last, flat == last
    is_kept = is_above | (is_level & (is_level.cumsum(dtype=np.int32) <= count - is_above.sum()))
    cells = jnp.searchsorted(
        is_kept.cumsum(dtype=np.int32), jnp.arange(1, room + 1, dtype=np.int32)
    )
    return flat[cells], cells, last, is_level.sum()


@jax.jit
def _counted(scores: jax.Array, levels: jax.Array) -> jax.Array:
    ordered = jnp.sort(_upper(scores))
    below, through = (jnp.searchsorted(ordered, levels, side) for side in ("left", "right"))
    return jnp.stack([len(ordered) - through, through - below])


@jax.jit
def _at_ranks(scores: jax.Array, ranks: jax.Array) -> tuple[jax.Array, jax.Array]:
    ordered = jnp.sort(_upper(scores).astype(np.float32))
    return ordered[-ranks], len(ordered) - jnp.searchsorted(ordered, ordered[-ranks])


@jax.jit
def _mean_square(scores: jax.Array) -> jax.Array:
    return jnp.sum(jnp.triu(scores, 1) ** 2) / comb(len(scores), 2)
