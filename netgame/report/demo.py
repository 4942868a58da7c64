"""The demo: netgame's jobs, one after the other, on a made-up download in Yelp's format."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from netgame.audit.audit import audit_ties
from netgame.audit.membership import audit_presence
from netgame.data.graph import Graph, are_ties
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import Progress, no_progress, quietly
from netgame.game.folder import write_game
from netgame.game.game import QuadraticGame, spectral_radius
from netgame.game.platform import simulate_platform
from netgame.game.simulate import numbered
from netgame.game.solve import solve_game
from netgame.game.yelp_dump import MARKER, with_yelp_ids, write_converted, write_download
from netgame.identify.censored import identify_censored
from netgame.identify.theorems import identify_ties
from netgame.io.saving import atomic_folder, check_output, sha256_of
from netgame.io.stored import read_json, stamp, write_json
from netgame.io.write import write_frame, write_records
from netgame.io.yelp.reading import YelpData, read_yelp
from netgame.learn.learn import learn_ties
from netgame.privacy.accuracy import USEFUL_BELOW, measured_errors
from netgame.privacy.ledger import Ledger
from netgame.privacy.mechanism import Bounds
from netgame.privacy.mechanisms.idm import Indirect
from netgame.privacy.mechanisms.synthetic import Synthetic
from netgame.privacy.publish import write_release
from netgame.privacy.release import release
from netgame.report.demo_page import demo_page, draw_actions, draw_ties
from netgame.report.folders import write_audit
from netgame.report.statement import write_statement

Record = dict[str, Any]

_PLATFORM: Record = {"users": 1500, "items": 340, "reviews": 12, "tastes": 17, "times": True}
_GUESSES = 1000
_GROUP, _OBSERVED = 60, 15  # the busiest users, and those of them whose benefits are known
_GAMES, _RHO = 20, 0.8
_FOR_EQUILIBRIUM = Indirect(epsilon=1, unit="edge", bounds=Bounds(weight=1, rho=0.9))
_FOR_TABLE: Record = {"epsilon": 3.0, "delta": 1e-6}
_SIMULATED = {"simulated": True}
_CHECKSUMS = "demo-files.json"
_NAMES = (
    *("download", "actions.csv", "friends.csv", "businesses.txt", MARKER, "ties.csv"),
    *("busiest.csv", "observed.txt", "game", "equilibrium", "before", "demo-budget.json"),
    *("release", "after", "statement", "report.html"),
)


def run_demo(folder: Path, *, seed: int, progress: Progress = no_progress) -> Record:
    """Do every job, write its files and report.html, and return the figures.

    The seed fixes the made-up data. The noise of the two releases is new each time.
    """
    _require_own_files(folder)
    rng = np.random.default_rng(seed)
    with atomic_folder(folder) as draft, quietly():
        data, catalogue = _download(draft, seed, rng, progress)
        (users, items), reviews = data.actions.shape, len(_reviews(data))
        sizes = {"users": users, "items": items, "reviews": reviews, "ties": data.graph.tie_count}
        record: Record = {**_SIMULATED, "data": sizes}
        pictures = {}
        record["learn"], pictures["learn"] = _learn(data, draft, progress)
        record["identify"], pictures["identify"] = _identify(data, draft, rng)
        record["equilibrium"], pictures["equilibrium"] = _release_game(data.graph, draft, rng)
        record |= _audit_and_replace(data, catalogue, draft, seed, progress)
        (draft / "report.html").write_text(demo_page(record, pictures), encoding="utf-8")
        write_json(draft / _CHECKSUMS, stamp("demo-files", 1, {"sha256": _checksums(draft)}))
        _require_own_files(folder)  # again, in case one has appeared meanwhile
    return record


def _download(
    folder: Path, seed: int, rng: np.random.Generator, progress: Progress
) -> tuple[YelpData, list[str]]:
    """The made-up download as Yelp's reader finds it, and the public list of its businesses."""
    platform = with_yelp_ids(simulate_platform(**_PLATFORM, seed=seed), rng)
    settings = _PLATFORM | {"seed": seed}
    write_download(folder / "download", {"PA": platform}, settings, rng, "2022", progress)
    data = read_yelp(folder / "download", state="PA", progress=progress)
    write_converted(data, folder, simulated=True)
    businesses = folder / "download" / "yelp_academic_dataset_business.json"
    catalogue = pd.read_json(businesses, lines=True, dtype=False)["business_id"].tolist()
    _write_ids(catalogue, folder / "businesses.txt")
    return data, catalogue


def _learn(data: YelpData, folder: Path, progress: Progress) -> tuple[Record, Markup]:
    """Guess the ties from the reviews. The true ones only mark the guesses afterwards."""
    ranking = learn_ties(_reviews(data), progress=progress)
    guesses = ranking.top(_GUESSES)
    write_frame(guesses, folder / "ties.csv")
    found = ranking.check(data.graph, _GUESSES, progress=progress)
    figures = {
        "guesses": len(guesses),
        "right": found["right"],
        "best_simple": found["best_simple"],
        "right_by_chance": len(guesses) * found["chance"],
    }
    return figures, draw_ties(guesses, are_ties(data.graph, guesses.user_a, guesses.user_b))


