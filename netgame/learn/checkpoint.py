"""Saving a fit between rounds, so that a killed run goes on to the same result."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import jax
import numpy as np

from netgame.data.table import Actions
from netgame.device.cluster import is_first_process
from netgame.errors import InputError
from netgame.feedback import log
from netgame.io.array_files import read_arrays, write_arrays
from netgame.io.content import PathLike
from netgame.io.saving import check_output
from netgame.io.stored import check_stamp, plain, stamp
from netgame.learn.game_settings import GameSettings

_VERSION = 1
_SHARE_SPENT_SAVING = 0.1


@dataclass(frozen=True, eq=False)
class FitState:
    """All that Algorithm 1 needs to go on after some rounds."""

    log_weights: np.ndarray | jax.Array  # float64, so that tiny changes add up
    step_size: float
    objective: tuple[float, ...]  # at the start and after each round
    gap: float

    @property
    def rounds(self) -> int:
        """How many are done."""
        return len(self.objective) - 1

    def has_converged(self, tolerance: float | None) -> bool:
        """Whether the gap is within this share of the objective's fall so far."""
        fall = self.objective[0] - self.objective[-1]
        return tolerance is not None and self.gap <= tolerance * fall


class Checkpoint:
    """A file that holds the latest state of one fit to one table."""

    def __init__(
        self, path: PathLike, actions: Actions, settings: GameSettings, on_candidates: bool
    ) -> None:
        check_output(path)
        self._path = Path(path)
        digest = hashlib.sha256(f"{actions.shape}{float(actions.fill)}".encode())
        values = actions.values
        parts = (values.indptr, values.indices, values.data) if actions.is_sparse else values
        for part in parts:
            digest.update(part.astype(np.float64).tobytes())
        named = {
            "table": digest.hexdigest(),
            "method": settings.name,
            "on_candidates": on_candidates,
        }
        self._fit = plain(named | asdict(settings))

    @property
    def on_candidates(self) -> bool:
        """The fit's route. A saved fit to every pair stays one, where size alone would decide."""
        return bool(self._fit["on_candidates"])

    def load(self) -> FitState | None:
        """The saved state, if there is one. Another fit's is refused, and left as it is."""
        if not self._path.exists():
            return None
        record, arrays = read_arrays(self._path)
        check_stamp(record, "checkpoint", _VERSION)
        if self._fit["candidates"] == "auto" and not record["fit"].get("on_candidates"):
            self._fit["on_candidates"] = False
        # Only the stored settings are compared, so that a later release may add others.
        if any(self._fit.get(name) != value for name, value in record["fit"].items()):
            raise InputError(
                f"{self._path} is the checkpoint of another table or other settings. "
                "Name another file, or delete that one."
            )
        size = record["step_size"] or np.inf  # JSON has no infinity
        state = FitState(arrays["log_weights"], size, tuple(record["objective"]), record["gap"])
        log.info(f"Resuming from {self._path}, after round {state.rounds}.")
        return state

    def saving(self, states: Iterator[FitState]) -> Iterator[FitState]:
        """Pass the states on, saving as many as a tenth of the time allows, and the last."""
        due, unsaved = 0.0, None
        for state in states:
            unsaved, start = state, time.monotonic()
            if start >= due:
                self._save(state)
                due, unsaved = start + (time.monotonic() - start) / _SHARE_SPENT_SAVING, None
            yield state
        if unsaved is not None:
            self._save(unsaved)

    def _save(self, state: FitState) -> None:
        if is_first_process():
            numbers = {"step_size": state.step_size, "objective": state.objective, "gap": state.gap}
            record = stamp("checkpoint", _VERSION, {"fit": self._fit, **numbers})
            write_arrays(self._path, record, {"log_weights": np.asarray(state.log_weights)})
