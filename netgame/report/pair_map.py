"""A picture of which pairs of users an observer knows, can determine, or cannot."""

import math

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from netgame.errors import InputError
from netgame.limits import row_blocks
from netgame.report.style import BLACK, BLUE, DPI, GREY, RED, WHITE, id_labels, literal_text

_KNOWN, _DETERMINED, _UNDETERMINED, _IF_ACTIONS, _SELF = range(5)
_NAMES = ("known", "determined", "undetermined")
_ONLY_IF = "only if zeros are actions"
_ORANGE = "#F0B840"
_LINES = (
    (BLUE, "solid", 1.6),
    (RED, "solid", 1.6),
    (BLACK, "dashed", 0.8),
    (_ORANGE, "dotted", 1.6),
)
_FILLS = (BLUE, RED, GREY, _ORANGE, WHITE)
_GROUPS = ("P only", "P and S", "S only", "neither")
_NODES = (("o", BLACK), ("s", BLACK), ("s", WHITE), ("o", WHITE))  # filled: P; square: S
_MOST_ON_CIRCLE = 16
_MOST_CELLS = 500  # fewer than the matrix has pixels across, so that no cell is dropped
_CAPTION = (
    "P: benefits known. S: weights among them known. A determined weight may be zero.\n"
    "Undetermined does not mean safe: non-negativity or statistics may still reveal the tie."
)


