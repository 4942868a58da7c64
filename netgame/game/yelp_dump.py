"""Made-up businesses, reviews and users in the file formats of Yelp's releases."""

import base64
import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from netgame.data.graph import Graph
from netgame.data.table import Actions
from netgame.errors import InputError, require_choice, require_count
from netgame.feedback import Progress
from netgame.game.platform import Platform, simulate_platform
from netgame.io.content import PathLike
from netgame.io.saving import atomic_file, atomic_folder, check_output
from netgame.io.stored import read_json, stamp, write_json
from netgame.io.write import write_graph, write_records
from netgame.notebook import notebook_progress

if TYPE_CHECKING:
    from netgame.io.yelp.reading import YelpData

MARKER = "simulated.json"

_FILE_NAMES = {
    "2014": "yelp_academic_dataset_{}.json",
    "2017": "{}.json",
    "2018": "yelp_{}.csv",
    "2022": "yelp_academic_dataset_{}.json",
}
_CITIES = {"PA": ("Philadelphia", "Media"), "LA": ("New Orleans", "Metairie"), "NJ": ("Camden",)}
_PLANTED, _ELSEWHERE = ("PA", "LA"), "NJ"
_YEARS, _OTHER_YEARS = (2016, 2017, 2018), (2015, 2019)
_EPOCH = datetime(1970, 1, 1)
_WORDS = ("the", "soup", "was", "made-up,", "café", "and", '"quite"', "good.", "slow", "again.\n")
_TEXT_POOL = 4000  # words; longer than any review
_ITEMS_PER_USER, _FEWEST_ITEMS = 5, 100
_EXTRA = 0.05  # each kind of extra user or review, as a share of the planted ones
_ONE_SIDED = 0.1

Row = dict[str, Any]


def simulate_yelp(
    folder: PathLike,
    *,
    users: int,
    seed: int,
    items: int | None = None,
    reviews: float = 40.0,
    release: str = "2022",
    progress: Progress = notebook_progress,
) -> dict[str, Platform]:
    """Write a made-up Yelp download, with simulated.json to label it.

    PA and LA each get a `simulate_platform`, among rows that the paper's selection drops.

    Args:
        folder: A new or empty folder, or an earlier simulation's.
        users: How many users each state has.
        seed: Seed of the random choices.
        items: How many businesses each has; by default five a user.
        reviews: The mean reviews a user.
        release: Whose file format to use: "2014", "2017", "2018" or "2022". The content is the
            same.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        For each state, what `read_yelp` finds there when it may keep `users` users.

    Examples:
        >>> sorted(ng.simulate_yelp("dump", users=20, reviews=5, seed=0))
        ['LA', 'PA']
    """
    require_count("users", users, 2)
    require_count("seed", seed, 0)
    require_choice("yelp_release", str(release), _FILE_NAMES)
    _earlier_files(Path(folder))  # to refuse the folder before any work
    items = max(_FEWEST_ITEMS, _ITEMS_PER_USER * users) if items is None else items
    rng, platforms = np.random.default_rng(seed), {}
    for state in _PLANTED:
        made = simulate_platform(users, items, reviews=reviews, seed=int(rng.integers(2**32)))
        platforms[state] = with_yelp_ids(made, rng)
    settings = {"users": users, "items": items, "reviews": reviews, "seed": seed}
    write_download(Path(folder), platforms, settings, rng, str(release), progress)
    return {state: _largest_component(platform) for state, platform in platforms.items()}


def with_yelp_ids(platform: Platform, rng: np.random.Generator) -> Platform:
    """The same platform, with ids that look like Yelp's."""
    users, items = (pd.Index(_ids(count, rng), dtype=object) for count in platform.actions.shape)
    return Platform(
        Actions(platform.actions.values, users, items),
        Graph(platform.graph.weights, users),
        platform.records and replace(platform.records, users=users, items=items),
    )


