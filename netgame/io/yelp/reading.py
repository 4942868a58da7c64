"""`read_yelp`: from Yelp's download to the paper's table and friendship graph."""

import re
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from netgame.data.graph import Graph
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.feedback import Progress, log
from netgame.io.content import PathLike
from netgame.io.stopping import clean_stop
from netgame.io.yelp import loading
from netgame.io.yelp.download import YelpFile, find_files
from netgame.io.yelp.loading import Loader
from netgame.limits import row_blocks
from netgame.notebook import notebook_progress
from netgame.options import option_name

_MOST_PLACES = 60  # named in a message; every release has fewer states, bar a few strays


@dataclass(frozen=True)
class YelpData:
    """What `read_yelp` selects: the reviews and friendships of the same users, in one order.

    Attributes:
        actions: Users × businesses.
        graph: The friendships.
        skipped: How many bad lines were left out.
        records: Each review with its date. Repeats stay apart.

    Examples:
        >>> planted = ng.simulate_yelp("dump", users=20, reviews=5, seed=0)
        >>> list(ng.read_yelp("dump", state="PA").statistics())
        ['values', 'network']
    """

    actions: Actions
    graph: Graph
    skipped: int
    records: Records | None = None

    def statistics(self) -> dict[str, dict[str, float]]:
        """The rows of the paper's Table E.1 under "values", and of Table E.2 under "network"."""
        values, network = _value_statistics(self.actions), _network_statistics(self.graph)
        return {"values": values, "network": network}


def read_yelp(
    source: PathLike,
    *,
    state: str | None = None,
    city: str | None = None,
    years: tuple[int, int] = (2016, 2018),
    users: int = 2600,
    value: str = "length",
    skip_bad_lines: bool = False,
    memory_gb: float = 2.0,
    progress: Progress = notebook_progress,
) -> YelpData:
    """Read Yelp's open data set, and select users as the paper does.

    It keeps the reviews with text. Of the largest friendship component among their authors it takes
    the users with most reviews, then the largest component among those. Draws go to the first id.

    Args:
        source: Your download: its folder, tar archive or zip.
        state: Keep the businesses in this state, such as "PA".
        city: Keep those in this city. Without either, all are kept.
        years: The first and the last year of the reviews.
        users: The most users to keep.
        value: A cell holds a review's words ("length") or its "stars", averaged over repeats.
        skip_bad_lines: Leave out damaged lines, which are otherwise an error.
        memory_gb: The memory for reading, in gigabytes.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        The table, the friendships, and each review with its date.

    Examples:
        >>> planted = ng.simulate_yelp("dump", users=20, reviews=5, seed=0)
        >>> ng.read_yelp("dump", state="PA").graph.tie_count == planted["PA"].graph.tie_count
        True
    """
    _require_years(years)
    require_count("users", users, least=2)
    require_choice("value", value, ("length", "stars"))
    require_number("memory_gb", memory_gb, least=0.5, most=1e6)
    with clean_stop(), tempfile.TemporaryDirectory(prefix="netgame-yelp-") as folder:
        scratch = Path(folder)
        files = find_files(Path(source), scratch, progress)
        with loading.open_database(scratch, memory_gb) as database:
            piece_bytes = int(loading.PIECE_BYTES * min(1, memory_gb / 2))
            loader = loading.Loader(database, scratch, piece_bytes, skip_bad_lines, progress)
            _load_businesses(loader, files["business"], state, city)
            _load_reviews(loader, files["review"], years)
            _load_friends(loader, files["user"])
            graph = _choose_users(database, users)
            records = _review_records(database, graph.users, value)
    actions = Actions.merged(records)
    return YelpData(actions, graph.aligned(actions.users), loader.skipped.total(), records)


def _require_years(years: tuple[int, int]) -> None:
    if not isinstance(years, tuple | list) or len(years) != 2:
        raise InputError(f"years is {years!r}. Give the first and the last, such as (2016, 2018).")
    require_count("The first year", years[0])
    require_count("The last year", years[1], least=years[0])
    require_number("The last year", years[1], most=9999)


