"""Reading a generated Yelp dump of the real one's size, against chunked pandas.read_json."""

import base64
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import netgame as ng
from benchmarks.measure import Figure, in_own_process

GIGABYTES = 5.0
# For each gigabyte, about as in the 2022 release, whose three files hold 8.8 GB.
_BUSINESSES, _USERS = 17_000, 226_000
_REVIEW_SHARE = 0.61  # of the bytes
_STATES = ("PA", "FL", "TN", "LA")
_BATCH = 20_000

Result = tuple[dict[tuple[str, str], float], set[frozenset[str]]]


def run(data: Path | None) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="netgame-benchmark-") as name:
        folder = Path(name)
        if shutil.disk_usage(folder).free < 1.5e9 * GIGABYTES:
            raise SystemExit(f"The dump needs {1.5 * GIGABYTES:g} GB free in {folder.parent}.")
        _write_dump(folder, GIGABYTES)
        size = sum(path.stat().st_size for path in folder.iterdir()) / 1e9
        (ours, taken), peak = in_own_process(_timed, _with_netgame, folder)
        (theirs, baseline), _ = in_own_process(_timed, _with_pandas, folder)
    if ours != theirs:
        raise AssertionError("read_yelp and pandas selected different entries or ties")
    yield Figure(f"read_yelp on {size:.1f} GB: {len(ours[0]):,} entries (s)", taken)
    yield Figure("  peak memory (GB)", peak, at_most=2)
    yield Figure("  times faster than chunked pandas.read_json", baseline / taken, at_least=3)


def _timed(read: Callable[[Path], Result], folder: Path) -> tuple[Result, float]:
    start = time.perf_counter()
    return read(folder), time.perf_counter() - start


def _with_netgame(folder: Path) -> Result:
    data = ng.read_yelp(folder, state="PA")
    cells = data.actions.to_records().set_index(["user", "item"])["value"]
    return cells.to_dict(), set(map(frozenset, data.graph.to_frame().to_numpy()[:, :2]))


def _with_pandas(folder: Path) -> Result:
    def chunks(kind: str) -> Iterator[pd.DataFrame]:
        path = folder / f"{kind}.json"
        return pd.read_json(path, lines=True, chunksize=_BATCH, dtype=False, convert_dates=False)

    places = pd.concat(chunk.business_id[chunk.state == "PA"] for chunk in chunks("business"))
    parts = []
    for chunk in chunks("review"):
        dated = chunk[(chunk.date >= "2016") & (chunk.date < "2019")]
        kept = dated[dated.business_id.isin(places)]
        words = [len(text.split()) for text in kept.text]
        parts.append(kept[["user_id", "business_id"]].assign(words=words))
    reviews = pd.concat(parts).query("words > 0")
    counts = reviews.user_id.value_counts().to_dict()
    graph = nx.Graph()
    for chunk in chunks("user"):
        for user, friends in zip(chunk.user_id, chunk.friends, strict=True):
            if user in counts:
                others = counts.keys() & friends.split(", ")
                graph.add_edges_from((user, other) for other in others - {user})
    connected = max(nx.connected_components(graph), key=len)
    graph = graph.subgraph(sorted(connected, key=lambda user: (-counts[user], user))[:2600])
    graph = graph.subgraph(max(nx.connected_components(graph), key=len))
    reviews = reviews[reviews.user_id.isin(list(graph))]
    cells = reviews.groupby(["user_id", "business_id"]).words.mean()
    return cells.to_dict(), set(map(frozenset, graph.edges))


def _write_dump(folder: Path, gigabytes: float) -> None:
    rng = np.random.default_rng(0)
    businesses, users = (_ids(rng, int(each * gigabytes)) for each in (_BUSINESSES, _USERS))
    with (folder / "business.json").open("w") as file:
        for number, business in enumerate(businesses):
            record = {"business_id": business, "city": "Town", "state": _STATES[number % 4]}
            file.write(json.dumps(record) + "\n")
    with (folder / "review.json").open("w", encoding="utf-8") as file:
        words = ["the", "food", "was", "really", "good", "and", "service", "slow", "I", "a"] * 20
        words += ["café", r"again.\n\n", r"\"best\""]
        texts = [" ".join(rng.choice(words, size)) for size in 1 + rng.geometric(1 / 120, 2000)]
        while file.tell() < _REVIEW_SHARE * gigabytes * 1e9:
            file.writelines(_review_lines(rng, users, businesses, np.array(texts, dtype=object)))
    with (folder / "user.json").open("w") as file:
        strangers = _ids(rng, 2 * len(users))
        for start in range(0, len(users), _BATCH):
            file.writelines(_user_lines(rng, users[start : start + _BATCH], users, strangers))


def _review_lines(
    rng: np.random.Generator, users: np.ndarray, businesses: np.ndarray, texts: np.ndarray
) -> Iterator[str]:
    columns = (_skewed(rng, users, _BATCH), *(rng.choice(c, _BATCH) for c in (businesses, texts)))
    years = rng.integers(2013, 2022, _BATCH).tolist()
    for user, business, text, year in zip(*columns, years, strict=True):
        yield (
            f'{{"review_id":"{user[:11]}{business[:11]}","user_id":"{user}",'
            f'"business_id":"{business}","stars":4.0,"useful":1,"funny":0,"cool":0,'
            f'"text":"{text}","date":"{year}-06-30 18:02:11"}}\n'
        )


def _user_lines(
    rng: np.random.Generator, batch: np.ndarray, users: np.ndarray, strangers: np.ndarray
) -> Iterator[str]:
    """Half have no friends, and one listed friend in seven has a row."""
    praise = ("hot", "more", "profile", "cute", "list", "note", "plain", "cool", "funny", "writer")
    counters = ",".join(f'"compliment_{kind}":0' for kind in praise)
    sizes = rng.geometric(1 / 112, len(batch)) * rng.integers(2, size=len(batch))
    listed = rng.choice(strangers, sizes.sum())
    listed[::7] = _skewed(rng, users, len(listed[::7]))
    for user, friends in zip(batch, np.split(listed, sizes.cumsum()[:-1]), strict=True):
        yield (
            f'{{"user_id":"{user}","name":"Sam","review_count":9,'
            '"yelping_since":"2012-01-25 16:47:26","useful":7,"funny":1,"cool":5,"elite":"",'
            f'"friends":"{", ".join(friends) or "None"}","fans":2,"average_stars":3.9,'
            f"{counters}}}\n"
        )


def _ids(rng: np.random.Generator, count: int) -> np.ndarray:
    letters = base64.urlsafe_b64encode(rng.bytes(18 * count)).decode()
    return np.array([letters[at : at + 22] for at in range(0, 24 * count, 24)], dtype=object)


def _skewed(rng: np.random.Generator, ids: np.ndarray, count: int) -> np.ndarray:
    """A draw in which the first ids are much the busiest."""
    return ids[(len(ids) * rng.random(count) ** 2.5).astype(int)]
