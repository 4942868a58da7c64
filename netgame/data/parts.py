"""A table in parts that share no person, and the workers that compute on one part at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from netgame.data.provenance import Provenance, Traced
from netgame.data.records import Records
from netgame.data.spill import Spill
from netgame.device.workers import awaited, failures_explained
from netgame.errors import InputError
from netgame.feedback import ProgressShown, no_progress
from netgame.limits import memory_budget
from netgame.version import VERSION

Held = TypeVar("Held")
Made = TypeVar("Made")
Sum = TypeVar("Sum", np.ndarray, pd.Series)

_LARGEST_PART = 64_000_000  # bytes of cells; larger parts are slower, as they miss the CPU's cache
_PARTS_IN_BUDGET = 32  # the work on a part takes several times its size
_BUDGET_PER_THREAD = 1e9
_PASS = "A pass over the people"


def part_bytes() -> int:
    """How many bytes of cells one part should hold, under the memory budget."""
    return int(min(_LARGEST_PART, memory_budget() / _PARTS_IN_BUDGET))


@dataclass(frozen=True)
class Workers:
    """Who computes on the parts: an executor, such as a cluster's, or else threads here."""

    executor: Executor | None = None
    progress: ProgressShown = lambda: nullcontext(no_progress)

    def results(
        self,
        function: Callable[..., Made],
        parts: "list[Any] | Spill[Any]",
        arguments: Sequence[Any],
    ) -> Iterator[Made]:
        """`function(part, *arguments)` for each part, in order, with only a few under way at once.

        A result is taken from its future once. So a part counts once, however often a cluster had
        to compute it.
        """
        if self.executor is None and len(parts) == 1:
            yield function(parts[0], *arguments)
            return
        at_once = max(1, int(memory_budget() // _BUDGET_PER_THREAD))
        waiting: deque[Future[Made]] = deque()
        with ExitStack() as stack:
            executor, progress = self.executor, stack.enter_context(self.progress())
            if executor is not None:
                stack.enter_context(failures_explained())
            else:
                at_once = min(at_once, os.cpu_count() or 1)
                executor = stack.enter_context(ThreadPoolExecutor(at_once))
            stack.callback(lambda: [future.cancel() for future in waiting])
            progress(_PASS, 0, len(parts))
            for done in range(len(parts)):
                for number in range(done + len(waiting), min(done + at_once, len(parts))):
                    task = partial(_on_same_version, VERSION, function, parts[number], *arguments)
                    waiting.append(executor.submit(task))
                yield awaited(waiting[0], executor)
                waiting.popleft()  # only now, so that Ctrl-C cancels this one too
                progress(_PASS, done + 1, len(parts))


@dataclass(frozen=True, eq=False)
class Parts(Generic[Held]):
    """Something for each part of the people, in memory or on disk.

    A function that is given here may run in another process. So it is defined at the top of a
    module, logs nothing, draws nothing at random, and treats each person without regard to others.
    """

    held: list[Held] | Spill[Held]
    workers: Workers = Workers()

    def mapped(self, function: Callable[..., Made], *arguments: Any) -> "Parts[Made]":
        """`function(part, *arguments)` for each part."""
        made = self.workers.results(function, self.held, arguments)
        return Parts(Spill(made) if isinstance(self.held, Spill) else list(made), self.workers)

    def summed(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        """The sum of `function(part, *arguments)`: arrays by position, or series by their keys."""
        return reduce(_added, self.workers.results(function, self.held, arguments))


@dataclass(frozen=True, eq=False)
class SplitRecords(Traced):
    """Records that are too many for memory, on disk, with all of one person's in one part."""

    parts: Spill[Records]  # each has its own `users`; its `columns` point to the `items` here
    items: pd.Index  # in no order
    item_counts: np.ndarray  # of records
    user_count: int
    provenance: Provenance = field(default=Provenance(), kw_only=True)

    positional = False  # as `Records` has it

    def __len__(self) -> int:
        return int(self.item_counts.sum())

    @property
    def extra(self) -> tuple[str, ...]:
        """The names of the further columns."""
        return tuple(self.parts[0].extra)

    def user_counts(self) -> pd.Series:
        """Each user's number of records. Unlike all else here, it holds every user's id at once."""
        return pd.concat(
            pd.Series(np.bincount(part.rows, minlength=len(part.users)), part.users)
            for part in self.parts
        )


def _on_same_version(version: str, function: Callable[..., Made], *arguments: Any) -> Made:
    """Functions travel by name. Another version's could bound a person by another rule."""
    if version != VERSION:
        raise InputError(
            f"A worker has netgame {VERSION}, and the caller has {version}. Nothing was charged. "
            "Install the same version on both."
        )
    return function(*arguments)


def _added(total: Sum, more: Sum) -> Sum:
    if isinstance(total, pd.Series):
        return total.add(more, fill_value=0)
    return total + more