# The paper's choice of businesses, reviews and users.


def _load_businesses(loader: Loader, file: YelpFile, state: str | None, city: str | None) -> None:
    """Fill the table `businesses` with those of the state and city."""
    database = loader.database
    database.execute("CREATE TABLE businesses (business_id TEXT, state TEXT, city TEXT)")
    loader.load(file, "INSERT INTO businesses SELECT business_id, state, city FROM records")
    for column, wanted in (("state", state), ("city", city)):
        if wanted is None:
            continue
        query = f"SELECT trim({column}), count(*) FROM businesses GROUP BY 1 ORDER BY 2 DESC, 1"
        present = [name for name, _ in database.execute(query).fetchall() if name]
        spellings = [name for name in present if _plain(name) == _plain(wanted)]
        if not spellings:
            within = f" of {state}" if state and column == "city" else ""
            raise InputError(
                f"{file.name} has no business in the {column} {wanted!r}{within}. "
                f"Choose one of those present: {_listed(present)}."
            )
        database.execute(
            f"DELETE FROM businesses WHERE NOT list_contains(?, coalesce(trim({column}), ''))",
            [spellings],
        )


def _load_reviews(loader: Loader, file: YelpFile, years: tuple[int, int]) -> None:
    """Fill `reviews` with the businesses' reviews that have text, and number the `reviewers`."""
    database = loader.database
    database.execute(
        """CREATE TABLE reviews
        (user_id TEXT, business_id TEXT, text TEXT, stars DOUBLE, time DOUBLE)"""
    )
    # One condition, so that the planner cannot drop a bad record before the loader's check sees it.
    loader.load(
        file,
        """INSERT INTO reviews SELECT user_id, business_id, text, try_cast(stars AS DOUBLE),
        epoch(coalesce(try_cast(date AS TIMESTAMP), try_cast(date[:10] AS TIMESTAMP)))
        FROM records WHERE CASE WHEN business_id IN (SELECT business_id FROM businesses)
        THEN try_cast(date[:4] AS INT) BETWEEN $first AND $last AND regexp_matches(text, $word) END
        """,
        first=int(years[0]),
        last=int(years[1]),
        word=_word_character(),
    )
    database.execute(
        """CREATE TABLE reviewers AS SELECT user_id, count(*) AS reviews,
        (row_number() OVER (ORDER BY user_id) - 1)::INT AS number FROM reviews GROUP BY user_id"""
    )
    if not database.execute("FROM reviewers LIMIT 1").fetchall():
        raise InputError(
            f"{file.name} has no review with text of these businesses from {years[0]} to "
            f"{years[1]}. Choose another place, or change {option_name('years')}."
        )


def _load_friends(loader: Loader, file: YelpFile) -> None:
    """Fill `friendships` with the pairs of reviewers in which either lists the other."""
    loader.database.execute("CREATE TABLE friendships (a INT, b INT)")
    # A JSON list and "id, id" are alike once brackets, quotes and spaces are gone.
    loader.load(
        file,
        """INSERT INTO friendships SELECT listed.number, reviewers.number FROM (
            SELECT number, unnest(string_split(replace(
                CASE WHEN starts_with(friends, '[') THEN translate(friends, '[]"''', '')
                ELSE friends END, ' ', ''), ',')) AS friend
            FROM records LEFT JOIN reviewers USING (user_id) WHERE coalesce(number, -1) >= 0
        ) AS listed JOIN reviewers ON friend = user_id WHERE listed.number != reviewers.number""",
    )


