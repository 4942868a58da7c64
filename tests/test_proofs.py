import subprocess
import sys
from pathlib import Path

import pytest

import proofs_checks
from proofs_checks.__main__ import main
from proofs_checks.check import discover
from proofs_checks.small_games import is_witness, perturbed, random_game

IDENTIFIABILITY = ["example_1", "example_2", "theorem_1", "theorem_2"]


@pytest.mark.parametrize("name", discover())
def test_every_claim_holds(name):
    checks = list(discover()[name]())
    assert checks
    assert [check for check in checks if not check.holds] == []


def test_the_four_results_are_found_and_do_not_use_the_library():
    assert set(IDENTIFIABILITY) <= set(discover())
    imports = "; ".join(f"import proofs_checks.{name}" for name in IDENTIFIABILITY)
    script = f"import sys; {imports}; sys.exit('netgame' in sys.modules)"
    root = Path(proofs_checks.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", script], cwd=root).returncode == 0


@pytest.mark.parametrize(("holds", "code", "word"), [(True, 0, "holds"), (False, 1, "FAILS")])
def test_a_new_file_is_run_and_sets_the_exit_code(holds, code, word, tmp_path, monkeypatch, capsys):
    (tmp_path / f"lemma_{code}.py").write_text(
        "from proofs_checks.check import Check\n"
        f"def checks(): yield Check('G[s] is known', {holds}, 'seen')\n"
    )
    monkeypatch.setattr(proofs_checks, "__path__", [str(tmp_path)])
    assert main() == code
    row = next(line for line in capsys.readouterr().out.splitlines() if "G[s] is known" in line)
    assert word in row


def test_a_witness_must_be_valid_different_and_agree_with_what_is_known():
    game = random_game(4, 3)
    assert is_witness(perturbed(game, (2, 3)), game, [0, 1], [1, 2])
    assert not is_witness(perturbed(game, (2, 3)), game, [2])
    assert not is_witness(perturbed(game, (2, 3)), game, [], [2, 3])
    for eta in (0, -2, 100):
        assert not is_witness(perturbed(game, (2, 3), eta), game, [])
