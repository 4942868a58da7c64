"""`python -m benchmarks.gallery`: draw the manual's gallery, from made-up data.

The pictures of the reports need Chromium.
"""

import subprocess
import tempfile
from pathlib import Path

from PIL import Image

import netgame as ng
from netgame import report
from netgame.report.demo import run_demo

_PICTURES = Path(__file__).resolve().parents[1] / "docs" / "pictures"


def main() -> None:
    site = ng.simulate_platform(600, 900, reviews=25, tastes=6, seed=1)
    before = ng.audit_ties(site.actions, site.graph, known=0)
    after = ng.audit_ties(ng.release(site.actions, ng.Strangers(truth=site.graph)), site.graph)
    tried = ["strangers", "trim", "reassign", "synthetic"]
    choice = ng.find_tradeoff(site.actions, site.graph, max_precision=0.08, mechanisms=tried)
    actions = ng.solve_game(ng.simulate_game(10, 20, seed=0)).actions
    known = {"known_benefits": actions.users[:3], "known_subgraph": actions.users[2:7]}
    found = ng.identify_ties(actions, **known)
    masks = found.has_benefits, found.in_subgraph
    figures = {
        "estimators": report.plot_estimators(before),
        "precision": report.plot_precision(before),
        "roc": report.plot_roc(before),
        "exposure": report.plot_exposure(before),
        "return": report.plot_return_on_attack(before),
        "before-after": report.plot_before_after(before, after),
        "tradeoff": report.plot_tradeoff(choice.to_record()),
        "pairs": report.plot_pair_status(found.status_matrix(), found.users, *masks),
    }
    for name, figure in figures.items():
        figure.savefig(_PICTURES / f"{name}.png", dpi=100)
    with tempfile.TemporaryDirectory() as folder:
        ng.write_audit(before, Path(folder, "audit"), additions={"simulated": True})
        photograph(Path(folder, "audit", "report.html"), _PICTURES / "report.png")
        run_demo(Path(folder), seed=0)
        photograph(Path(folder, "report.html"), _PICTURES / "demo.png")


def photograph(page: Path, picture: Path) -> None:
    """Save the first screen of a page, in few enough colours to keep the file small."""
    flags = "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1120,1000"
    subprocess.run(["chromium", *flags, f"--screenshot={picture}", page.as_uri()], check=True)
    Image.open(picture).convert("RGB").quantize(128).save(picture, optimize=True)


if __name__ == "__main__":
    main()