def write_download(
    folder: Path,
    platforms: Mapping[str, Platform],
    settings: Mapping[str, Any],
    rng: np.random.Generator,
    release: str,
    progress: Progress,
) -> None:
    """Write a platform for PA, and perhaps one for LA, as Yelp's files. Any times are kept."""
    earlier, world = _earlier_files(folder), _World(platforms, _ids(10, rng), rng)
    with atomic_folder(folder, outdates=[path.name for path in earlier]) as scratch:
        for kind, rows in world.tables(progress).items():
            _write(scratch / _FILE_NAMES[release].format(kind), kind, rows, release)
        sizes = {path.name: path.stat().st_size for path in sorted(scratch.iterdir())}
        fields = {"origin": "simulated", **settings, "release": release, "files": sizes}
        write_json(scratch / MARKER, stamp("yelp-simulation", 1, fields))


def is_simulated(source: Path) -> bool:
    """Whether a download's folder holds reviews with the marker of `simulate_yelp` beside them."""
    return any(any(marker.parent.glob("*review.*")) for marker in source.rglob(MARKER))


def write_converted(data: "YelpData", folder: Path, *, simulated: bool) -> None:
    """Write actions.csv and friends.csv, with a marker if they derive from a simulation."""
    # A folder that is itself a simulated download keeps the marker that it has.
    is_download = is_simulated(folder) and any(folder.glob("*review.*"))
    with atomic_folder(folder, outdates=[] if is_download else [MARKER]) as scratch:
        write_records(data.records or data.actions.as_records(), scratch / "actions.csv")
        write_graph(data.graph, scratch / "friends.csv")
        if simulated and not is_download:
            write_json(scratch / MARKER, stamp("yelp-simulation", 1, {"origin": "simulated"}))


def _earlier_files(folder: Path) -> list[Path]:
    """The data files of an earlier simulation. A real download must never be lost or labelled."""
    check_output(folder, folder=True)
    sizes = read_json(folder / MARKER).get("files") if (folder / MARKER).is_file() else None
    found = [path for path in sorted(folder.glob("[!.]*")) if path.name != MARKER and path.exists()]
    for path in found:
        if not isinstance(sizes, dict) or sizes.get(path.name) != path.stat().st_size:
            raise InputError(
                f"{folder} holds {path.name}, which no simulation wrote. It could be lost, or "
                "taken for simulated. Name a new or empty folder."
            )
    return found


def _ids(count: int, rng: np.random.Generator) -> list[str]:
    return [base64.urlsafe_b64encode(rng.bytes(16))[:22].decode() for _ in range(count)]


def _largest_component(platform: Platform) -> Platform:
    labels = connected_components(platform.graph.weights, directed=False)[1]
    kept = np.flatnonzero(labels == np.bincount(labels).argmax())
    graph = Graph(platform.graph.weights[kept][:, kept], platform.graph.users[kept])
    table = platform.actions.select(users=graph.users)
    return Platform(table.select(items=table.items[np.unique(table.values.indices)]), graph)


