"""Releases from tables that are larger than the memory limit, beside a count by DuckDB.

Each runs from the command line in a new process, under NETGAME_MEMORY_GB. It needs about 12 GB
of disk. `python -m benchmarks.large_release ROWS` takes another size than 100 million.
"""

import contextlib
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measure import Figure, in_own_process

_ROWS, _ROWS_PER_PERSON, _ITEMS, _TASTES = 100_000_000, 20, 200_000, 50
_LIMITS = {"totals": 2, "synthetic": 4}  # gigabytes


def run(data: Path | None, rows: int = _ROWS) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.parquet"), Path(folder, "large.parquet")
        in_own_process(write_table, small, rows // 10)
        in_own_process(write_table, large, rows)
        (wall, cpu), _ = in_own_process(timed, count_people, large)
        yield Figure(f"DuckDB counts people by item in {rows:,} rows: seconds", wall)
        yield Figure("  CPU seconds", cpu)
        for name, limit in _LIMITS.items():
            (_, tenth), _ = in_own_process(timed, release, small, name)
            (own_wall, own_cpu), peak = in_own_process(timed, release, large, name)
            most = 5 if name == "totals" else None
            yield Figure(f"{name} of {rows:,} rows: seconds", own_wall)
            yield Figure("  CPU seconds", own_cpu)
            yield Figure("  peak GB", peak, at_most=limit)
            yield Figure("  seconds over DuckDB's", own_wall / wall, at_most=most)
            yield Figure("  CPU seconds over DuckDB's", own_cpu / cpu, at_most=most)
            yield Figure("  CPU seconds over those for a tenth", own_cpu / tenth, at_most=12)


def write_table(path: Path, rows: int) -> None:
    """Rows in no order. Items are as popular as by Zipf's law, and each person has one taste."""
    import duckdb

    person = f"(hash(i) % {rows // _ROWS_PER_PERSON})::BIGINT"
    rank = f"floor(pow({_ITEMS // _TASTES}, hash(i + {rows}) % 1000000 / 1e6))::BIGINT"
    item = f"{rank} * {_TASTES} + person % {_TASTES}"
    query = f"SELECT {person} AS person, {item} AS item FROM range({rows}) rows(i)"
    duckdb.execute(f"COPY ({query}) TO ?", [str(path)])


def count_people(path: Path) -> None:
    """With DuckDB's own default for memory, which is most of the machine's."""
    import duckdb

    duckdb.read_parquet(str(path)).aggregate("item, count(DISTINCT person)").fetchnumpy()


def release(path: Path, mechanism: str) -> None:
    from netgame.cli.main import run as command

    os.environ["NETGAME_MEMORY_GB"] = str(_LIMITS[mechanism])
    words = f"--mechanism {mechanism} --epsilon 1 --delta 1e-9 --columns person,item".split()
    out = ["--format", "parquet", "--out", str(path.with_name(f"{path.stem}-{mechanism}"))]
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        code = command(["release", "actions", str(path), *words, *out])
    if code:
        raise RuntimeError(err.getvalue())


def timed(work: Callable[..., None], *arguments: object) -> tuple[float, float]:
    """(seconds, CPU seconds), imports included."""
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    return time.perf_counter() - wall, time.process_time() - cpu


if __name__ == "__main__":
    for figure in run(None, int(float(sys.argv[1])) if sys.argv[1:] else _ROWS):
        print(figure, flush=True)
