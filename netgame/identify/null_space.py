"""The paper's reduced system: its null space, its rank and its solution, without building it.

The null space holds the symmetric Δ with a zero diagonal, non-zero only on unknown pairs that touch
P, for which (ΔA)_i = 0 for every i in P. Split the users four ways:

    X = P∖S     Y = P∩S     U = V∖P     R = U∖S

A row of Δ is a dependency among the rows of A: among all of them for a user of X, and among X and R
for a user of Y. Dependencies inside U (for X) or inside R (for Y) can be added freely. Symmetry
couples the rest:

    Δ = Z M Zᵀ + Z₂ Q Jᵀ + J Qᵀ Z₂ᵀ        for any symmetric M and any Q

The columns of Z are the dependencies within X ∪ U that involve X, those of Z₂ the same within
X ∪ R, and those of J the dependencies that involve Y. The zero diagonal then removes as many
dimensions as the rank of one |X| × |X| Gram matrix. The system's rank is its number of unknowns
less the dimensions that are left.

A table with many more users than games needs none of these bases. Say the users outside S hold four
disjoint sets whose rows each span all the rows. For any pair (i, j), two of the sets hold neither,
and give dependencies v through i and w through j. Then vwᵀ + wvᵀ moves that pair and has a zero
diagonal, or for i = j moves that entry of the diagonal alone. So every unknown pair moves, the Gram
matrix has full rank, and the dimension follows from the ranks of U and R.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr
from scipy.special import stdtrit

from netgame.data.arrays import entry_rows, with_data
from netgame.data.table import Actions
from netgame.device.factorisations import qr, singular_values, svd
from netgame.errors import TooLargeError
from netgame.game.lanczos import lowest
from netgame.identify.dependencies import clear_dependencies
from netgame.identify.precision import Precision
from netgame.limits import require_memory

EPS = float(np.finfo(np.float64).eps)
_MOST_USERS = 5000  # of anything that takes N × N arrays, whose time grows as N³
_FEW_GAMES = 500  # up to here, a table of any height is tried for `EveryPairMoves`
_CHOLESKY_FROM = 300  # users
_SPARSE_BELOW = 0.03  # of the cells
_SAMPLES = 3  # a pair on which this many random null vectors vanish is determined
_CANCELLED = 1e-8  # relative to the terms that were summed
_CLOSE = 100.0  # a singular value within this factor of the tolerance makes a close call
_TAIL = 4.0  # noise passes √N + √K + this many standard deviations in under one table of 1,000
_LOOSEST = 0.03  # entries of a basis above this count, however noisy
# A row's length exceeds 8 times its largest response to six normal probes once in a million.
_PROBES, _PROBE_FACTOR = 6, 8.0
_POLISH_OPERATIONS, _MOST_POLISH_STEPS = 1e11, 2000
_MOST_DRAWS, _DRAW_OPERATIONS = 48, 2e10
_MISSED = 0.01  # the share of noisy tables in which some weight may be past its stated error


class NullSpace:
    """The reduced system's null space: its dimension, the pairs it moves, and random members."""

    def __init__(self, rows: "Rows", has_benefits: np.ndarray, in_subgraph: np.ndarray) -> None:
        _require_room(len(has_benefits), rows.games)
        self.rows = rows
        self.has_benefits, self.in_subgraph = has_benefits, in_subgraph
        self.x, self.y = has_benefits & ~in_subgraph, has_benefits & in_subgraph
        u, r = ~has_benefits, ~has_benefits & ~in_subgraph
        self._free_x, self._free_y = rows.dependencies(u), rows.dependencies(r)
        within_xu = rows.dependencies(self.x | u)
        within_xr = rows.dependencies(self.x | r)
        everyone = rows.dependencies(u | has_benefits)
        self.z = np.divide(*self._involving(self.x, within_xu, self._free_x))
        self.z2 = np.divide(*self._involving(self.x, within_xr, self._free_y))
        self.j, self.j_lengths = self._involving(self.y, everyone, within_xu)
        self._diagonal_inverse, self.margin = self._invert_diagonal_gram()
        d, d2, w = self.z.shape[1], self.z2.shape[1], self.j.shape[1]
        self._coupled = max(0, d * (d + 1) // 2 + d2 * w - self._diagonal_inverse.shape[1])
        free = self.x.sum() * self._free_x.shape[1] + self.y.sum() * self._free_y.shape[1]
        self.dimension = int(free) + self._coupled

    @cached_property
    def unknown(self) -> np.ndarray:
        """An N × N mask of the pairs that touch P and are not inside S."""
        p, s = self.has_benefits, self.in_subgraph
        return np.asarray((p[:, None] | p) & ~np.outer(s, s) & ~np.eye(len(p), dtype=bool))

    @cached_property
    def moved(self) -> np.ndarray:
        """An N × N mask of the unknown pairs on which some null vector is not zero."""
        moved = np.outer(self.x, self._is_used(self._free_x))
        moved |= np.outer(self.y, self._is_used(self._free_y))
        if self._coupled:
            z, z2, j = (np.vecdot(basis, basis) for basis in (self.z, self.z2, self.j))
            terms = np.sqrt(np.outer(z, z) + np.outer(z2, j) + np.outer(j, z2))
            threshold = max(_CANCELLED, self.rows.noise) * terms
            random = np.random.default_rng(0)
            for _ in range(_SAMPLES):
                moved |= np.abs(self._coupled_sample(random)) > threshold
        return np.asarray((moved | moved.T) & self.unknown)

    def sample(self, random: np.random.Generator) -> np.ndarray:
        """A random N × N member, in the units of G."""
        users = len(self.x)
        member = np.zeros((users, users))
        for group, basis in ((self.x, self._free_x), (self.y, self._free_y)):
            member[group] = random.standard_normal((group.sum(), basis.shape[1])) @ basis.T
        member += member.T
        if self._coupled:
            member += self._coupled_sample(random)
        lengths = self.rows.lengths / self.rows.lengths.max()
        return np.where(self.moved, member / np.outer(lengths, lengths), 0)

    def cancel_diagonal(self, matrix: np.ndarray) -> None:
        """Subtract, in place, the coupled term that best clears the diagonal over X."""
        inverse = self._diagonal_inverse
        if not inverse.size:
            return
        z, z2, j = self.z[self.x], self.z2[self.x], self.j[self.x]
        for _ in range(2):  # the second pass wins back the digits that the Gram matrix cost
            shares = (inverse @ (inverse.T @ np.diag(matrix)[self.x]))[:, None]
            matrix -= self._coupled_term(z.T @ (shares * z), z2.T @ (shares * j) / 2)

    def _coupled_sample(self, random: np.random.Generator) -> np.ndarray:
        s = random.standard_normal((self.z.shape[1],) * 2)
        member = self._coupled_term(s, random.standard_normal((self.z2.shape[1], self.j.shape[1])))
        self.cancel_diagonal(member)
        member[np.ix_(~self.has_benefits, ~self.has_benefits)] = 0
        return member

    def _coupled_term(self, s: np.ndarray, q: np.ndarray) -> np.ndarray:
        half = self.z @ s @ self.z.T / 2 + self.z2 @ q @ self.j.T
        return half + half.T

    def _involving(
        self, group: np.ndarray, basis: np.ndarray, avoiding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The part of `basis` beyond its subspace `avoiding`, which is zero on `group`.

        The columns are orthogonal on `group` too, and their lengths there come second. Counting
        them from two ranks of A itself is stable, where a rank of projected rows would not be.
        """
        count = int(np.clip(basis.shape[1] - avoiding.shape[1], 0, group.sum()))
        if count == 0:
            return basis[:, :0], np.ones(0)
        _, lengths, right = svd(basis[group], "cpu", full_matrices=False)
        part = basis @ right[:count].T
        part[~self._is_used(part)] = 0
        return part, np.maximum(lengths[:count], EPS)

    def _is_used(self, basis: np.ndarray) -> np.ndarray:
        return np.linalg.norm(basis, axis=1) > self.rows.noise

    def _invert_diagonal_gram(self) -> tuple[np.ndarray, "Margin"]:
        """F such that FFᵀ inverts the Gram matrix of (S, Q) ↦ diag Δ on its range."""
        used = self._is_used(self.z[self.x])
        z, z2, j = (basis[self.x][used] for basis in (self.z, self.z2, self.j))
        gram = (z @ z.T) ** 2 + (z2 @ z2.T) * (j @ j.T)
        scale = 1 / np.sqrt(np.diag(gram))
        values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
        tolerance = max(len(gram), 32) * EPS * values.max(initial=1)
        if not self.rows.precision.is_exact:  # the error in each row's direction, squared
            tolerance += float(np.sum((self.rows.noise * np.sqrt(scale)) ** 2)) / max(len(gram), 1)
        kept = values > tolerance
        inverse = np.zeros((len(used), kept.sum()))
        inverse[used] = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        return inverse, self.rows.margin.worst(Margin.of(values, tolerance))


class EveryPairMoves:
    """The null space of a table whose users outside S span it four times over."""

    def __init__(self, rows: "Rows", has_benefits: np.ndarray, in_subgraph: np.ndarray) -> None:
        self.rows = rows
        x, y = int((has_benefits & ~in_subgraph).sum()), int((has_benefits & in_subgraph).sum())
        u, r = ~has_benefits, ~has_benefits & ~in_subgraph
        rank_u, rank_r = rows.rank_of(u), rows.rank_of(r)
        d, d2 = x - (rows.rank - rank_u), x - (rows.rank - rank_r)
        free = x * (int(u.sum()) - rank_u) + y * (int(r.sum()) - rank_r)
        self.dimension, self.margin = free + comb(d + 1, 2) + d2 * y - x, rows.margin


def null_space(rows: "Rows", p: np.ndarray, s: np.ndarray) -> NullSpace | EveryPairMoves:
    """The null space for P and S, without its bases where the verdict needs none."""
    outside = np.flatnonzero(~s)
    if len(outside) >= 4 * rows.games and all(rows.is_spanned(outside[k::4]) for k in range(4)):
        return EveryPairMoves(rows, p, s)
    return NullSpace(rows, p, s)


def _require_room(users: int, games: int, copies: int = 2) -> None:
    """Refuse N × N arrays, beside so many copies of the table, that take too much time or room."""
    work = f"Identifying {users:,} users from {games:,} games"
    if users > _MOST_USERS:
        raise TooLargeError(
            f"{work} takes the paper's dense rank test, which is limited to {_MOST_USERS:,} users. "
            "Keep fewer users."
        )
    require_memory(8.0 * users * (copies * games + 14 * users), work, "Keep fewer users or games.")


class Rows:
    """Rank decisions on sets of users' rows, and how close each one was.

    The table is held as A = diag(lengths) · unit · frameᵀ, with at most N columns in `unit`.

    Unit rows change no rank and no pair's status, and put users of any scale on equal terms.
    Inexact rows are scaled to equal error instead, and a singular value counts only if that error
    cannot explain it.
    `frame` is only computed if asked for, and is None when there is nothing to compress.

    A large table that may have nearly full rank is tried on its Gram matrix first. `unit` is then
    computed only if a decision is too close for that.
    """

    def __init__(
        self, actions: Actions, precision: Precision, *, device: str, with_frame: bool = False
    ) -> None:
        self.device, self._with_frame = device, with_frame
        users, items = actions.shape
        if with_frame or items > min(users / 4, _FEW_GAMES):
            _require_room(users, items, copies=5 if with_frame else 2)
        else:
            work = f"Identifying {users:,} users from {items:,} games"
            require_memory(40.0 * users * items, work, "Keep fewer users or games.")
        lengths = np.concatenate([row_lengths(block) for _, block in actions.blocks()])
        self.precision, self.games, errors = precision, items, precision.rows
        self.lengths, level = np.where(lengths > 0, lengths, lengths.max() or 1.0), 0.0
        if errors.any():
            level = float((errors / np.maximum(lengths, errors + (errors == 0)))[errors > 0].min())
            self.lengths = np.where(errors > 0, errors / level, self.lengths)
        self._actions = actions
        self._factors: dict[bytes, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._cleared: dict[bytes, np.ndarray | None] = {}
        self._gram = None
        if not with_frame and _CHOLESKY_FROM <= users <= 1.2 * items:
            self._gram = gram = _dense(self._scaled @ self._scaled.T)
            spectrum = np.sqrt([-lowest(lambda x: -(gram @ x), users)[0]])
        else:
            spectrum = singular_values(self.unit, device)
        self.reach = np.sqrt(users) + np.sqrt(items) + _TAIL  # of noise with a deviation of 1
        if precision.source == "rounding":  # which is bounded, but need not be random
            self.reach = min(np.sqrt(3 * users * items), 2 * self.reach)
        self.tolerance = max(users, items, 32) * EPS * max(float(spectrum[0]), 1.0)
        self.tolerance += float(level * self.reach)
        self.margin = Margin()
        if (basis := self._clear_dependencies(np.ones(users, bool))) is not None:
            self.rank = users - basis.shape[1]
            return
        if self._gram is not None:
            self._gram, spectrum = None, singular_values(self.unit, device)
        self.margin = Margin.of(spectrum, self.tolerance)
        self.rank = int((spectrum > self.tolerance).sum())

    @property
    def unit(self) -> np.ndarray:
        return self._compressed[0]

    @property
    def frame(self) -> np.ndarray | None:
        return self._compressed[1]

    def rank_of(self, members: np.ndarray) -> int:
        """The rank of these users' rows."""
        values = singular_values(self.unit[members], self.device) if members.any() else np.zeros(0)
        self.margin = self.margin.worst(Margin.of(values, self.tolerance))
        return int((values > self.tolerance).sum())

    def is_spanned(self, members: np.ndarray) -> bool:
        """Whether these users' rows span all the rows, and not by a close call."""
        values = singular_values(self.unit[members], self.device)
        return bool((values > _CLOSE * self.tolerance).sum() == self.rank)

    def apart(self) -> "Rows":
        """A copy whose further decisions and factors are its own."""
        other = copy(self)
        other._factors, other._cleared = dict(self._factors), dict(self._cleared)
        return other

    def dependencies(self, members: np.ndarray) -> np.ndarray:
        """An N × n orthonormal basis of the v with vᵀA = 0 that are zero outside `members`."""
        if self.rank == len(members) or not members.any():
            return np.zeros((len(members), 0))
        if (among := self._clear_dependencies(members)) is None:
            left, values, _ = self._factorised(members)
            among = left[:, len(values) :]
        basis = np.zeros((len(members), among.shape[1]))
        basis[members] = among
        return basis

    def combinations(self, members: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The shortest rows g, zero outside `members`, that bring g · unit nearest `targets`."""
        found = np.zeros((len(targets), len(members)))
        if members.any() and len(targets):
            left, values, right = self._factorised(members)
            found[:, members] = (targets @ right.T / values) @ left[:, : len(values)].T
        return found

    @property
    def noise(self) -> float:
        """Entries of the bases below this are rounding, or the table's own error."""
        if self.precision.is_exact:
            return float(np.clip(10 / self.margin.smallest_kept, 1e-11, 1e-6))
        return float(np.clip(1 / self.margin.smallest_kept, 1e-11, _LOOSEST))

    @property
    def basis(self) -> np.ndarray:
        """The table, in the frame."""
        return self.lengths[:, None] * self.unit

    @cached_property
    def _scaled(self) -> Any:
        """The rows over their lengths; sparse if few cells are present."""
        actions = self._actions
        if actions.fill == 0 and _SPARSE_BELOW * np.prod(actions.shape) > actions.entries:
            cells = actions.to_scipy()
            return with_data(cells, cells.data / self.lengths[entry_rows(cells)])
        scaled = np.empty(actions.shape)
        for start, block in actions.blocks():
            part = slice(start, start + len(block))
            scaled[part] = block / self.lengths[part, None]
        return scaled

    @cached_property
    def _compressed(self) -> tuple[np.ndarray, np.ndarray | None]:
        """`unit` and `frame`."""
        scaled = _dense(self._scaled)
        del self._scaled  # the factorisation overwrites it
        if self.games <= len(scaled):
            return scaled, None
        frame, triangle = qr(scaled.T, self.device, with_q=self._with_frame)
        return np.ascontiguousarray(triangle.T), frame

    def _clear_dependencies(self, members: np.ndarray) -> np.ndarray | None:
        """A basis of the dependencies among these rows, if no SVD is needed to be sure of it."""
        if self._gram is None:
            return None
        if (key := members.tobytes()) not in self._cleared:
            self._cleared[key] = None
            gram = self._gram[np.ix_(members, members)]
            if found := clear_dependencies(self._scaled[np.flatnonzero(members)], gram):
                margin = Margin(found.least_kept / self.tolerance, found.misfit / self.tolerance)
                if not margin.is_close:
                    self._cleared[key], self.margin = found.basis, self.margin.worst(margin)
        return self._cleared[key]

    def _factorised(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An SVD of these rows: every left vector, and the values and right vectors kept."""
        key = members.tobytes()
        if key not in self._factors:
            _require_room(int(members.sum()), self.games, copies=0)
            part = self.unit[members]
            is_tall = part.shape[0] > part.shape[1]
            left, values, right = svd(part, self.device, full_matrices=is_tall)
            self.margin = self.margin.worst(Margin.of(values, self.tolerance))
            rank = int((values > self.tolerance).sum())
            self._factors[key] = left, values[:rank], right[:rank]
        return self._factors[key]


@dataclass(frozen=True)
class Margin:
    """Singular values either side of a rank decision, as multiples of its tolerance."""

    smallest_kept: float = np.inf
    largest_dropped: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, tolerance: float) -> "Margin":
        ratios = values / tolerance
        return cls(
            float(ratios[ratios > 1].min(initial=np.inf)), float(ratios[ratios <= 1].max(initial=0))
        )

    @property
    def is_close(self) -> bool:
        """Whether slightly different data, or another machine's rounding, could change a rank."""
        return self.smallest_kept < _CLOSE or self.largest_dropped > 0.5

    def worst(self, other: "Margin") -> "Margin":
        return Margin(
            min(self.smallest_kept, other.smallest_kept),
            max(self.largest_dropped, other.largest_dropped),
        )


class ReducedSystem:
    """Solves (G · basis)[P] = right for the unknown pairs, through the null space's structure."""

    def __init__(self, space: NullSpace | EveryPairMoves) -> None:
        assert isinstance(space, NullSpace)
        self._space, self._basis, self._p = space, space.rows.basis, space.has_benefits
        self._unknown = space.unknown

    def solve(self, right: np.ndarray, rounding: np.ndarray, effort: float = 1.0) -> np.ndarray:
        """An N × N solution, or a near one. `rounding` is the error to expect in each row."""
        graph = self._direct(right)
        graph += self._direct(right - self._apply(graph))
        misfit = right - self._apply(graph)
        if (row_lengths(misfit) <= rounding / 8).all():
            return graph
        # The direct solution trusts the equations to agree; least squares does not need them to.
        if np.linalg.norm(misfit) > np.linalg.norm(right):
            graph, misfit = np.zeros_like(graph), right
        return graph + self._least_squares(misfit, effort)

    def error_bounds(self, errors: np.ndarray) -> np.ndarray:
        """How far each determined weight can be off, given each row of equations' largest error."""
        random, largest = np.random.default_rng(0), np.zeros(self._unknown.shape)
        for _ in range(_PROBES):
            probe = errors[:, None] * random.standard_normal((len(errors), self._basis.shape[1]))
            largest = np.maximum(largest, np.abs(self._direct(probe)))
        return np.asarray(_PROBE_FACTOR * np.sqrt(len(errors)) * largest)

    def noise_errors(self, response: np.ndarray, others: np.ndarray, pairs: int) -> np.ndarray:
        """Errors within which all of `pairs` determined weights lie, for 99% of noisy tables.

        The table's noise E enters the equations as `response` @ E, and each of their rows has
        further noise with the standard deviation in `others`. Fresh noise is drawn and solved for.
        """
        rows, random = self._space.rows, np.random.default_rng(0)
        spreads, width = rows.precision.rows, self._basis.shape[1]
        draws = int(np.clip(_DRAW_OPERATIONS / len(spreads) ** 3, _PROBES, _MOST_DRAWS))
        response, exact = response * spreads, np.zeros(len(others))
        squares = np.zeros(self._unknown.shape)
        for _ in range(draws):
            probe = response @ random.standard_normal((len(spreads), width))
            probe += others[:, None] * random.standard_normal(probe.shape)
            squares += self.solve(probe, exact, effort=0.1 / draws) ** 2
        # The noise is in the coefficients too, and that bias does not fade with more games.
        bias = self.solve(rows.games * (response * spreads) @ self._inverse().T, exact, effort=0.1)
        reach = -stdtrit(draws, _MISSED / 2 / max(pairs, 1))
        return np.asarray(reach * np.sqrt(squares / draws) + np.abs(bias))

    def attenuation(self) -> np.ndarray:
        """How far noise in the coefficients can pull β × each determined weight towards zero.

        The pull is linear in a row of βG, which is no longer than 1. Random rows measure it.
        """
        rows, random = self._space.rows, np.random.default_rng(0)
        pull = rows.games * rows.precision.rows[:, None] ** 2 * self._inverse().T
        exact, squares = np.zeros(self._p.sum()), np.zeros(self._unknown.shape)
        for _ in range(_PROBES):
            probe = random.standard_normal((len(exact), len(pull))) @ pull
            squares += self.solve(probe, exact, effort=0.1 / _PROBES) ** 2
        return np.sqrt(squares / _PROBES)

    def along_known(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """What scaling the `known` weights does, as an unknown β may.

        Returns the change in the graph that keeps the equations best, and what it leaves over
        in them. That is None where it is only error: the equations then cannot fix the scale.
        """
        pull, rows = self._apply(known), self._space.rows
        change = known + self.solve(-pull, 32 * EPS * row_lengths(pull))
        left = self._apply(change)
        blur = np.linalg.norm(change[self._p] * rows.precision.rows) * np.sqrt(rows.games)
        size, whole = row_lengths(np.stack([left.ravel(), pull.ravel()]))
        is_real = size > 3 * blur + _CANCELLED * whole
        return change, left if is_real else None

    def _inverse(self) -> np.ndarray:
        """A left inverse of the basis, as far as its rank goes."""
        rows, (users, width) = self._space.rows, self._basis.shape
        return np.asarray(rows.combinations(np.ones(users, bool), np.eye(width)) / rows.lengths)

    def _apply(self, graph: np.ndarray) -> np.ndarray:
        return graph[self._p] @ self._basis

    def _direct(self, right: np.ndarray) -> np.ndarray:
        """Solve each row alone, then add dependencies until the rows agree with each other.

        It works on diag(lengths) · G · diag(lengths), which goes with unit rows of A.
        """
        space, x, y = self._space, self._space.x, self._space.y
        lengths = space.rows.lengths / space.rows.lengths.max()
        targets = lengths[self._p, None] * right / space.rows.lengths.max()
        found = np.zeros(self._unknown.shape)
        found[x] = space.rows.combinations(np.ones_like(x), targets[x[self._p]])
        found[y] = space.rows.combinations(~space.in_subgraph, targets[y[self._p]])

        z, z2, j = space.z, space.z2, space.j / space.j_lengths
        apart = found[np.ix_(x, y)] - found[np.ix_(y, x)].T
        found[y] += apart.T @ z2[x] @ z2.T
        found[x] -= (apart - z2[x] @ (z2[x].T @ apart)) @ j[y] @ j.T
        block = found[np.ix_(x, x)]
        across = block.T @ z[x]
        found[x] += (across - z[x] @ (z[x].T @ across) - block @ z[x]) @ z.T

        # Of two rows that give a pair, the smaller user's carries less rounding.
        order = np.lexsort((lengths, ~self._p)).argsort()
        found = np.where(order[:, None] <= order, found, found.T)
        space.cancel_diagonal(found)
        return np.where(self._unknown, found / np.outer(lengths, lengths), 0)

    def _least_squares(self, right: np.ndarray, effort: float) -> np.ndarray:
        """As many steps of LSQR as a few seconds allow, or the share `effort` of those."""
        shape, scale = self._unknown.shape, self._space.rows.lengths.max()

        def graph_of(values: np.ndarray) -> np.ndarray:
            square = values.reshape(shape)
            return np.where(self._unknown, square + square.T, 0)

        def backward(values: np.ndarray) -> np.ndarray:
            square = np.zeros(shape)
            square[self._p] = values.reshape(right.shape) @ self._basis.T / scale
            return graph_of(square).ravel()

        operator = LinearOperator(
            (right.size, self._unknown.size),
            matvec=lambda values: self._apply(graph_of(values)).ravel() / scale,
            rmatvec=backward,
            dtype=np.float64,
        )
        step = len(self._basis) * (4 * right.size + 400 * len(self._basis))
        steps = int(np.clip(effort * _POLISH_OPERATIONS / step, 5, _MOST_POLISH_STEPS))
        # Past the table's own error it would fit noise, with huge changes to undetermined pairs.
        rows = self._space.rows
        atol = EPS
        if not rows.precision.is_exact:
            atol = max(rows.tolerance, 1e-6) if self._space.dimension else 1e-6
        found = lsqr(operator, right.ravel() / scale, atol=atol, btol=EPS, conlim=0, iter_lim=steps)
        return graph_of(found[0])


def _dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def row_lengths(matrix: np.ndarray) -> np.ndarray:
    """Euclidean lengths, free of overflow and underflow."""
    largest = np.abs(matrix).max(axis=1, initial=0)
    return largest * np.linalg.norm(matrix / np.where(largest > 0, largest, 1)[:, None], axis=1)
