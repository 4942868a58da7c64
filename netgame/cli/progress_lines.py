"""Progress where no bar can be drawn, as in a pipe or a log: a plain line now and then."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

# Seconds. The pause between lines is a quarter of the time so far, within these limits.
_FIRST_AFTER, _SHORTEST_PAUSE, _LONGEST_PAUSE = 10.0, 20.0, 300.0


@dataclass
class _Task:
    since: float  # when it was first heard of
    done_then: int
    done: int
    total: int

    def in_words(self, now: float) -> str:
        share = f"{self.done / self.total:.0%}"
        if self.done == self.done_then:
            return share
        left = (now - self.since) * (self.total - self.done) / (self.done - self.done_then)
        return f"{share}, about {_duration(left)} left"


class ProgressLines:
    """The running tasks of a command, each inside the one before."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._start = clock, clock()
        self._tasks: dict[str, _Task] = {}

    def advance(self, name: str, done: int, total: int) -> None:
        """The progress callback. A step of one task ends those inside it."""
        task, names = self._tasks.get(name), list(self._tasks)
        tasks = {one: self._tasks[one] for one in names[: names.index(name) if task else None]}
        if task is None or done < task.done:
            task = _Task(self._clock(), done, done, total)
        if done < total:
            tasks[name] = _Task(task.since, task.done_then, done, total)
        self._tasks = tasks  # replaced whole, since another thread reads it

    def end_tasks(self) -> None:
        self._tasks = {}

    def line(self) -> str:
        now = self._clock()
        tasks = [f"{name}: {task.in_words(now)}." for name, task in self._tasks.items()]
        return f"[{_duration(now - self._start)}] {' '.join(tasks) or 'Still working.'}"

    @contextmanager
    def written_to(self, write: Callable[[str], None]) -> Iterator[None]:
        """Write lines from a thread, so that they also come during a step that reports nothing."""
        has_ended = threading.Event()

        def write_lines() -> None:
            pause = _FIRST_AFTER
            with suppress(OSError):  # a closed pipe ends only the lines
                while not has_ended.wait(pause):
                    write(self.line())
                    pause = (self._clock() - self._start) / 4
                    pause = min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)

        thread = threading.Thread(target=write_lines, daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
