"""Pictures of results, as matplotlib figures."""

from netgame.report.pair_map import plot_pair_status
from netgame.report.style import figure_bytes

__all__ = ["figure_bytes", "plot_pair_status"]
