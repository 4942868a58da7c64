"""A picture of a list of ties, with the true and the false ones apart where the truth is known.

Each connected group is laid out by stress majorisation (Gansner, Koren and North 2004), which uses
no random start, and the groups are then packed in rows, largest first.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import cdist

from netgame.data.arrays import Frame, as_pandas, is_frame
from netgame.data.graph import GraphLike, are_ties
from netgame.data.ids import as_text, require_overlap
from netgame.errors import InputError
from netgame.io.given import given_graph
from netgame.report.style import BLACK, BLUE, DARK_GREY, RED, WHITE, id_labels, literal_text

_MOST_TIES, _MOST_LABELS = 2000, 200
_WIDTH, _ASPECT = 11.0, 1.35  # inches; the width over the height that packing aims at
_ROUNDS = 60
_GAP = 1.3  # between groups; a lone tie has length √2
_CAPTION = "Confidential: these are guesses about real people's ties. Distances mean nothing."


def plot_network(ranked: Frame, truth: "GraphLike | None" = None) -> Figure:
    """Draw the first 2,000 ties of a list. Users are named if there are at most 200.

    Args:
        ranked: A row for each tie, starting with its two users, as `RankedTies.top` gives.
        truth: The true ties, as a graph. With it, true and false ties are drawn differently.

    Returns:
        The figure. It is as confidential as the list.

    Examples:
        >>> figure = ng.report.plot_network(ng.learn_ties(reviews, "tfidf").top(20), friends)
        >>> [text.get_text() for text in figure.legends[0].get_texts()]
        ['true ties (15)', 'false ties (5)']
    """
    frame = as_pandas(ranked) if is_frame(ranked) else None
    if frame is None or frame.shape[1] < 2 or not len(frame):
        raise InputError(
            "There is no list of ties to draw. Give a DataFrame, as from ties.top(100)."
        )
    ends = [as_text(frame.iloc[:_MOST_TIES, column], "user") for column in (0, 1)]
    codes, names = pd.factorize(np.concatenate(ends))
    users, (i, j) = pd.Index(names), codes.reshape(2, -1)
    places = layout(i, j, len(users))

    width, height = np.ptp(places, axis=0) + _GAP
    size = _WIDTH, float(np.clip(_WIDTH * height / width, 2, _WIDTH)) + 1
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(aspect="equal")
    axes.set_axis_off()
    lines = np.stack([places[i], places[j]], axis=1)
    thickness = float(np.clip(20 / np.sqrt(len(i)), 0.6, 2))
    if truth is None:
        axes.add_collection(LineCollection(list(lines), colors=BLUE, alpha=0.7, lw=thickness))
    else:
        ties = given_graph(truth)
        require_overlap(users, "the list", ties.users, "the true graph")
        _draw_apart(axes, lines, are_ties(ties, *ends), thickness)
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    _draw_users(axes, places, users, np.bincount(codes))
    part = f"first {len(i):,} of {len(frame):,}" if len(frame) > len(i) else f"{len(i):,}"
    figure.suptitle(f"The {part} listed ties, among {len(users):,} users", x=0.01, ha="left")
    figure.supxlabel(_CAPTION, fontsize=9, color=DARK_GREY)
    return figure


def _draw_apart(axes: Axes, lines: np.ndarray, is_true: np.ndarray, thickness: float) -> None:
    """The dashes survive a monochrome printer."""
    true: dict[str, Any] = {"colors": BLUE, "lw": 1.2 * thickness, "zorder": 2}
    false: dict[str, Any] = {"colors": RED, "lw": 0.8 * thickness, "zorder": 1, "alpha": 0.65}
    false["linestyles"] = [(0, (4, 2))]
    for name, some, look in (("true", lines[is_true], true), ("false", lines[~is_true], false)):
        axes.add_collection(
            LineCollection(list(some), label=f"{name} ties ({len(some):,})", **look)
        )


def _draw_users(axes: Axes, places: np.ndarray, users: pd.Index, degrees: np.ndarray) -> None:
    areas = np.clip(2000 / len(users), 5, 22) * degrees**0.4
    x, y = places.T
    axes.scatter(x, y, s=areas, c=BLACK, edgecolors=WHITE, linewidths=0.4, zorder=3)
    axes.margins(0.04)
    if len(users) <= _MOST_LABELS:
        box = {"boxstyle": "square,pad=0.05", "color": WHITE, "alpha": 0.7, "linewidth": 0}
        for label, place in zip(id_labels(users, 10), places, strict=True):
            axes.annotate(
                label,
                place,
                (0, 5),
                textcoords="offset points",
                ha="center",
                fontsize=7,
                bbox=box,
                **literal_text(),
            )


def layout(i: np.ndarray, j: np.ndarray, users: int) -> np.ndarray:
    """A point for each user, given the two ends of each tie by position."""
    listed = sparse.csr_array((np.ones(len(i)), (i, j)), (users, users))
    ties = (listed + listed.T).sign()
    labels = connected_components(ties)[1]
    groups = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    shapes = [_group_layout(ties[group][:, group]) for group in groups]
    corners = _packed(np.array([shape.max(axis=0) + _GAP for shape in shapes]))
    places = np.empty((users, 2))
    for group, shape, corner in zip(groups, shapes, corners, strict=True):
        places[group] = corner + shape
    return places * [1, -1]


def _group_layout(ties: sparse.csr_array) -> np.ndarray:
    """Points from (0, 0) whose distances are near those along the ties, lying wide and not tall."""
    size, degrees = ties.shape[0], ties.sum(axis=1)
    if size < 3:
        return np.sqrt(2) * np.eye(size, 2, -1)
    i, j = ties.nonzero()
    # Ties between users who have many are longer, which opens up the dense parts.
    lengths = sparse.csr_array((np.sqrt(degrees[i] + degrees[j]), (i, j)), ties.shape)
    wanted = shortest_path(lengths)
    squares = wanted**2 - (wanted**2).mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    values, vectors = linalg.eigh(-squares / 2, subset_by_index=(size - 2, size - 1))
    turns = 2.4 * np.arange(size)  # users with the same ties must start apart
    points = vectors * np.sqrt(np.abs(values)) + 0.3 * np.c_[np.cos(turns), np.sin(turns)]
    inverse = np.divide(1, wanted, out=np.zeros_like(wanted), where=wanted > 0)
    system = linalg.cho_factor(np.diag((inverse**2).sum(axis=1)) - inverse**2 + 1 / size)
    for _ in range(_ROUNDS):
        pull = inverse / np.maximum(cdist(points, points), 1e-9)
        points = linalg.cho_solve(system, pull.sum(axis=1)[:, None] * points - pull @ points)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    return np.asarray(points - points.min(axis=0))


def _packed(boxes: np.ndarray) -> np.ndarray:
    """A corner for each (width, height). The tallest go first, each as near the top as it can."""
    cells = np.ceil(boxes / 0.25).astype(int)
    skyline = np.zeros(max(cells[:, 0].max(), int(np.sqrt(_ASPECT * cells.prod(axis=1).sum()))))
    corners = np.empty(boxes.shape)
    for box in np.argsort(-cells[:, 1], kind="stable"):
        width, height = cells[box]
        tops = np.lib.stride_tricks.sliding_window_view(skyline, width).max(axis=1)
        left = int(np.argmin(tops))
        corners[box] = left, tops[left]
        skyline[left : left + width] = tops[left] + height
    return 0.25 * corners
