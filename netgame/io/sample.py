"""A sample of the people in a table that is too large to audit whole.

Each person gets a lot from 0 to 1, and those with the lowest lots are kept with all their records.
Were the lots independent, a sample of 1% would keep 1% of its people's ties. So friends share a
lot, in clusters around randomly chosen users, while everyone's lot stays uniform.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from netgame.data.graph import Graph, GraphLike
from netgame.data.parts import part_bytes
from netgame.data.provenance import Sample
from netgame.data.records import Records
from netgame.errors import InputError, require_count
from netgame.feedback import Progress, log
from netgame.io.assemble import columns_in_use
from netgame.io.cells import Columns, Hints, Table, joined, told_hints
from netgame.io.columns import table_columns
from netgame.io.content import PathLike
from netgame.io.given import given_graph
from netgame.io.id_columns import normalised_ids
from netgame.io.load import open_table
from netgame.io.tables import load_records
from netgame.limits import memory_budget
from netgame.notebook import notebook_progress

_COPIES = 8  # twice the sample is held, joined and read
_FINER = 2.0**-20  # the weight of a person's own lot, by which a large cluster can be cut


def read_sample(
    path: PathLike,
    records: int,
    *,
    ties: "GraphLike | None" = None,
    seed: int = 0,
    reading: Mapping[str, object] | None = None,
    progress: Progress = notebook_progress,
) -> Records:
    """Read a random sample of the people in a file, which may be larger than memory.

    An audit or a trade-off of it says that it is a sample, and never passes a gate.

    Args:
        path: A file, a folder or a glob of parts, with a row for each record.
        records: The most records to keep. A person is kept with all of theirs, or not at all.
        ties: The true ties. Friends are then sampled together, so that more of their ties survive.
        seed: Seed of the random choice.
        reading: Keywords of `read_records`, such as `{"columns": "user,venue"}`.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        The records of the people in the sample, or all of them if they are few enough.

    Examples:
        >>> ng.write_frame(plays, "plays.csv")
        >>> len(ng.read_sample("plays.csv", 6)) <= 6
        True
    """
    require_count("records", records)
    hints = told_hints(reading or {}, wants_times=True, keeps_spare=True)
    graph = None if ties is None else given_graph(ties)
    return load_sample(path, hints, records, graph, seed, progress)


def load_sample(
    path: PathLike, hints: Hints, room: int, ties: Graph | None, seed: int, progress: Progress
) -> Records:
    """`read_sample`, in one pass and with about twice `room` records in memory."""
    require_count("seed", seed, least=0)
    hints = replace(hints, piece_bytes=part_bytes())
    table = open_table(path, hints)
    columns = table_columns(table, hints) if isinstance(table, Table) else None
    if not (isinstance(table, Table) and isinstance(columns, Columns)):
        raise InputError(
            f"{path} is too large to audit whole, and people are sampled only from a table with a "
            "row for each record. Save it so, as Parquet or CSV."
        )
    wanted = list(range(table.width)) if hints.keeps_spare else columns_in_use(table, columns)
    lots_of = _lottery(ties, seed)
    frames: list[pd.DataFrame] = []
    lots, limit, total = np.zeros(0), np.inf, 0
    for cells, done in table.in_pieces(wanted):
        if len(cells) and not frames:  # long texts leave room for fewer records
            each = cells.memory_usage(deep=True).sum() / len(cells)
            room = min(room, max(int(memory_budget() / (_COPIES * each)), 1))
        own = lots_of(normalised_ids(cells[columns.chosen[0]], table, hints))
        frames.append(cells[own < limit])
        lots, total = np.append(lots, own[own < limit]), total + int(np.sum(own < np.inf))
        if len(lots) > 2 * room:
            frames, lots, limit = _lowest(frames, lots, room)
        progress("Sampling people", min(round(1000 * done), 999), 1000)
    progress("Sampling people", 1000, 1000)
    if len(lots) > room:
        frames, lots, limit = _lowest(frames, lots, room)
    if total and not len(lots):
        raise InputError(f"One person alone has over {room:,} records. Try another seed.")
    found = load_records(path, hints, replace(table, load=joined(frames).__getitem__))
    if len(lots) == total:
        return found
    surviving = None if ties is None else _surviving(ties, found.users)
    sample = Sample(len(found.users), len(lots), total, surviving)
    log.warning(sample.in_words)
    return found.with_provenance(sample=sample)


def _lowest(
    frames: list[pd.DataFrame], lots: np.ndarray, room: int
) -> tuple[list[pd.DataFrame], np.ndarray, float]:
    """At most `room` records of whole people, their lots, and the least lot that is left out."""
    limit = float(np.partition(lots, room)[room])
    return [joined(frames)[lots < limit]], lots[lots < limit], limit


def _lottery(ties: Graph | None, seed: int) -> Callable[[pa.Array], np.ndarray]:
    """A function from normalised ids to their lots. A row without a person gets infinity."""
    key = f"{seed:016}"[-16:]
    of_tied = None if ties is None else _clustered_lots(ties, np.random.default_rng(seed))

    def lots_of(ids: pa.Array) -> np.ndarray:
        encoded = ids.dictionary_encode()
        names = encoded.dictionary.cast(pa.large_string()).to_numpy(zero_copy_only=False)
        places = np.full(len(names), -1) if ties is None else ties.users.get_indexer(names)
        lots = np.append(np.zeros(len(names)) if of_tied is None else of_tied[places], np.inf)
        others = np.flatnonzero(places < 0)
        lots[others] = pd.util.hash_array(names[others], hash_key=key, categorize=False) / 2.0**64
        return np.asarray(lots[encoded.indices.fill_null(-1).to_numpy()])

    return lots_of


def _clustered_lots(ties: Graph, random: np.random.Generator) -> np.ndarray:
    """Everyone draws a number, and joins whoever has the lowest among their friends and them.

    That favours users with many friends, so each cluster then draws its lot afresh.
    """
    weights, count = ties.weights, len(ties.users)
    has_ties, cluster = np.diff(weights.indptr) > 0, random.permutation(count)
    nearest = np.minimum.reduceat(cluster[weights.indices], weights.indptr[:-1][has_ties])
    cluster[has_ties] = np.minimum(cluster[has_ties], nearest)
    return np.asarray(random.random(count)[cluster] + _FINER * random.random(count))


def _surviving(ties: Graph, users: pd.Index) -> float:
    """Of these users' ties, the share that leads to another of them."""
    is_kept = ties.users.isin(users)
    ends = ties.weights[is_kept].indices
    return float(is_kept[ends].sum() / max(len(ends), 1))
