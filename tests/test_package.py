import pkgutil
import subprocess
import sys
from pathlib import Path

import grimp
import networkx as nx

import netgame as ng


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_help_imports_no_heavy_library():
    shown = run_python(
        "import sys; from netgame.cli.main import run; run(['--help']); print(sorted("
        "{'jax', 'numpy', 'scipy', 'pandas'} & set(sys.modules)))"
    ).stdout
    assert "Examples:" in shown
    assert shown.endswith("[]\n")


def test_totals_their_audit_and_their_statement_need_no_jax_or_matplotlib(netgame):
    Path("t.csv").write_text("user,item\n" + "".join(f"u{n},i{n % 3}\n" for n in range(30)))
    lines = [
        "release actions t.csv --mechanism totals --epsilon 1 --delta 1e-6 --out release",
        "audit release/release.csv --original t.csv --out audit",
        "statement release --audit audit",
    ]
    shown = run_python(
        f"import sys; from netgame.cli.main import run; codes = [run(x.split()) for x in {lines}]; "
        "print(codes, {'jax', 'matplotlib'} & set(sys.modules))"
    ).stdout
    assert shown.endswith("[0, 0, 0] set()\n")


WITH_FEW_PACKAGES = """
import sys
absent = "bs4 cvxpy duckdb flint jinja2 markupsafe matplotlib openpyxl opendp optax rich typer"
absent += " tomli_w"
sys.modules.update(dict.fromkeys(absent.split()))
import jax, netgame as ng
game = ng.simulate_game(12, 30, seed=0)
actions = ng.solve_game(game).actions
ng.learn_ties(actions, ng.HNL()).top(3)
ng.identify_ties(actions, known_benefits=actions.users)
print(ng.audit_ties(actions, game.graph, quick=True).skipped, jax.numpy.ones(1).dtype)
"""


def test_the_core_needs_few_packages_and_leaves_jax_in_single_precision():
    assert run_python(WITH_FEW_PACKAGES).stdout == "{} float32\n"


def test_there_is_no_import_circle_even_through_late_imports():
    imports = grimp.build_graph("netgame", cache_dir=None)
    graph = nx.DiGraph(
        (module, other)
        for module in imports.modules
        for other in imports.find_modules_directly_imported_by(module)
    )
    assert graph.has_edge("netgame.cli.learn", "netgame.learn.learn")  # a late import
    assert [part for part in nx.strongly_connected_components(graph) if len(part) > 1] == []


def test_no_public_name_is_also_a_modules():
    modules = {module.name for module in pkgutil.iter_modules(ng.__path__)}
    assert modules & set(ng.__all__) == {"report"}


def test_version(netgame):
    assert netgame("--version").out == f"netgame {ng.__version__}\n"
