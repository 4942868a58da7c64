"""Output on any console and into any pipe, and never over an input."""

import errno
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from netgame.cli import console, progress_lines
from netgame.privacy import publish

TABLE = "user,item\n語,x\nbob,x\ncy,y\nbob,y\n"
LEARN = ["learn", "t.csv", "--method", "shared", "--out"]


@pytest.fixture(autouse=True)
def table(netgame):
    Path("t.csv").write_text(TABLE, encoding="utf-8")


def shell(*words, stdout=subprocess.PIPE, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])} | variables
    command = [sys.executable, "-m", "netgame", *words]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=environment)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_help_prints_on_any_console(encoding):
    shown = shell("identify", "--help", PYTHONIOENCODING=encoding)
    assert (shown.returncode, b"--known-benefits" in shown.stdout) == (0, True)


def test_data_on_stdout_holds_nothing_else():
    done = shell(*LEARN, "/dev/stdout", "--top", "1", "--json")
    assert done.stdout.decode().splitlines() == ["user_a,user_b,score", "bob,cy,1.0"]
    assert b'"unused_columns": []' in done.stderr


@pytest.mark.parametrize("words", [[*LEARN, "/dev/stdout"], [*LEARN, "ties.csv"], ["--help"]])
def test_a_closed_pipe_is_no_failure(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(*words, stdout=writer)
    os.close(writer)
    assert (done.returncode, b"rror" in done.stderr) == (0, False)


@pytest.mark.parametrize("spelling", ["new/../t.csv", "link/t.csv", "hard.csv"])
def test_an_input_is_never_replaced(netgame, spelling):
    Path("link").symlink_to(".")
    os.link("t.csv", "hard.csv")
    for command in (LEARN, ["identify", "t.csv", "--out"]):
        outcome = netgame(*command, spelling)
        assert (outcome.code, "is also an input" in outcome.err) == (2, True)
    assert Path("t.csv").read_text(encoding="utf-8") == TABLE


def test_the_labels_of_an_input_are_never_replaced(netgame):
    np.save("b.npy", np.ones((3, 1)))
    Path("b.npy").rename("b.mat")
    Path("b.labels.json").write_text("{}")
    outcome = netgame("solve", "t.csv", "b.mat", "--beta", 0, "--out", "b.npy")
    assert (outcome.code, "b.labels.json is also an input" in outcome.err) == (2, True)


def test_a_terminal_that_closes_under_a_progress_bar_loses_no_paid_release(netgame, monkeypatch):
    class Terminal(io.StringIO):
        is_open = True

        def isatty(self):
            return True

        def write(self, text):
            if not self.is_open:
                raise OSError(errno.EIO, "Input/output error")
            return super().write(text)

    def write_after_closing(*arguments):
        terminal.is_open = False
        write(*arguments)

    terminal, write = Terminal(), publish._write_data
    Path("t.csv").write_text("user,item\nann,jazz\n")
    netgame("ledger", "init", "budget.json", "--epsilon=9", "--delta=1e-5")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(publish, "_write_data", write_after_closing)
    flags = "--mechanism=totals", "--epsilon=1", "--delta=1e-6", "--ledger=budget.json"
    assert netgame("release", "actions", "t.csv", *flags, "--out=out").code == 0
    assert not terminal.is_open and Path("out/release.csv").exists()


def test_a_line_of_progress_estimates_each_running_task():
    now = [0]
    lines = progress_lines.ProgressLines(lambda: now[0])
    assert lines.line().endswith("] Still working.")
    lines.advance("Auditing", 0, 10)
    lines.advance("Fitting", 5, 100)
    now[0] = 20
    lines.advance("Fitting", 55, 100)
    assert lines.line() == "[20 s] Auditing: 0%. Fitting: 55%, about 18 s left."
    lines.advance("Auditing", 1, 10)
    assert lines.line() == "[20 s] Auditing: 10%, about 3 min left."


def test_progress_in_a_pipe_goes_to_stderr_alone(monkeypatch, capsys):
    monkeypatch.setattr(progress_lines, "_FIRST_AFTER", 0.001)
    monkeypatch.setattr(progress_lines, "_SHORTEST_PAUSE", 0.001)
    said = ""
    with console.progress_in_pipes(), console.progress_bars() as progress:
        progress("Auditing", 1, 4)
        for _ in range(3000):
            time.sleep(0.01)
            out, err = capsys.readouterr()
            assert not out
            if "Auditing" in (said := said + err):
                break
    assert "] Auditing: 25%.\n" in said
