"""The study's steps in order, each taken from the store if it is already done."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import netgame as ng
from yelp import experiments
from yelp.store import Result, Store, digest, whole_file
from yelp.summary import write_summary

STATES = ("PA", "LA")
TAUS = (0.1, 0.3, 0.6, 1.0)

_STEPS = "steps"
_MARKER = "simulated.json"  # written by netgame.simulate_yelp


def run_study(source: Path, out: Path, taus: Sequence[float], say: Callable[[str], None]) -> Result:
    """Run the study on a Yelp download, write its summary to `out`, and return the results."""
    for tau in taus:
        ng.Direct(tau=tau)  # refuses a bad level before any long work
    files = _fingerprint(source, out)
    claim_folder(out)
    store = Store(out / _STEPS, say)
    code = _code_digest()
    reads = {
        name: store.step(
            f"{name} read", (files, code), partial(experiments.read_state, source, name)
        )
        for name in STATES
    }
    reviews = [name for name, *_ in files if Path(name).match("*review.*")]
    results = {
        "simulated": any(Path(name).with_name(_MARKER).is_file() for name in reviews),
        "states": {
            name: _study_state(store, name, read, sorted(set(taus)), code)
            for name, read in reads.items()
        },
    }
    write_summary(results, out)
    return results


def claim_folder(out: Path) -> None:
    """Make `out` a study's folder, unless it holds something else."""
    if out.exists() and not (out / _STEPS).is_dir() and (out.is_file() or any(out.iterdir())):
        raise ng.InputError(f"{out} holds something other than a study. Give --out a new folder.")
    # The stored steps hold Yelp's data, which must not end up in a repository.
    with whole_file(out / _STEPS / ".gitignore") as stream:
        stream.write(b"*\n")


def _study_state(store: Store, name: str, read: Result, taus: list[float], code: str) -> Result:
    state = experiments.State.of(read)
    inputs = (read["digest"], code)
    fit = store.step(f"{name} HNL", inputs, partial(experiments.fit_hnl, state))
    compare = partial(experiments.compare_estimators, state, fit)
    original = store.step(f"{name} baselines", inputs, compare)
    releases = []
    for mechanism in experiments.MECHANISMS:
        for tau in taus:
            judge = partial(experiments.judge_release, state, fit, mechanism, tau)
            judged = store.step(f"{name} {mechanism} tau {tau}", inputs, judge)
            releases.append({"mechanism": mechanism, "tau": tau, **judged})
    return {"statistics": read["statistics"], "original": original, "releases": releases}


def _fingerprint(source: Path, out: Path) -> list[Any]:
    """Each file's name, size and times. Any write changes its ctime, whatever the mtime says."""
    if not source.exists():
        raise ng.InputError(
            f"There is no {source}. Give the folder or tar archive of Yelp's data, or --simulate."
        )
    source, out = source.resolve(), out.resolve()
    paths = [source] if source.is_file() else sorted(source.rglob("*"))
    if source in out.parents:
        paths = [path for path in paths if out not in path.parents]
    stats = {str(path): path.stat() for path in paths if path.is_file()}
    return [(name, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for name, one in stats.items()]


@cache
def _code_digest() -> str:
    """The settings live in the experiments' code and in netgame's defaults, so both count."""
    files = [Path(experiments.__file__), *sorted(Path(ng.__file__).parent.rglob("*.py"))]
    return digest(*(path.read_text("utf-8") for path in files))
