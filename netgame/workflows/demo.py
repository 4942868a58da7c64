"""The main job on a simulated platform, where the true ties are known."""

from dataclasses import dataclass
from pathlib import Path

from netgame.core.feedback import Progress, no_progress
from netgame.core.ranking import top_pairs
from netgame.game.platform import simulate_platform
from netgame.io.atomic import atomic_folder
from netgame.io.writers import write_actions, write_frame, write_graph
from netgame.learn.estimator import learn_ties

_USERS, _ITEMS, _GUESSES = 1500, 10_000, 1000


@dataclass(frozen=True)
class DemoResult:
    """How many of the best guesses were real friendships."""

    users: int
    ties: int
    guesses: int
    found: int
    by_chance: float


def run_demo(folder: Path, *, seed: int, progress: Progress = no_progress) -> DemoResult:
    """Simulate a platform, learn its ties from the reviews alone, and save all three."""
    platform = simulate_platform(_USERS, _ITEMS, seed=seed)
    ties = learn_ties(platform.actions, progress=progress)
    i, j, _ = top_pairs(ties.fit, ties.users, _GUESSES)
    with atomic_folder(folder) as draft:
        write_actions(platform.actions, draft / "actions.csv")
        write_graph(platform.graph, draft / "friends.csv")
        write_frame(ties.top(_GUESSES), draft / "ties.csv")
    total = platform.graph.tie_count
    found = int((platform.graph.weights[i, j] > 0).sum())
    return DemoResult(_USERS, total, _GUESSES, found, _GUESSES * 2 * total / _USERS / (_USERS - 1))