def plot_pair_status(
    status: np.ndarray,
    users: pd.Index,
    has_benefits: np.ndarray,
    in_subgraph: np.ndarray,
    *,
    censored: np.ndarray | None = None,
) -> Figure:
    """Draw each pair's status: on a circle for up to 16 users, and as a matrix for more.

    Args:
        status: Symmetric and N × N, with 0 for known, 1 for determined and 2 for undetermined. Its
            diagonal is ignored.
        users: The users' ids.
        has_benefits: P, as a boolean mask.
        in_subgraph: S, likewise.
        censored: The censored verdict's codes. A pair that only `status` determines is marked as
            such.

    Returns:
        The figure.

    Examples:
        >>> found = ng.identify_ties(actions, known_benefits=actions.users[:6])
        >>> masks = found.has_benefits, found.in_subgraph
        >>> ng.report.plot_pair_status(found.status_matrix(), found.users, *masks).get_suptitle()
        'What an observer can deduce about each pair (N = 12)'
    """
    _require_shapes(status, len(users), has_benefits, in_subgraph)
    per_user = _count_per_user(status)
    groups = np.where(has_benefits, np.where(in_subgraph, 1, 0), np.where(in_subgraph, 2, 3))
    counts = dict(zip(_NAMES, per_user.sum(axis=0) // 2, strict=True))
    if censored is not None:
        _require_shapes(censored, len(users))
        only_if = (status == _DETERMINED) & (censored != _DETERMINED)
        status = np.where(only_if, np.int8(_IF_ACTIONS), status)
        counts[_ONLY_IF] = np.triu(only_if, 1).sum()
        counts["determined"] -= counts[_ONLY_IF]
    labels = [f"{name} ({count:,})" for name, count in counts.items()]

    figure = Figure(figsize=(7.5, 8), dpi=DPI)
    figure.suptitle(f"What an observer can deduce about each pair (N = {len(users):,})")
    if len(users) <= _MOST_ON_CIRCLE:
        axes = figure.add_axes((0.02, 0.15, 0.96, 0.8))
        handles = _draw_pairs(axes, status, labels)
        _add_legend(figure, _draw_users(axes, groups), height=0.13)
        _label_users(axes, id_labels(users))
    else:
        # Within a group the most exposed come first, which turns scattered rows into blocks.
        order = np.lexsort((-per_user[:, _DETERMINED], groups))
        axes = figure.add_axes((0.2, 0.17, 0.75, 0.76))
        handles = _draw_matrix(axes, status, order, labels)
        _mark_groups(axes, groups)
    _add_legend(figure, handles, height=0.09)
    figure.text(0.5, 0.02, _CAPTION, ha="center", fontsize=9, linespacing=1.5)
    return figure


def _require_shapes(status: np.ndarray, size: int, *masks: np.ndarray) -> None:
    if size == 0:
        raise InputError("There are no users to draw. Give at least one.")
    if status.shape != (size, size) or any(np.shape(mask) != (size,) for mask in masks):
        raise InputError(
            f"The status table or a mask does not match the {size:,} users. "
            "Give a row, a column and a mask value for each user."
        )


def _count_per_user(status: np.ndarray) -> np.ndarray:
    """N × 3: how many of each user's pairs have each status."""
    size = len(status)
    counts = np.zeros((size, len(_NAMES)), dtype=np.int64)
    for start, stop in row_blocks(size, size):
        rows = status[start:stop]
        for code in range(len(_NAMES)):
            counts[start:stop, code] = (rows == code).sum(axis=1) - (rows.diagonal(start) == code)
        mirrored = np.array_equal(rows, status[:, start:stop].T)
        if not mirrored or (counts[start:stop].sum(axis=1) != size - 1).any():
            raise InputError(
                "The status table is not symmetric or holds an unknown code. "
                "Give each pair 0 (known), 1 (determined) or 2 (undetermined), both ways round."
            )
    return counts


def _add_legend(figure: Figure, handles: list[Artist], height: float) -> None:
    figure.legend(
        handles=handles,
        loc="center",
        bbox_to_anchor=(0.5, height),
        ncols=len(handles),
        fontsize=9,
        columnspacing=1,
        handlelength=1.5,
        frameon=False,
    )


def _circle(size: int) -> np.ndarray:
    """Points clockwise from the top."""
    angles = 2 * np.pi * np.arange(size) / size
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _draw_pairs(axes: Axes, status: np.ndarray, labels: list[str]) -> list[Artist]:
    points = _circle(len(status))
    handles: list[Artist] = []
    for code, (colour, dashes, width) in enumerate(_LINES[: len(labels)]):
        ends = points[np.argwhere(np.triu(status == code, 1))]
        lines = LineCollection(list(ends), colors=colour, linewidths=width, label=labels[code])
        lines.set(linestyle=dashes, zorder=1 if code == _UNDETERMINED else 2)
        handles.append(axes.add_collection(lines))
    return handles


def _draw_users(axes: Axes, groups: np.ndarray) -> list[Artist]:
    points = _circle(len(groups))
    handles: list[Artist] = []
    for group, (marker, fill) in enumerate(_NODES):
        x, y = points[groups == group].T
        nodes = Line2D(x, y, linestyle="none", marker=marker, label=f"{_GROUPS[group]} ({len(x)})")
        nodes.set(markersize=11, markerfacecolor=fill, markeredgecolor=BLACK, zorder=3)
        handles.append(axes.add_line(nodes))
    return handles


def _label_users(axes: Axes, names: list[str]) -> None:
    """Write the names round the circle, and shrink the circle until they fit."""
    widest = 0.0
    radial = max(map(len, names)) > 3  # long labels would run into each other if level
    for (x, y), name in zip(1.11 * _circle(len(names)), names, strict=True):
        text = axes.text(x, y, name, ha="center", va="center", fontsize=9, **literal_text())
        widest = max(widest, text.get_window_extent().width)
        if radial:
            angle = math.degrees(math.atan2(y, x))
            side, turn = ("left", angle) if x >= 0 else ("right", angle + 180)
            text.set(ha=side, rotation=turn, rotation_mode="anchor")
    reach = 1.15 / max(0.2, 1 - 2 * widest / axes.bbox.height)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()


def _draw_matrix(
    axes: Axes, status: np.ndarray, order: np.ndarray, labels: list[str]
) -> list[Artist]:
    size = len(order)
    step = math.ceil(size / _MOST_CELLS)
    cells = _merge_cells(status, order, step)
    edge = len(cells) * step
    axes.imshow(to_rgba_array(_FILLS)[cells], extent=(0, edge, edge, 0), interpolation="none")
    axes.set(xlim=(0, size), ylim=(size, 0), xticks=[])
    note = "Columns are in the order of the rows."
    if step > 1:
        note += f"\nA cell covers {step} × {step} pairs: red if any is determined, "
        note += "else orange,\n" if len(labels) > _IF_ACTIONS else ""
        note += "else blue if any is known."
    axes.set_xlabel(note, fontsize=9)
    return [Patch(facecolor=_FILLS[code], label=label) for code, label in enumerate(labels)]


def _merge_cells(status: np.ndarray, order: np.ndarray, step: int) -> np.ndarray:
    """One status for each step × step block. The most exposed wins, so that no leak is hidden."""
    starts = np.arange(0, len(order), step)
    cells = np.full((len(starts), len(starts)), _SELF)
    for row, start in enumerate(starts):
        block = status[order[start : start + step]][:, order]
        np.fill_diagonal(block[:, start:], _SELF)
        for code in (_UNDETERMINED, _KNOWN, _IF_ACTIONS, _DETERMINED):
            cells[row, np.logical_or.reduceat((block == code).any(axis=0), starts)] = code
    return cells


def _mark_groups(axes: Axes, groups: np.ndarray) -> None:
    sizes = np.bincount(groups, minlength=len(_GROUPS))
    present = np.flatnonzero(sizes)
    stops = np.cumsum(sizes[present])
    # Boundaries are ticks outside the matrix, where they cannot cover a narrow group.
    axes.set_yticks([0, *stops], labels=[])
    axes.set_xticks([0, *stops], labels=[])
    axes.tick_params(length=6, top=True, right=True)
    axes.spines[:].set_visible(False)
    middles = stops - sizes[present] / 2
    for group, middle, height in zip(present, middles, _spread(middles, len(groups)), strict=True):
        axes.annotate(
            f"{_GROUPS[group]} ({sizes[group]:,})",
            xy=(0, middle),
            xytext=(-0.05 * len(groups), height),
            ha="right",
            va="center",
            fontsize=9,
            arrowprops={"arrowstyle": "-", "linewidth": 0.5, "relpos": (1, 0.5)},
        )


def _spread(heights: np.ndarray, size: int) -> np.ndarray:
    """Increasing heights, moved just enough to keep a line of text apart and within `size`."""
    gaps = 0.035 * size * np.arange(len(heights))
    return np.minimum(np.maximum.accumulate(heights - gaps), size - gaps[-1]) + gaps