@dataclass(frozen=True)
class _World:
    """The planted platforms, and the rows around them."""

    platforms: Mapping[str, Platform]
    elsewhere: list[str]  # businesses in a third state
    rng: np.random.Generator

    def tables(self, progress: Progress) -> dict[str, Iterable[Row]]:
        count = max(2, round(_EXTRA * len(self.platforms["PA"].graph.users)))
        friendless, untimely = _ids(count, self.rng), _ids(count, self.rng)
        return {
            "business": self._businesses(),
            "review": self._reviews(friendless, untimely, progress),
            "user": self._users(friendless, untimely),
        }

    def _businesses(self) -> Iterator[Row]:
        by_state = {state: platform.actions.items for state, platform in self.platforms.items()}
        for state, businesses in (by_state | {_ELSEWHERE: self.elsewhere}).items():
            for number, business in enumerate(businesses, 1):
                yield {
                    "business_id": business,
                    "name": f"Made-up Place {number}",
                    "city": self._pick(_CITIES[state]),
                    "state": state,
                    "stars": int(self.rng.integers(2, 11)) / 2,
                    "categories": "Restaurants, Simulated",
                }

    def _reviews(
        self, friendless: list[str], untimely: list[str], progress: Progress
    ) -> Iterator[Row]:
        pool = self.rng.choice(_WORDS, _TEXT_POOL).tolist()
        for state, platform in self.platforms.items():
            records = platform.actions.to_records()
            times = platform.records.times if platform.records else None
            for done, (user, business, length) in enumerate(records.to_numpy(), 1):
                start = self.rng.integers(_TEXT_POOL - int(length))
                text = " ".join(pool[start : start + int(length)])
                review = self._review(user, business, text, _YEARS)
                if times is not None:
                    review["date"] = str(_EPOCH + timedelta(seconds=times[done - 1]))
                yield review
                if self.rng.random() < _EXTRA:
                    other = self._pick(platform.actions.items)
                    yield self._review(user, business, text, _YEARS)
                    yield self._review(user, other, "", _YEARS)
                    yield self._review(user, other, text, _OTHER_YEARS)
                    yield self._review(user, self._pick(self.elsewhere), text, _YEARS)
                    yield self._review(self._pick(friendless), other, text, _YEARS)
                    yield self._review(self._pick(untimely), other, text, _OTHER_YEARS)
                if done % 1000 == 0 or done == len(records):
                    progress(f"Writing reviews for {state}", done, len(records))

    def _review(self, user: str, business: str, text: str, years: tuple[int, ...]) -> Row:
        into_year = timedelta(seconds=int(self.rng.integers(365 * 24 * 3600)))
        return {
            "review_id": _ids(1, self.rng)[0],
            "user_id": user,
            "business_id": business,
            "stars": float(self.rng.integers(1, 6)),
            "useful": 0,
            "funny": 0,
            "cool": 0,
            "text": text,
            "date": str(datetime(self._pick(years), 1, 1) + into_year),
        }

    def _users(self, friendless: list[str], untimely: list[str]) -> Iterator[Row]:
        graphs = [platform.graph for platform in self.platforms.values()]
        friends = {user: _ids(3, self.rng) for graph in graphs for user in graph.users}  # no rows
        pairs = [pair for graph in graphs for pair in graph.to_frame().to_numpy()[:, :2]]
        for user in untimely:
            friends[user] = []
            pairs += [(user, self._pick(graph.users)) for graph in graphs]
            if len(graphs) > 1:  # a friendship across states
                pairs.append([self._pick(graph.users) for graph in graphs])
        for first, second in pairs:
            friends[first].append(second)
            if self.rng.random() >= _ONE_SIDED:
                friends[second].append(first)
        friends |= {user: [] for user in friendless}
        for number, user in enumerate(sorted(friends), 1):
            yield {"user_id": user, "name": f"Made-up User {number}", "friends": friends[user]}

    def _pick(self, options: Any) -> Any:
        return options[self.rng.integers(len(options))]


def _as_released(row: Row, kind: str, release: str) -> Row:
    if kind == "user" and release in ("2018", "2022"):
        row["friends"] = ", ".join(row["friends"]) or "None"
    if kind == "review" and release != "2022":
        row["date"], row["stars"] = row["date"][:10], int(row["stars"])
    if release == "2014":
        row["type"] = kind
        if kind == "review":
            row["votes"] = {name: row.pop(name) for name in ("funny", "useful", "cool")}
    return row


def _write(path: Path, kind: str, rows: Iterable[Row], release: str) -> None:
    released = (_as_released(row, kind, release) for row in rows)
    lines = map(json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode, released)
    with atomic_file(path) as stream:
        if release == "2018":
            first = next(released)
            writer = csv.DictWriter(stream, list(first), lineterminator="\n")
            writer.writeheader()
            writer.writerows(chain([first], released))
        elif release == "2017":
            stream.writelines(chain(["[", next(lines)], (f",\n{line}" for line in lines), ["]\n"]))
        else:
            stream.writelines(f"{line}\n" for line in lines)
