"""The likelihood of the censored game with complements, and its fit on candidate pairs.

In a = max(0, b + βGa) a friend's action lifts one's own, but only by a fraction of itself. So as
the threshold of `censored_table.py` falls, the leader of a shared item appears first, and raises
the rate at which each friend follows. With r the untied rate, user i appears in grade c at

    r + Σ_j g_ij (lift[c_j, c] + r × boost[c_j, c])

over the users j who have appeared, in grade c_j. The lift is a friend who carries one over zero
whatever the item, and the boost one who tips a benefit that was near it. Both are learned, which
stands in for β and the distribution of the benefits. The ordering makes this a proper likelihood,
with no Jacobian. A pair's absent cells enter through sums over each user's records, so the fit
visits only the items that candidate pairs share.

Each g_ij is 0 or 1, and the fit is variational EM. A pair is judged against the rate that the other
ties already give, so that a friend in common explains two strangers away.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.ranking import cells_of, united
from netgame.device.devices import computing_on, find_device, has_room, is_one_accelerator
from netgame.feedback import Progress
from netgame.learn.censored_table import AFTER, GRADES, GradedTable
from netgame.learn.neighbours import closest, strongest
from netgame.learn.scores import on_device
from netgame.limits import BLOCK_CELLS, require_memory, row_blocks
from netgame.options import option

_STEPS = (4, 8)  # of EM, after each search for candidates
_DAMPING = 0.5
_DECIMALS = 9  # users in the same position must tie
_TASK = "Fitting the censored game"

# The priors.
_FIRST_LIFT, _FIRST_BOOST = 0.02, 0.1
_LIFT_RECORDS, _BOOST_RECORDS = 2.0, 90.0  # it takes this many to move an entry off its neighbours
_BLUR = np.exp(-(np.subtract.outer(np.arange(GRADES), np.arange(GRADES)) ** 2) / 2)
_BLUR /= _BLUR.sum(axis=1, keepdims=True)
_LEAST_DEGREE = 2.0  # on average
_DEGREE_SHAPE = 4.0  # of the gamma prior on a user's sociability
_ACTIVITY_POWER = 0.25  # sociability grows with this power of a user's records

# The candidates, for each user.
_CORRELATED, _FOLLOWED, _KEPT, _FEWEST = 20, 10, 6, 3
_SMALL_TABLE_PAIRS = 20_000  # a small table gets this many in all
_CORRELATED_USERS = 6000  # the most active
_SHARED_ITEMS = 2e6  # about the most that the correlated pairs may have
_LEAST_RISE = 0.65  # of a record's rate; the search for leaders skips a smaller one
_PRODUCTS_PER_RECORD, _LEAST_PRODUCTS = 12, 5e6
_BYTES_PER_SHARED_ITEM = 100.0

# Arrays are padded, so that all small tables share one compilation.
_CHUNK, _LEAST_SHARED, _LEAST_PAIRS, _LEAST_RECORDS = 2**13, 2**20, 2**15, 2**16
_GPU_CHUNK = 2**20  # a CPU's chunk fits its cache, and a GPU's must keep all its cores busy


def fit_ties(
    table: GradedTable, every_pair: bool, device: str, progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(i, j, log-odds of a tie) for the candidate pairs, sorted and with i < j."""
    device = "auto" if device == "mesh" else device
    users, fit, done = table.cells.shape[0], _Fit(table, device), 0
    cells = _every_pair(table) if every_pair else _correlated_pairs(table, device)
    is_complete = len(cells) == users * (users - 1) // 2
    with computing_on(device):
        for steps in _STEPS:
            if not is_complete:
                cells = united(fit.likeliest() if done else cells, fit.followed_pairs())
            fit.consider(cells)
            for _ in range(steps):
                fit.step(_DAMPING if done else 1.0)
                done += 1
                progress(_TASK, done, sum(_STEPS))
    return fit.first, fit.second, fit.log_odds


def device_bytes(shared: int, pairs: int, records: int) -> float:
    """The most that a GPU holds for so many shared items, candidate pairs and records."""
    return 20.0 * shared + 48.0 * pairs + 64.0 * records + 200.0 * _GPU_CHUNK


class _Shared(NamedTuple):
    """The items that candidate pairs share, a chunk to a row. Padding belongs to a spare pair."""

    chunks: jax.Array  # that are in use
    pair: jax.Array
    record: jax.Array  # the one with the smaller value
    follower: jax.Array  # its user
    leader: jax.Array  # the user with the larger one
    grades: jax.Array  # the leader's × GRADES + the follower's


