import copy
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from jinja2 import UndefinedError

import netgame as ng
from netgame import report
from netgame.audit.audit import audit_ties
from netgame.audit.verdict import Gate
from netgame.errors import InputError
from netgame.learn.registry import METHODS
from netgame.report.page import count, describe_method, dollars, percent, render, score
from netgame.report.pages import audit_page

ODD_NAMES = ["<script>", "$x$", "=1+1", "_a&b"]
USERS = [f"<b>user{number}</b>" for number in range(60)]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.drawn, self.pieces = [], [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())
        self.first_screen = self.text.partition("The methods, side by side")[0]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip() and self.tags[-1] != "style":
            (self.drawn if self.tags[-1] == "text" else self.pieces).append(data)


@pytest.fixture(scope="module")
def platform():
    """Twelve circles of five friends. Each circle has an item of its own."""
    circles = np.repeat(np.eye(12), 5, axis=0)
    others = np.random.default_rng(0).random((60, 40)) < 0.1
    items = [f"<i>item{number}" for number in range(52)]
    table = ng.Actions(np.hstack([circles, others]), users=USERS, items=items)
    sparse = ng.Actions(table.to_scipy(), users=USERS, items=items)
    return sparse, ng.Graph(circles @ circles.T - np.eye(60), users=USERS)


def noise(seed):
    return lambda table: np.random.default_rng(seed).random((60, 60))


def overlap(table):
    return table.to_scipy() @ table.to_scipy().T


def refuses(table):
    raise ValueError("<u>no</u>")


@pytest.fixture(scope="module")
def audit(platform):
    panel = dict(zip(ODD_NAMES, [overlap, noise(1), noise(2), noise(3)], strict=True))
    return audit_ties(*platform, estimators=panel | {"broken": refuses}, known=0.4, resamples=20)


@pytest.fixture(scope="module")
def html(audit):
    return audit_page(audit.to_record(show_ids=True) | {"command": "netgame audit '<a>.csv'"})


@pytest.fixture(scope="module")
def blind(platform):
    """The audit of a table that has nothing to do with the ties."""
    table = ng.Actions(np.random.default_rng(0).normal(size=(60, 30)), users=USERS)
    return audit_ties(table, platform[1], estimators={"blind": noise(0)}, known=0).to_record()


def test_first_screen_gives_the_verdict_beside_chance(audit, html):
    screen = Page(html).first_screen
    found = round(120 * audit.worst.precision)
    assert "Confidential" in screen and "Leak found" in screen and "Do not publish" in screen
    assert f"120 best guesses, {found} are real ties ; chance gives 8." in screen  # 120² / 1,770


def test_no_leak_is_never_called_safe(blind, undrawn):
    page = Page(audit_page(blind))
    assert "No leak found" in page.first_screen and "lower bound" in page.first_screen
    assert "already knows some ties was not tested" in page.first_screen
    assert "Do not publish" not in page.text
    assert not re.search(r"\bsafe", page.text, re.IGNORECASE)


def test_a_leak_that_the_headline_does_not_show_is_explained(blind, html, undrawn):
    caveat = "not clearly better than chance"
    assert caveat in Page(audit_page(blind | {"leak_found": True})).first_screen
    assert caveat not in Page(html).first_screen


@pytest.mark.parametrize("passed", [True, False])
def test_the_gate_decides_the_advice_even_without_a_leak(blind, passed, undrawn):
    gate = Gate(
        max_precision=0.05, precision=0.04, failures=() if passed else ("Over.",)
    ).to_record()
    screen = Page(audit_page(blind | {"gate": gate})).first_screen
    assert ("Within your limit" in screen) == passed
    assert ("Over your limit" in screen) == ("Do not publish" in screen) == (not passed)


def test_names_stay_text_in_the_page_and_its_plots(html):
    page = Page(html)
    assert not {"script", "b", "i", "u"} & set(page.tags)
    for name in ODD_NAMES:
        assert name in page.text and name in page.drawn
    for text in ("<b>user", "<i>item", "ValueError: <u>no</u>", "netgame audit '<a>.csv'"):
        assert text in page.text


def test_users_are_named_only_if_the_record_names_them(audit, undrawn):
    assert "<b>user" not in Page(audit_page(audit.to_record())).text


def test_every_reference_is_to_one_place_in_the_page(html):
    attributes = Page(html).attributes
    ids = [value for name, value in attributes if name == "id"]
    links = [value for name, value in attributes if name in ("href", "src")]
    links += re.findall(r"url\((.*?)\)", html)
    assert len(ids) == len(set(ids))
    assert links and set(links) <= {f"#{name}" for name in ids}
    assert not re.search("https?:", html)


