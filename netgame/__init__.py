"""Measure and reduce how much of a social network leaks from published behaviour.

Names load on first use, each with only the libraries that it needs.

A **table** may be a pandas, Polars or Arrow frame, with a row for each record or for each user;
`Actions` or `Records`; or a SciPy or NumPy matrix with users in rows. A **graph** may be a frame of
edges, a NetworkX graph, a `Graph` or a matrix. A frame's columns are found as a file's are, and
where that is in doubt `read_records`, `read_actions` and `read_graph` take their names. Ids are
compared as text, and 7 and 7.0 are both "7".

Notices go to the logger "netgame"; at the level INFO it says how each input was understood.
In a notebook, a call that takes `progress` shows bars by default.

Examples:
    Every example in this reference starts from these names. In `plays`, dee and eve are the
    two who share rare items on the same days.

    >>> import numpy as np
    >>> import pandas as pd
    >>> import netgame as ng
    >>> plays = pd.DataFrame(
    ...     [
    ...         ("dee", "jazz", 5, "2024-01-01"), ("eve", "jazz", 4, "2024-01-01"),
    ...         ("dee", "folk", 3, "2024-02-10"), ("eve", "folk", 3, "2024-02-10"),
    ...         ("dee", "pop", 1, "2024-02-20"), ("cy", "pop", 5, "2025-03-01"),
    ...         ("ann", "pop", 2, "2026-06-01"), ("ann", "punk", 4, "2026-07-01"),
    ...         ("bob", "soul", 4, "2027-09-01"),
    ...     ],
    ...     columns=["user", "item", "stars", "date"],
    ... )
    >>> site = ng.simulate_platform(60, 300, reviews=15, times=True, seed=2)
    >>> reviews, friends = site.records.to_frame(), site.graph
    >>> game = ng.simulate_game(12, 30, seed=0)
    >>> actions = ng.solve_game(game).actions
"""

from importlib import import_module

import lazy_loader

from netgame.notebook import Shown as _Shown
from netgame.version import VERSION as __version__  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _html(result: object) -> str:
    return str(import_module("netgame.report.notebook").result_html(result))


_Shown._draw = _html