class _Records(NamedTuple):
    """Each record's untied rate and its item's popularity, and each user's activity."""

    own_rate: Any
    popularity: Any
    activity: Any


class _Kernels(NamedTuple):
    """By two grades: what a tie adds to the rate, and the charges that a shared item gets back."""

    lift: Any
    boost: Any
    lift_back: Any
    follower_back: Any
    leader_back: Any


@dataclass(frozen=True, eq=False)
class _Influence:
    """What a tie adds to the follower's rate, by the leader's grade and the follower's."""

    lift: np.ndarray
    boost: np.ndarray


class _Fit:
    """The state of variational EM: the rates, the influence, and each candidate's chance."""

    def __init__(self, table: GradedTable, device: str) -> None:
        self.device = device
        self.table, self.rates, levels = table, table.untied, table.levels
        self.users = table.cells.shape[0]
        # Where a Tobit model with weak ties would put them.
        self.expected = self.influence = _Influence(
            _FIRST_LIFT * np.outer(levels, table.shares),
            _FIRST_BOOST * np.add.outer(levels, levels),
        )
        sociability = (table.records + 1.0) ** _ACTIVITY_POWER
        self.sociability = sociability / sociability.mean()
        self.precedence = _precedence(table)
        self.induced = np.zeros(table.cells.nnz)  # the part of each record's rate due to ties
        self.cells = self.first = self.second = np.empty(0, np.int64)
        self.chances = self.log_odds = np.empty(0)
        self.pair_room, self.shared_room = _LEAST_PAIRS, _LEAST_SHARED
        self.record_room = max(_LEAST_RECORDS, _padded_size(max(table.cells.nnz, self.users)))

    def consider(self, cells: np.ndarray) -> None:
        """Make these pairs the candidates. Those that were already keep their chances."""
        chances = np.zeros(len(cells))
        _, new, old = np.intersect1d(cells, self.cells, assume_unique=True, return_indices=True)
        chances[new] = self.chances[old]
        self.cells, self.chances = cells, chances
        self.first, self.second = np.divmod(cells, self.users)

        pair, following, leading = _shared_records(self.table, cells, self.precedence)
        user, grade = self.table.user.astype(np.int32), self.table.grade.astype(np.int32)
        grades = grade[leading] * GRADES + grade[following]
        # Sizes never shrink, so that the second search seldom needs a second compilation.
        self.pair_room = max(self.pair_room, _padded_size(len(cells) + 1))
        self.shared_room = max(self.shared_room, _padded_size(len(pair)))
        vars(self).pop("shared", None)  # the last search's, whose memory this one needs
        chunk = _GPU_CHUNK if is_one_accelerator(self.device) else _CHUNK
        if not has_room(
            self.device, device_bytes(self.shared_room, self.pair_room, self.record_room)
        ):
            self.device, chunk = "cpu", _CHUNK
        room = self.shared_room + -self.shared_room % chunk
        parts = [_padded(pair, room, len(cells))]
        parts += [
            _padded(part, room) for part in (following, user[following], user[leading], grades)
        ]
        rows = [part.reshape(-1, chunk) for part in parts]
        self.shared = _Shared(*self._sent(len(pair) // chunk + 1, *rows))

    def step(self, damping: float) -> None:
        """Update the chances, and then the influence and the rates."""
        table, rates, count = self.table, self.rates, len(self.cells)
        popularity = rates.popularity_to_others
        reach, (by_lift, by_boost) = table.by_user_and_grade(popularity), self._followers()
        lifted, boosted = table.counts @ by_lift.diagonal(), reach @ by_boost.diagonal()
        i, j = self.first, self.second
        unshared = self._prior_log_odds() - lifted[i] - lifted[j]
        unshared -= rates.activity[i] * boosted[j] + rates.activity[j] * boosted[i]

        own_rate = self._own_rates()
        records = own_rate, popularity, rates.activity
        kernels = (
            self.influence.lift,
            self.influence.boost * rates.heights,
            by_lift + by_lift.diagonal(),
            by_boost,
            np.broadcast_to(by_boost.diagonal(), by_boost.shape),
        )
        sent = self._sent(
            _Records(*(_padded(part, self.record_room, 1.0) for part in records)),
            _Kernels(*(kernel.ravel() for kernel in kernels)),
            _padded(unshared, self.pair_room, -np.inf),
            _padded(self.chances, self.pair_room),
            damping,
        )
        log_odds, chances, induced, tallies = jax.device_get(_update_chances(self.shared, *sent))
        self.log_odds, self.chances = log_odds[:count].round(_DECIMALS), chances[:count]
        self.induced = induced[: table.cells.nnz]
        self._update_influence(np.reshape(tallies, (-1, GRADES, GRADES)), reach)
        self.rates = table.refitted(rates, own_rate / (own_rate + self.induced))

    def likeliest(self) -> np.ndarray:
        """The candidates that are worth keeping."""
        wanted = max(_KEPT * self.users, _SMALL_TABLE_PAIRS // 4, 2 * int(self.chances.sum()))
        count = min(wanted, len(self.cells))
        return self.cells[self.log_odds >= np.sort(self.log_odds)[-count]]

    def followed_pairs(self) -> np.ndarray:
        """Each user's likeliest leaders among everyone, given what the ties so far explain.

        A record's evidence for a leader depends on the leader's grade alone, so the sums over
        shared items are one sparse product.
        """
        table, rates, (by_lift, by_boost) = self.table, self.rates, self._followers()
        leaders, own_rate = self._telling_leaders(by_lift.diagonal()), self._own_rates()
        has_leaders = (np.diff(leaders.indptr) > 0).reshape(-1, GRADES)
        lifted = table.counts @ by_lift.diagonal()
        # Half of the boost's expected followers stand against records that the search skips.
        boosted = table.by_user_and_grade(rates.popularity_to_others) @ by_boost.diagonal() / 2
        lift = (self.influence.lift * AFTER).T.astype(np.float32, order="C")
        boost = (self.influence.boost * AFTER).T.astype(np.float32, order="C")
        found = []
        for start, stop in _user_blocks(table):
            some = slice(*table.cells.indptr[[start, stop]])
            grade, item, own = table.grade[some], table.item[some], own_rate[some]
            rate = own + self.induced[some]
            rises = lift[grade] / rate.astype(np.float32)[:, None]
            rises += boost[grade] * (own / rate).astype(np.float32)[:, None]
            record, leading = np.nonzero((rises > _LEAST_RISE) & has_leaders[item])
            gains = np.log1p(rises[record, leading], dtype=np.float64)
            places = table.user[some][record] - start, item[record] * GRADES + leading
            shape = stop - start, leaders.shape[0]
            block = sparse.csr_array((gains, places), shape) @ leaders
            i, j = start + entry_rows(block), block.indices
            evidence = block.data - lifted[j] - rates.activity[i] * boosted[j]
            block.data = np.maximum(evidence, 0) * (i != j)
            block.eliminate_zeros()
            best = strongest(block, _FOLLOWED)
            found.append(cells_of(start + entry_rows(best), best.indices, self.users))
        return united(*found)

    def _sent(self, *arrays: Any) -> Any:
        return jax.device_put(arrays, find_device(self.device))

    def _telling_leaders(self, lifted: np.ndarray) -> sparse.csr_array:
        """(Item, grade) × users, where the most of those who follow are friends, up to a budget."""
        table, size = self.table, self.table.cells.shape[1] * GRADES
        slots = table.item * GRADES + table.grade
        leaders = np.bincount(slots, minlength=size)
        used = np.flatnonzero(leaders)
        from_the_last = leaders.reshape(-1, GRADES)[:, ::-1].cumsum(axis=1)
        followers = from_the_last[:, ::-1].ravel()[used]
        order = np.argsort(-lifted[used % GRADES] / followers, kind="stable")
        budget = max(_PRODUCTS_PER_RECORD * table.cells.nnz, _LEAST_PRODUCTS)
        is_telling = np.zeros(size, bool)
        is_telling[used[order]] = np.cumsum((leaders[used] * followers)[order]) <= budget
        kept = is_telling[slots]
        places = slots[kept], table.user[kept]
        return sparse.csr_array((np.ones(kept.sum()), places), (size, self.users))

    def _own_rates(self) -> np.ndarray:
        """Each record's rate without ties."""
        table, rates = self.table, self.rates
        return rates.activity[table.user] * rates.popularity_to_others * rates.heights[table.grade]

    def _followers(self) -> tuple[np.ndarray, np.ndarray]:
        """The lift and the boost, summed over what is left after the follower's grade.

        The diagonals are all that a leader's record leads one to expect of a friend.
        """
        return self.influence.lift @ AFTER.T, (self.influence.boost * self.rates.heights) @ AFTER.T

    def _over_friends(self, values: np.ndarray) -> np.ndarray:
        """Each user's expected sum of their friends' values."""
        i, j, chances = self.first, self.second, self.chances
        sums = np.bincount(i, chances * values[j], self.users)
        return sums + np.bincount(j, chances * values[i], self.users)

    def _prior_log_odds(self) -> np.ndarray:
        """A pair is likelier if its users are active, and if they have many other ties."""
        degrees = self._over_friends(np.ones(self.users))
        log_odds = np.log(max(degrees.mean(), _LEAST_DEGREE) / self.users)
        for ends in (self.first, self.second):
            others = degrees[ends] - self.chances + _DEGREE_SHAPE * self.sociability[ends]
            log_odds = log_odds + np.log(others / (degrees.mean() + _DEGREE_SHAPE))
        return np.asarray(log_odds)

    def _update_influence(self, tallies: np.ndarray, reach: np.ndarray) -> None:
        """Each entry is the records that it caused, over the friends who were exposed to it."""
        by_lift, by_boost, shared, followers, leaders = tallies
        exposed = self._over_friends(np.ones(self.users)) @ self.table.counts - shared.sum(axis=0)
        lift_exposure = exposed[:, None] * AFTER - shared @ AFTER
        exposed = self._over_friends(self.rates.activity) @ reach - leaders.sum(axis=0)
        boost_exposure = (exposed[:, None] * AFTER - followers @ AFTER) * self.rates.heights
        self.influence = _Influence(
            _smoothed_rates(by_lift, lift_exposure, self.expected.lift, _LIFT_RECORDS),
            _smoothed_rates(by_boost, boost_exposure, self.expected.boost, _BOOST_RECORDS),
        )


@jax.jit
def _update_chances(
    shared: _Shared,
    records: _Records,
    kernels: _Kernels,
    unshared: jax.Array,
    chances: jax.Array,
    damping: float,
) -> tuple[jax.Array, jax.Array, jax.Array, list[jax.Array]]:
    """(each pair's log-odds, its new chance, each record's induced rate, tallies by two grades).

    `unshared` is the log-odds if the pair shared nothing, and so charges for every record that the
    other user did not follow. A shared item gains the follower's rise in rate, and gets back the
    charges for the time after the follower appeared, and for the leader, who was there already.
    """

    def over_chunks(visit: Callable[[_Chunk, Any], Any], start: Any) -> Any:
        def one(number: jax.Array, totals: Any) -> Any:
            return visit(_Chunk(shared, number, records, kernels), totals)

        return jax.lax.fori_loop(0, shared.chunks, one, start)

    def add_induced(chunk: _Chunk, totals: jax.Array) -> jax.Array:
        return totals.at[chunk.record].add(_at(chances, chunk.pair) * chunk.added)

    def rate_without(chunk: _Chunk) -> jax.Array:
        by_others = _at(induced, chunk.record) - _at(chances, chunk.pair) * chunk.added
        return chunk.own_rate + jnp.maximum(by_others, 0)

    def add_gains(chunk: _Chunk, totals: jax.Array) -> jax.Array:
        kernel = chunk.kernel
        back = chunk.following * kernel.follower_back + chunk.leading * kernel.leader_back
        gains = jnp.log1p(chunk.added / rate_without(chunk)) + kernel.lift_back + back
        return totals.at[chunk.pair].add(gains)

    def add_tallies(chunk: _Chunk, totals: Any) -> Any:
        (by_record, by_grades), tied = totals, _at(updated, chunk.pair)
        rate = rate_without(chunk) + chunk.added
        lift, boost = chunk.kernel.lift / rate, chunk.boost / rate
        parts = lift, boost, jnp.ones_like(rate), chunk.following, chunk.leading
        return by_record.at[chunk.record].add(tied * chunk.added), [
            tally.at[chunk.grades].add(tied * part)
            for tally, part in zip(by_grades, parts, strict=True)
        ]

    nothing = jnp.zeros_like(records.own_rate)
    induced = over_chunks(add_induced, nothing)
    log_odds = over_chunks(add_gains, unshared)
    updated = chances + damping * (jax.nn.sigmoid(log_odds) - chances)
    by_record, tallies = over_chunks(add_tallies, (nothing, [jnp.zeros(GRADES**2)] * 5))
    return log_odds, updated, by_record, tallies


class _Chunk:
    """As many shared items as are taken at once, with what each needs looked up."""

    def __init__(
        self, shared: _Shared, number: jax.Array, records: _Records, kernels: _Kernels
    ) -> None:
        self.pair, self.record = shared.pair[number], shared.record[number]
        self.grades = shared.grades[number]
        self.kernel = _Kernels(*(_at(part, self.grades) for part in kernels))
        self.own_rate = _at(records.own_rate, self.record)
        popularity = _at(records.popularity, self.record)
        self.following = _at(records.activity, shared.follower[number]) * popularity
        self.leading = _at(records.activity, shared.leader[number]) * popularity
        self.boost = self.kernel.boost * self.following
        self.added = self.kernel.lift + self.boost


def _at(values: jax.Array, places: jax.Array) -> jax.Array:
    return values.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _smoothed_rates(
    counts: np.ndarray, exposure: np.ndarray, expected: np.ndarray, prior: float
) -> np.ndarray:
    """counts / exposure, shrunk to its neighbours, and those to a multiple of `expected`."""
    exposure = np.maximum(exposure, 0) * (AFTER > 0)
    rates = expected * (counts.sum() + 1) / ((expected * exposure).sum() + 1)
    rates *= (_BLUR @ counts @ _BLUR.T + prior) / (_BLUR @ (rates * exposure) @ _BLUR.T + prior)
    return np.asarray(rates * (counts + prior) / (rates * exposure + prior))


def _every_pair(table: GradedTable) -> np.ndarray:
    users, holders = table.cells.shape[0], np.bincount(table.item).astype(float)
    require_memory(
        _BYTES_PER_SHARED_ITEM * (holders @ holders + users**2) / 2,
        f"censored on every pair of {users:,} users",
        f"Leave out {option('candidates', 'off')}.",
    )
    return cells_of(*np.triu_indices(users, 1), users)


def _correlated_pairs(table: GradedTable, device: str) -> np.ndarray:
    """Each active user's best matches by the test for a weak tie; every pair of a small table."""
    users, holders = table.cells.shape[0], np.bincount(table.item).astype(float)
    if users**2 <= 2 * _SMALL_TABLE_PAIRS and holders @ holders <= _SHARED_ITEMS:
        return _every_pair(table)
    active = table.most_active(_CORRELATED_USERS)
    affordable = _SHARED_ITEMS * users**2 / max(holders @ holders, 1) / len(active)
    count = max(_FEWEST, min(max(_CORRELATED, _SMALL_TABLE_PAIRS / users), affordable))
    correlations = on_device(table.correlations(active), len(active), device)
    i, j = closest(correlations, len(active), int(count)).nonzero()
    return united(cells_of(active[i], active[j], users)) if len(i) else np.array([1])  # never none


def _shared_records(
    table: GradedTable, cells: np.ndarray, precedence: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(pair, follower's record, leader's record) for each item that a pair shares.

    They are in the followers' order, so that the fit reads the records from first to last.
    """
    users, records = table.cells.shape[0], table.cells.nnz
    numbers = with_data(table.cells, np.arange(1, records + 1, dtype=np.int32))
    (first, second), blocks = np.divmod(cells, users), []
    for start, stop in row_blocks(len(cells), 2 * records // users):
        left, right = numbers[first[start:stop]], numbers[second[start:stop]]
        found = left.multiply(right.sign())
        one, other = found.data - 1, right.multiply(left.sign()).data - 1
        leads = precedence[one] > precedence[other]
        parts = np.where(leads, one, other), np.where(leads, other, one), found.indptr
        blocks.append(sparse.csr_array(parts, (stop - start, records)))
    leaders = sparse.csr_array(sparse.vstack(blocks, format="csr").T)
    return leaders.indices.astype(np.int32), entry_rows(leaders).astype(np.int32), leaders.data


def _precedence(table: GradedTable) -> np.ndarray:
    """Each record's place by value. A hash of the user's row, not their id, settles equal ones."""
    rng = np.random.default_rng(0)
    item_keys = rng.integers(2**64, size=table.cells.shape[1], dtype=np.uint64)[table.item] | 1
    user_keys = np.zeros(table.cells.shape[0], np.uint64)
    np.add.at(user_keys, table.user, item_keys * (table.grade + 1).astype(np.uint64))
    places = np.empty(table.cells.nnz, np.int32)
    places[np.lexsort((user_keys[table.user] * item_keys, table.cells.data))] = range(len(places))
    return places


def _user_blocks(table: GradedTable) -> Iterator[tuple[int, int]]:
    """(start, stop) ranges of users whose records, times the grades, fill about a block."""
    work = table.cells.indptr[:-1] + np.arange(table.cells.shape[0])
    edges = np.flatnonzero(np.diff(work // (BLOCK_CELLS // GRADES // 8))) + 1
    return pairwise([0, *edges.tolist(), len(work)])


def _padded_size(size: int) -> int:
    """A little more, in whole chunks and from a short list of sizes."""
    unit = max(_CHUNK, 2 ** (size.bit_length() - 4))
    return unit * (size // unit + 1)


def _padded(values: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    return np.pad(values, (0, size - len(values)), constant_values=fill)