def test_a_release_stands_beside_its_original(platform, audit):
    table, truth = platform
    bounds = ng.Bounds(value_min=0, value_max=1)
    mechanism = ng.Direct(epsilon=0.5, delta=1e-6, unit="entry", bounds=bounds)
    release = ng.release(table, mechanism, ids_are_public=True)
    after = audit_ties(
        release, truth, original=table, estimators={"blind": noise(0)}, known=0, resamples=20
    ).to_record()
    page = Page(audit_page(after, before=audit.to_record()))
    assert f"{round(120 * audit.worst.precision)} of 120 right before" in page.first_screen
    assert f"Error in single values {after['utility']['cell_error']:,.1%}" in page.text
    assert "ε = 0.5 and δ = 1e-06" in page.text and {"original", "release"} <= set(page.drawn)
    for sentence in (release.card.protects, *release.card.not_protected):
        assert sentence in page.text


def test_what_was_not_measured_is_a_dash_and_no_guarantee_is_claimed(platform, blind):
    record = copy.deepcopy(blind)
    measures = ["cell_error", "item_total_error", "item_mean_error", "user_total_error"]
    rest = ["popular_overlap", "popular_items", "score", "recommender", "true_author_share"]
    record["utility"] = dict.fromkeys(measures + rest)
    unknown = {"score": None, "interval": None, "useful": False}
    record["utility"]["uses"] = dict.fromkeys(["recommend", "totals", "rows"], unknown)
    record["card"] = ng.release(platform[0], ng.Direct(tau=1.0)).card.to_record()
    for figures in (record["worst"], record["estimators"]["blind"]):
        figures["matched_auc"], figures["intervals"]["precision"] = None, [None, None]
    text = Page(audit_page(record)).text
    assert "Error in item means –" in text and "None" not in text
    assert "No formal guarantee" in text and "differential privacy" not in text


def test_a_released_graph_has_a_page(platform):
    truth = platform[1]
    text = Page(audit_page(audit_ties(truth, truth, resamples=20).to_record())).text
    assert "120 are real ties" in text and "120 published ties" in text
    assert "items that give" not in text


def test_plots_draw_the_audits_own_numbers(audit):
    record = audit.to_record()
    curves = record["curves"]
    leader = audit.to_frame().sort_values(["precision", "average_precision"]).index[-1]
    precision, roc = report.plot_precision(audit).axes[0], report.plot_roc(record).axes[0]
    assert precision.lines[0].get_label() == leader
    assert list(precision.lines[0].get_ydata()) == curves["precision"][leader]
    assert list(roc.lines[0].get_ydata()) == curves["recall"][leader]
    assert roc.get_xscale() == "log"
    dots = report.plot_estimators(audit).axes[0].collections[-1].get_offsets()[:, 0]
    assert list(dots) == sorted((one.precision for one in audit.estimators.values()), reverse=True)
    assert sum(bar.get_height() for bar in report.plot_exposure(audit).axes[0].patches) == 60
    sizes, returns = report.plot_return_on_attack(audit).axes[0].lines[0].get_data()
    income = 100 * audit.worst.precision_at[100] * 58.129
    assert (sizes[0], returns[0]) == (100, pytest.approx(income / 1441 - 1))


def test_every_estimator_is_explained():
    assert [name for name in METHODS if not describe_method(name)] == []


def test_small_numbers_never_read_as_zero():
    assert percent(0.0000312) == "0.0031%"
    assert score(0.000312) == "0.00031"
    assert count(0.0312) == "0.031"
    assert dollars(0.001) == "$0.001"


def test_a_wrong_record_or_a_missing_value_is_an_error(blind):
    with pytest.raises(InputError, match="not a netgame audit"):
        audit_page(blind, before={"format": "netgame.card", "version": 1})
    with pytest.raises(UndefinedError):
        render("audit.html")


def test_a_browser_loads_the_page(html, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        pytest.skip("Chromium is not installed")
    path = tmp_path / "report.html"
    path.write_text(html, encoding="utf-8")
    off = ["gpu", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{feature}" for feature in off)]
    flags += ["--no-sandbox"] if os.name == "posix" and os.geteuid() == 0 else []
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    done = subprocess.run([*command, path.as_uri()], capture_output=True, timeout=120, check=True)
    loaded, written = Page(done.stdout.decode()), Page(html)
    assert loaded.tags.count("svg") == 5 and "script" not in loaded.tags
    assert (loaded.text, loaded.drawn) == (written.text, written.drawn)
