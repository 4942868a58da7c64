"""The names that `import netgame` offers. Each one is a promise to keep it working."""

from netgame.core.actions import Actions
from netgame.core.errors import InputError, NetgameError, TooLargeError, UnstableGameError
from netgame.core.graph import Graph
from netgame.core.ranking import RankedTies

__all__ = [
    "Actions",
    "Graph",
    "InputError",
    "NetgameError",
    "RankedTies",
    "TooLargeError",
    "UnstableGameError",
]