def _identify(data: YelpData, folder: Path, rng: np.random.Generator) -> tuple[Record, Markup]:
    """Count the provable ties among the busiest users, under each of three assumptions."""
    reviews = np.diff(data.actions.to_scipy().indptr)
    group = data.actions.users[np.argsort(-reviews, kind="stable")[:_GROUP]]
    observed = list(rng.choice(group, _OBSERVED, replace=False))
    table = data.actions.select(users=group)
    places = data.graph.users.get_indexer(group)
    truth = Graph(data.graph.weights[places][:, places], group)
    write_records(table.as_records(), folder / "busiest.csv")
    _write_ids(observed, folder / "observed.txt")
    verdicts = {
        "zeros_are_actions": identify_ties(table, known_benefits=observed),
        "censored": identify_censored(table, known_benefits=observed),
        "non_negative": identify_censored(
            table, known_benefits=observed, non_negative=True, truth=truth
        ),
    }
    provable = {name: one.provable(truth)["provable"] for name, one in verdicts.items()}
    figures = {"users": _GROUP, "observed": _OBSERVED, "ties": truth.tie_count}
    ties = verdicts["non_negative"].listed(*np.triu(truth.weights.toarray()).nonzero())
    picture = draw_ties(ties, (ties["status"] == "determined").to_numpy(), observed)
    return figures | {"provable": provable}, picture


def _release_game(graph: Graph, folder: Path, rng: np.random.Generator) -> tuple[Record, Markup]:
    """Let the friends play made-up games, and release the equilibrium under edge-DP."""
    values = rng.random((len(graph.users), _GAMES))
    benefits = Actions(values, graph.users, numbered("game", _GAMES))
    game = QuadraticGame(graph, benefits, _RHO / spectral_radius(graph), origin="simulated")
    write_game(game, folder / "game")
    made = release(game, _FOR_EQUILIBRIUM, ids_are_public=True)
    write_release(made, folder / "equilibrium")
    assert isinstance(made.data, Actions)
    baselines = measured_errors(made.data, game, made.card)
    error = baselines.pop("release")
    figures = {
        "games": _GAMES,
        "epsilon": made.card.epsilon,
        "error": error,
        "baselines": baselines,
        "useful": error < USEFUL_BELOW * min(baselines.values()),
    }
    return figures, draw_actions(solve_game(game).actions, made.data, benefits)


def _audit_and_replace(
    data: YelpData, catalogue: list[str], folder: Path, seed: int, progress: Progress
) -> Record:
    """Audit the real table, release made-up users in its place, and audit those."""
    table = data.actions
    leak = audit_ties(_reviews(data), data.graph, quick=True, seed=seed, progress=progress)
    before = write_audit(leak, folder / "before", additions=_SIMULATED)
    ledger = Ledger.create(folder / "demo-budget.json", **_FOR_TABLE)
    made = release(table, Synthetic(**_FOR_TABLE), items=catalogue, ledger=ledger, label="demo")
    saved = write_release(made, folder / "release")
    presence = audit_presence(saved, table, seed=seed, progress=progress)
    after = write_audit(presence, folder / "after", additions=_SIMULATED)
    statement = write_statement(
        folder / "release", folder / "after", folder / "statement", ledger=ledger
    )
    return {
        "before": before["worst"],
        "audit": {key: before[key] for key in ("guesses", "chance")},
        **{key: after[key] for key in ("card", "presence", "utility")},
        **{key: statement[key] for key in ("useful_for", "concerns")},
    }


def _reviews(data: YelpData) -> Records:
    assert data.records is not None
    return data.records


def _write_ids(ids: list[str], file: Path) -> None:
    file.write_text("".join(f"{one}\n" for one in ids), encoding="utf-8")


def _require_own_files(folder: Path) -> None:
    """Only what an earlier demo wrote may be replaced, and only if it has not been changed."""
    check_output(folder, folder=True)
    listing, written = folder / _CHECKSUMS, {}
    found = _checksums(folder)
    if listing.exists():
        record = read_json(listing)
        if record.get("format") == "netgame.demo-files" and isinstance(record.get("sha256"), dict):
            written = record["sha256"]
        else:
            found[_CHECKSUMS] = ""
    for name, checksum in found.items():
        if written.get(name) != checksum:
            raise InputError(
                f"{folder / name} is your own or was changed, and the demo could replace it. "
                "Move it, or name another folder with --out."
            )


def _checksums(folder: Path) -> dict[str, str]:
    """Of every file that has one of the demo's names, or lies in a folder that has."""
    paths = (path for name in _NAMES for path in (folder / name, *(folder / name).rglob("[!.]*")))
    return {
        path.relative_to(folder).as_posix(): sha256_of(path) for path in paths if path.is_file()
    }
