"""Closing the censored system's unknowns: by rank, and by sign where G ≥ 0.

The rows fall into connected parts, which share no unknown. Each part is solved as a whole if the
work limits allow. Each user's own rows are solved too, and pass what they fix to the pair's other
user: that is quick, and its proofs stand whatever happens to the whole.

Rank is tested by solving for a known answer. For a random z, any solution of Mx = Mz differs from
z by a null vector, so x and z agree exactly on the determined unknowns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from netgame.data.arrays import entry_rows, with_data
from netgame.feedback import Progress
from netgame.identify.censored_system import CensoredSystem, entries_at
from netgame.identify.cone import ACCURACY, INCONSISTENT, NEGATIVE, ZERO, Pinning, pin_entries

_TRIALS, _PROBES = 3, 6  # known answers, and draws of the rows' errors
_AGREES, _DIFFERS = 1e-8, 1e-6  # between the two, a pair is undecided
_PROBE_FACTOR = 8.0  # an error passes this many times the largest of six draws once in a million
_RANK_CUTOFF = 1e-10
_SOLVED = 1e-9  # the most that a solution for a known answer may leave over
_CLOSED_ALONE = 1e-8  # one user's rows close a pair only if that adds less error than this
_MAX_DENSE_WORK = 3e8  # rows × columns × the smaller of the two
_MAX_CONE_CELLS = 1_500_000  # rows × columns
_MAX_SWEEP_WORK = 3e10  # of all single users' rows together, in the units of the dense work
_MAX_ITERATION_WORK, _MOST_ITERATIONS = 4e9, 3000  # coefficients × iterations
_CONVERGED = 1e-14
_RESCALINGS = 2
_FEW_ROWS = 40  # of one user, up to which dense products are the quicker

_Solver = Callable[[sparse.csr_array, np.ndarray], np.ndarray]


class Elimination:
    """The state of a search: which unknowns are closed, at what values, and how exactly."""

    def __init__(self, system: CensoredSystem, progress: Progress) -> None:
        self.system, self._progress = system, progress
        count = system.matrix.shape[1]
        self.open = np.ones(count, bool)
        self.undecided = np.zeros(count, bool)  # open, but not shown to vary
        self.values = np.zeros(count)  # 0 where open
        self.errors = np.zeros(count)  # also of the open unknowns that only noise leaves open
        self.conflict: str | None = None  # why no graph fits, once that is shown
        self._spreads = np.zeros(count)  # the standard deviations that closed unknowns pass on
        self._starts = np.searchsorted(system.owner, np.arange(system.users + 1))
        self._reach = _PROBE_FACTOR + np.sqrt(np.diff(self._starts).max())
        self._random = np.random.default_rng(0)
        self._hiding = self._rows_that_hide()
        self._work = 0.0  # of the current sweep
        self.sign_solves = 0  # how many non-negative systems were solved
        sums = abs(system.matrix).sum(axis=1)
        is_used = ~system.is_bound & (sums > 0)
        # The largest weight is at least this.
        least = (np.abs(system.right[is_used]) / sums[is_used]).max(initial=0)
        self.unit = float(np.clip(least, 1e-4, 1))

    def close_by_rank(self) -> None:
        """Close what the equations fix."""
        while True:
            self.undecided[:] = False
            rows = np.flatnonzero(~self.system.is_bound & ~self._hiding)
            failed = [part.rows for part in self.connected_parts(rows) if not self._rank_part(part)]
            if failed:
                self._sweep(self._rank_alone, "Solving each user's equations")
                for part in self.connected_parts(np.sort(np.concatenate(failed))):
                    if part.work <= _MAX_DENSE_WORK:
                        self._rank_part(part)
            self._check_closed_rows(rows)
            if not self._restore_rows():
                return

    def close_by_sign(self) -> None:
        """Close what the equations, the inequalities and G ≥ 0 fix."""
        while not self.conflict:
            self._close_zeros()
            self._sweep(self._sign_alone, "Using G ≥ 0 on each user's equations")
            self.undecided[:] = False
            for part in self.connected_parts(self.usable):
                self._sign_part(part)
            if (self.undecided & self.open).any():
                undecided = self.undecided.copy()
                self.close_by_rank()
                self.undecided |= undecided
            self._check_closed_rows(self.usable)
            if (self.values < -np.maximum(self.errors, ACCURACY * self.unit)).any():
                self.conflict = self.conflict or NEGATIVE
            np.maximum(self.values, 0, out=self.values)
            if not self._restore_rows():
                self._show_private_pairs_vary()
                return

    @property
    def usable(self) -> np.ndarray:
        """The rows that say something under G ≥ 0."""
        return np.flatnonzero(~(self._hiding & self.system.is_flipped))

    def rows_of(self, user: int) -> np.ndarray:
        """One user's usable rows."""
        rows = np.arange(self._starts[user], self._starts[user + 1])
        return rows[~(self._hiding[rows] & self.system.is_flipped[rows])]

    def part(self, rows: np.ndarray) -> "Part":
        """These rows over their open unknowns. A row that holds none is left out."""
        whole = self.system.matrix[rows]
        right, spreads = self._left_over(rows, whole)
        is_open = self.open[whole.indices] & (whole.data != 0)
        counts = np.bincount(entry_rows(whole)[is_open], minlength=len(rows))
        columns, index = _renumbered(whole.indices[is_open], whole.shape[1])
        used = counts > 0
        ends = np.append(0, np.cumsum(counts[used])).astype(index.dtype)
        matrix = sparse.csr_array((whole.data[is_open], index, ends), (used.sum(), len(columns)))
        rows = rows[used]
        is_bound = self.system.is_bound[rows] | self._hiding[rows]
        return Part(rows, columns, matrix, right[used], spreads[used], is_bound)

    def connected_parts(self, rows: np.ndarray) -> Iterator["Part"]:
        """The parts into which these rows fall, no two of which share an open unknown."""
        whole = self.part(rows)
        rows, matrix = whole.rows, whole.matrix
        if matrix.shape[0] * matrix.shape[1] <= 2_000:
            yield from [whole] if len(rows) else []
            return
        # Each row is joined to one row that holds the same unknown.
        one_row = np.zeros(matrix.shape[1], np.int32)
        one_row[matrix.indices] = entry_rows(matrix)
        links = np.ones(matrix.nnz, bool), one_row[matrix.indices], matrix.indptr
        labels = connected_components(sparse.csr_array(links, (len(rows),) * 2), directed=False)[1]
        del whole, matrix, links
        order = np.argsort(labels, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            yield self.part(rows[members])

    def _left_over(
        self, rows: np.ndarray, whole: sparse.csr_array
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' right sides less the closed unknowns, and their standard deviations."""
        passed = (whole.data * self._spreads[whole.indices]) ** 2
        passed = np.bincount(entry_rows(whole), passed, minlength=len(rows))
        right = self.system.right[rows] - whole @ self.values
        return right, np.sqrt(self.system.spreads[rows] ** 2 + passed)

    def _close(
        self, columns: np.ndarray, values: np.ndarray, errors: np.ndarray, spreads: np.ndarray
    ) -> None:
        self.open[columns] = False
        self.values[columns], self.errors[columns], self._spreads[columns] = values, errors, spreads

    def _sweep(self, visit: Callable[[int], np.ndarray], task: str) -> None:
        """Visit each user, and again whenever the other user of a pair has closed it."""
        system, self._work = self.system, 0.0
        has_rows = np.diff(self._starts) > 0
        stale = has_rows.copy()
        while len(users := np.flatnonzero(stale)):
            for done, user in enumerate(users.tolist(), 1):
                closed = visit(user) if self._work < _MAX_SWEEP_WORK else users[:0]
                closed = closed[closed < system.pairs]
                others = system.first[closed] + system.second[closed] - user
                stale[others] = has_rows[others]
                stale[user] = False
                self._progress(task, done, len(users))

    def _rows_that_hide(self) -> np.ndarray:
        """The rows that hold a withheld cell through a possible tie."""
        may_be_tie = self.open | (np.abs(self.values) > ZERO) | (self.errors > ACCURACY)
        may_be_tie |= self.system.values is None
        return np.asarray(self.system.is_hidden | (self.system.hidden @ may_be_tie))

    def _restore_rows(self) -> bool:
        """Take back the rows whose withheld terms have vanished, and say if there are any."""
        before, self._hiding = self._hiding, self._rows_that_hide()
        return bool((before != self._hiding).any())

    def _check_closed_rows(self, rows: np.ndarray) -> None:
        whole = self.system.matrix[rows]
        right, spreads = self._left_over(rows, whole)
        misfit = np.where(self.system.is_bound[rows] | self._hiding[rows], -right, np.abs(right))
        is_closed = abs(whole) @ self.open == 0
        allowed = self._slack * spreads + abs(whole) @ self.errors
        if (misfit > allowed)[is_closed].any():
            self.conflict = self.conflict or INCONSISTENT

    @property
    def _slack(self) -> float:
        """How many standard deviations a misfit may be. Those of an exact table are a guess."""
        return 1000.0 if self.system.is_exact else 6.0

    def _rank_alone(self, user: int) -> np.ndarray:
        rows = self.rows_of(user)
        part = self.part(rows[~self.system.is_bound[rows] & ~self._hiding[rows]])
        if not 0 < part.work <= 10 * _MAX_DENSE_WORK:
            return rows[:0]
        self._work += part.work
        self._rank(part, _solve_dense, _CLOSED_ALONE)
        return np.asarray(part.columns[~self.open[part.columns]])

    def _rank_part(self, part: "Part") -> bool:
        """Close what rank fixes in a connected part, and say whether it could be solved."""
        solve: _Solver = _solve_dense
        owner = self.system.owner[part.rows]
        if part.work > _MAX_DENSE_WORK:
            solve = partial(_solve_sparse, owner=owner)
        is_too_large = np.sum(np.bincount(owner) ** 3.0) > _MAX_SWEEP_WORK
        varies = None if is_too_large else self._rank(part, solve, np.inf)
        self.undecided[part.columns] = True if varies is None else ~varies
        return varies is not None

    def _rank(self, part: "Part", solve: _Solver, most: float) -> np.ndarray | None:
        """Close the part's determined unknowns whose standard deviation is at most `most`.

        Returns which of its unknowns are shown to vary, or None if the solver fell short.
        """
        matrix, right, spreads, lengths = part.equilibrated()
        known = self._random.standard_normal((len(lengths), _TRIALS))
        rights = matrix @ known
        needs_errors = self.system.values is not None or not self.system.is_exact
        if needs_errors:
            draws = spreads[:, None] * self._random.standard_normal((len(right), _PROBES))
            rights = np.column_stack([rights, right, draws])
        found = solve(matrix, rights)
        misfits = np.linalg.norm(matrix @ found - rights, axis=0)
        if not misfits[:_TRIALS].max() <= _SOLVED:
            return None
        gaps = np.abs(found[:, :_TRIALS] - known).max(axis=1)
        values = deviations = np.zeros(len(gaps))
        if needs_errors:
            expected = max(np.linalg.norm(spreads), misfits[_TRIALS + 1 :].max())
            if misfits[_TRIALS] > self._slack * expected:
                self.conflict = self.conflict or INCONSISTENT
            values = found[:, _TRIALS] / lengths
            deviations = np.abs(found[:, _TRIALS + 1 :]).max(axis=1)
            deviations *= np.clip(misfits[_TRIALS] / (expected or 1.0), 1, self._slack)
            deviations = (deviations + gaps * lengths.max() * self.unit) / lengths
        errors = self._reach * deviations
        is_drowned = errors >= self.system.weight_scale
        fixed = (gaps <= _AGREES) & (deviations <= most) & ~is_drowned
        self.errors[part.columns] = np.where(gaps <= _AGREES, errors, 0)
        self._close(part.columns[fixed], values[fixed], errors[fixed], deviations[fixed])
        return np.asarray((gaps >= _DIFFERS) | (is_drowned & (not self.system.is_exact)))

    def _close_zeros(self) -> None:
        """Positive terms that add up to nothing are all zero."""
        part = self.part(self.usable)
        matrix, rows = part.matrix, entry_rows(part.matrix)
        is_positive = np.bincount(rows, matrix.data < 0, minlength=len(part.rows)) == 0
        room = np.where(is_positive, np.abs(part.right) + self._reach * part.spreads, np.inf)
        errors = np.full(len(part.columns), np.inf)
        np.minimum.at(errors, matrix.indices, room[rows] / np.abs(matrix.data))
        zero = errors <= ZERO * self.unit
        self._close(part.columns[zero], np.zeros(zero.sum()), errors[zero], np.zeros(zero.sum()))

    def _sign_alone(self, user: int) -> np.ndarray:
        part = self.part(self.rows_of(user))
        if len(part.rows) and not self.conflict:
            self._sign_part(part)
        return np.asarray(part.columns[~self.open[part.columns]])

    def _sign_part(self, part: "Part") -> None:
        """Close what G ≥ 0 pins in this part."""
        self.undecided[part.columns] = True
        if (fit := self._pinning(part)) is None:
            return
        values, errors = fit.values * self.unit, fit.errors * self.unit
        fixed = fit.errors <= (ACCURACY if self.system.is_exact else 100 * ACCURACY)
        # Where the data are exact, a weight that is pinned at zero is zero.
        passed = np.where(self.system.is_exact & (values == 0), 0, errors / self._reach)
        self._close(part.columns[fixed], values[fixed], errors[fixed], passed[fixed])
        if self.system.is_exact:  # else a weight may seem to vary only by its noise
            self.undecided[part.columns] = np.isfinite(errors)

    def _pinning(self, part: "Part") -> Pinning | None:
        """How far each unknown can vary, in units. None if the part is too large, or unsolvable.

        A bound that is slack at one solution pins nothing, so bounds join only as they are met.
        """
        count, active = len(part.columns), ~part.is_bound
        if active.sum() * count > _MAX_CONE_CELLS:
            return None
        matrix, right, spreads = part.normalised(self.unit)
        if not active.any():
            active[np.argmin(right)] = True
        while True:
            height, bounds = active.sum(), np.flatnonzero(part.is_bound[active])
            if height * (count + len(bounds)) > _MAX_CONE_CELLS:
                return None
            self._work += 10.0 * height**2 * (count + len(bounds))
            self.sign_solves += 1
            slacks = np.arange(height)[:, None] == bounds
            noise = np.linalg.norm(spreads[active]) + 5 * spreads[active].max()
            fit = pin_entries(np.hstack([matrix[active].toarray(), slacks]), right[active], noise)
            if fit.residual > max(ACCURACY, noise):
                self.conflict = self.conflict or NEGATIVE
                return None
            met = ~active & (right - matrix @ fit.values[:count] <= ACCURACY + 5 * spreads)
            if not met.any():
                return Pinning(fit.values[:count], fit.errors[:count], fit.residual)
            active |= met

    def _show_private_pairs_vary(self) -> None:
        """Given the true graph: a pair varies if it can while those in two users' rows stay put."""
        system, values = self.system, self.system.values
        if values is None or values.influence is None or self._hiding.any():
            return
        truth, is_shared = np.zeros(len(self.open)), np.zeros(len(self.open), bool)
        truth[: system.pairs] = entries_at(values.weights, system.first, system.second)
        has_rows = np.diff(self._starts) > 0
        is_shared[: system.pairs] = has_rows[system.first] & has_rows[system.second]
        asked = system.matrix @ (self.undecided & self.open & ~is_shared) != 0
        self._work = 0.0
        for user in np.unique(system.owner[asked]).tolist():
            part = self.part(self.rows_of(user))
            held = is_shared[part.columns]
            part = part.holding(held, (values.beta or 1.0) * truth[part.columns[held]])
            if self._work < _MAX_SWEEP_WORK and (fit := self._pinning(part)) is not None:
                self.undecided[part.columns[np.isinf(fit.errors)]] = False


@dataclass(frozen=True, eq=False)
class Part:
    """Some of a system's rows, over the open unknowns that they hold."""

    rows: np.ndarray
    columns: np.ndarray
    matrix: sparse.csr_array
    right: np.ndarray
    spreads: np.ndarray
    is_bound: np.ndarray

    @property
    def work(self) -> float:
        """About how many operations a dense factorisation takes."""
        return float(max(self.matrix.shape)) * min(self.matrix.shape) ** 2

    def holding(self, held: np.ndarray, values: np.ndarray) -> "Part":
        """The part with some of its unknowns held at these values."""
        matrix, right = self.matrix[:, ~held], self.right - self.matrix[:, held] @ values
        used = np.diff(matrix.indptr) > 0
        rest = right[used], self.spreads[used], self.is_bound[used]
        return Part(self.rows[used], self.columns[~held], matrix[used], *rest)

    def normalised(self, unit: float) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """(matrix, right, spreads) with rows of length 1, for unknowns in multiples of `unit`."""
        rows = entry_rows(self.matrix)
        lengths = np.sqrt(np.bincount(rows, self.matrix.data**2))
        matrix = with_data(self.matrix, self.matrix.data / lengths[rows])
        return matrix, self.right / lengths / unit, self.spreads / lengths / unit

    def equilibrated(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray]:
        """(matrix, right, spreads) with rows and columns of like size, and the columns' divisors.

        Rows with much error are scaled to equal error instead.
        """
        rows, columns, data = entry_rows(self.matrix), self.matrix.indices, self.matrix.data
        largest = np.maximum.reduceat(np.abs(data), self.matrix.indptr[:-1])
        sizes = np.maximum(largest, 1e6 * self.spreads)
        data = data / sizes[rows]
        lengths = np.sqrt(np.bincount(columns, data**2))
        matrix = with_data(self.matrix, data / lengths[columns])
        return matrix, self.right / sizes, self.spreads / sizes, lengths


def _renumbered(columns: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(the distinct columns, each column's place among them)."""
    if len(columns) < count / 50:
        distinct, index = np.unique(columns, return_inverse=True)
        return distinct, index.astype(np.int32)
    is_used = np.zeros(count, bool)
    is_used[columns] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[columns]


def _solve_dense(matrix: sparse.csr_array, rights: np.ndarray) -> np.ndarray:
    """The shortest least-squares solutions."""
    return np.asarray(
        linalg.lstsq(
            matrix.toarray(), rights, _RANK_CUTOFF, check_finite=False, lapack_driver="gelsy"
        )[0]
    )


def _solve_sparse(matrix: sparse.csr_array, rights: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Least squares by conjugate gradients."""
    whiten, scales = _preconditioner(matrix, owner)
    matrix = with_data(matrix, matrix.data * scales[matrix.indices])
    cost = matrix.nnz + whiten.nnz + 2 * matrix.shape[1]
    left = whiten @ rights
    # The solution and the direction are kept as combinations of rows, which are far fewer.
    found, direction, image = np.zeros_like(left), np.zeros_like(left), np.zeros_like(left)
    before, start = np.full(left.shape[1], np.inf), None
    for _ in range(int(min(_MOST_ITERATIONS, _MAX_ITERATION_WORK / cost))):
        gradient = matrix.T @ (whiten.T @ left)
        size = np.einsum("ij,ij->j", gradient, gradient)
        start = size if start is None else start
        is_running = size > _CONVERGED**2 * start
        if not is_running.any():
            break
        share = np.divide(size, before, out=np.zeros_like(size), where=is_running)
        direction = left + share * direction
        image = whiten @ (matrix @ gradient) + share * image
        length = np.divide(size, (image**2).sum(axis=0), out=np.zeros_like(size), where=is_running)
        found += length * direction
        left, before = left - length * image, size
    return np.asarray(scales[:, None] * (matrix.T @ (whiten.T @ found)))


def _preconditioner(
    matrix: sparse.csr_array, owner: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """(W, s) such that each user's rows of W · matrix · diag(s) are orthonormal.

    Two users' rows that both rest on their shared pair are nearly parallel, which slows the
    iteration. So the scales s shrink each column by its leverage.
    """
    starts = np.flatnonzero(np.diff(owner, prepend=-1, append=-1))
    blocks = []
    for start, stop in pairwise(starts):
        own = matrix[start:stop]
        columns, index = _renumbered(own.indices, own.shape[1])
        blocks.append((columns, sparse.csr_array((own.data, index, own.indptr))))
    scales, leverages = np.ones(matrix.shape[1]), np.ones(matrix.shape[1])
    for is_last in [False] * _RESCALINGS + [True]:
        scales /= np.sqrt(np.maximum(leverages, 1e-6))
        leverages, factors = np.zeros(len(scales)), []
        for columns, own in blocks:
            if own.shape[0] <= _FEW_ROWS:
                scaled = own.toarray() * scales[columns]
                gram = scaled @ scaled.T
            else:
                scaled = with_data(own, own.data * scales[columns][own.indices])
                gram = (scaled @ scaled.T).toarray()
            values, vectors = np.linalg.eigh(gram)
            kept = values > 1e-13 * values[-1]
            factors.append(vectors[:, kept] / np.sqrt(values[kept]))
            if not is_last:
                whitened = scaled.T @ factors[-1]
                leverages[columns] += np.einsum("ij,ij->i", whitened, whitened)
    return sparse.block_diag([factor.T for factor in factors], format="csr"), scales