def _choose_users(database: DuckDBPyConnection, users: int) -> Graph:
    """The largest component among the `users` busiest reviewers of the largest component."""
    reviewers = database.execute("SELECT user_id, reviews FROM reviewers ORDER BY number")
    ids, counts = reviewers.fetchnumpy().values()
    a, b = database.execute("FROM friendships").fetchnumpy().values()
    ties = sparse.csr_array((np.ones(len(a), dtype=bool), (a, b)), shape=(len(ids),) * 2)
    connected = _largest_component(ties)
    busiest = np.sort(connected[np.argsort(-counts[connected], kind="stable")[:users]])
    kept = busiest[_largest_component(ties[busiest][:, busiest])]
    if len(kept) < 2:
        raise InputError(
            f"No two of the {len(busiest) if len(a) else len(ids):,} reviewers chosen are "
            f"friends. Raise {option_name('users')}, widen {option_name('years')} or choose a "
            "larger place."
        )
    log.info(
        f"{counts.sum():,} reviews by {len(ids):,} users, of whom {len(connected):,} form the "
        f"largest component. Of its {len(busiest):,} busiest, {len(kept):,} are connected."
    )
    among = ties[kept][:, kept]
    return Graph((among + among.T).astype(np.float64), ids[kept])


def _review_records(database: DuckDBPyConnection, users: pd.Index, value: str) -> Records:
    """The users' reviews as words or stars, each with its date, sorted on every column."""
    database.register("chosen", pd.DataFrame({"user_id": users}, dtype=object))
    found = database.execute("FROM reviews SEMI JOIN chosen USING (user_id)")
    reviews = []
    while rows := found.fetchmany(10_000):
        for author, business, text, stars, time in rows:
            worth = stars if value == "stars" else len(text.split())
            reviews.append((sys.intern(author), sys.intern(business), worth, time))
    authors, businesses, values, times = zip(*reviews, strict=True)
    records = Records.from_columns(authors, businesses, values)
    return replace(records, times=np.array(times)).canonical()


def _largest_component(ties: sparse.csr_array) -> np.ndarray:
    """Its positions. Of equally large components, the one that holds the first id."""
    _, labels = connected_components(ties, directed=False)
    return np.flatnonzero(labels == labels[np.argmax(np.bincount(labels)[labels])])


@cache
def _word_character() -> str:
    """A pattern for any character at which str.split() does not split."""
    spaces = re.findall(r"\s", "".join(map(chr, range(0x10000))))
    return "[^" + "".join(rf"\x{{{ord(space):x}}}" for space in spaces) + "]"


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def _listed(commonest_first: Iterable[str]) -> str:
    names = list(commonest_first)
    more = f" and {len(names) - _MOST_PLACES:,} smaller ones" if len(names) > _MOST_PLACES else ""
    return (", ".join(sorted(names[:_MOST_PLACES])) or "none") + more


# The rows of the paper's Tables E.1 and E.2.


def _value_statistics(actions: Actions) -> dict[str, float]:
    """Table E.1: the spread of the filled cells. The deviation divides by their count."""
    values = actions.to_scipy().data.astype(np.float64)
    lower, first, median, third, upper = np.percentile(values, [2.5, 25, 50, 75, 97.5]).tolist()
    return {
        "percentage_nonzero": 100 * len(values) / (actions.shape[0] * actions.shape[1]),
        "mean": float(values.mean()),
        "median": median,
        "std_dev": float(values.std()),
        "min": float(values.min()),
        "max": float(values.max()),
        "count": len(values),
        "quantile_25": first,
        "quantile_75": third,
        "central_95_lower": lower,
        "central_95_upper": upper,
    }


def _network_statistics(graph: Graph) -> dict[str, float]:
    """Table E.2, for a connected graph whose weights are all 1."""
    import networkx as nx

    count, degrees = len(graph.users), np.diff(graph.weights.indptr).astype(np.int64)
    return {
        "num_nodes": count,
        "num_edges": graph.tie_count,
        "largest_degree": int(degrees.max()),
        "diameter": nx.diameter(nx.from_scipy_sparse_array(graph.weights), usebounds=True),
        "density": 2 * graph.tie_count / (count * (count - 1)),
        "average_clustering_coefficient": _clustering(graph, degrees),
    }


def _clustering(graph: Graph, degrees: np.ndarray) -> float:
    ties, closed = graph.weights, np.zeros(len(degrees))
    for start, stop in row_blocks(*ties.shape):
        closed[start:stop] = (ties[start:stop] @ ties).multiply(ties[start:stop]).sum(axis=1)
    return float(np.mean(closed / np.maximum(degrees * (degrees - 1), 1)))
