"""Pictures of results, as matplotlib figures."""

from netgame.report.leak_plots import (
    plot_before_after,
    plot_estimators,
    plot_exposure,
    plot_precision,
    plot_return_on_attack,
    plot_roc,
)
from netgame.report.pair_map import plot_pair_status
from netgame.report.style import figure_bytes
from netgame.report.tradeoff_page import plot_tradeoff

__all__ = [
    "figure_bytes",
    "plot_before_after",
    "plot_estimators",
    "plot_exposure",
    "plot_pair_status",
    "plot_precision",
    "plot_return_on_attack",
    "plot_roc",
    "plot_tradeoff",
]
