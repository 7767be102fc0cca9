"""The report and the figures in a real browser, with the network off."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import foldwise as fw
from tests.report.synthetic import inputs_with

SCRIPT = "<script>alert(1)</script>"
NAMES = {"strong": SCRIPT, "weak": "อุณหภูมิ", "noise": "폭력 검거", "kind": "<b>$x$</b> %{y} &lt;"}
LABELS = {"yes": '<a href="x">ใช่</a>', "no": "</script><!--"}


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a result's report, and afterwards checks that it logged nothing, opened no dialog and made no request."""
    page = browser.new_page(offline=True)
    problems = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
    page.on("request", lambda request: request.url.endswith("report.html") or problems.append(request.url))

    def open_page(result, width=1100):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(result.report(tmp_path / "report.html").as_uri())
        page.wait_for_selector("body.drawn")
        return page

    yield open_page
    page.close()
    assert problems == []


@pytest.mark.parametrize(
    ("targets", "options", "titles"),
    [
        (["answer"], {"costs": 5}, ["Confusion matrix", "ROC curve", "Precision and recall", "Cost against threshold"]),
        (["grade"], {"test_size": 0}, ["Confusion matrix", "ROC curve", "Calibration"]),
        (["warm", "wet"], {}, ["Confusion matrix", "Precision and recall", "Calibration"]),
        (["amount"], {}, ["Predicted against actual", "Residuals"]),
    ],
)
def test_every_figure_is_drawn_and_fits_a_phone(open_report, targets, options, titles):
    page = open_report(fw.select(inputs_with(*targets), target=targets, models="linear", **options), width=380)
    always_shown = ["Importance", "The mean prediction, by strong", "Leaderboard"]
    assert {*titles, *always_shown} <= set(page.locator("figure:has(.plot) h3").all_inner_texts())
    for plot in page.locator(".plot").all():
        assert plot.locator(".point, .js-line, .hm image").count() > 0
        assert plot.locator(".nsewdrag").first.bounding_box()["width"] > 150
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_names_and_labels_stay_text(open_report):
    frame = inputs_with("answer").with_columns(pl.col("answer").replace(LABELS)).rename(NAMES | {"answer": "<i>y</i>"})
    page = open_report(fw.select(frame, target="<i>y</i>", models="linear"))
    assert page.inner_text("h1") == "Predicting <i>y</i>"
    assert set(NAMES.values()) <= set(page.locator("#reading td").all_inner_texts())
    drawn = page.locator(".plot text").all_text_contents()
    assert {SCRIPT, *list(NAMES.values())[1:], LABELS["no"]} <= set(drawn)
    assert page.locator("main a, main b, main i").count() == 0


def test_figures_save_for_a_paper(chromium, monkeypatch, tmp_path):
    monkeypatch.setenv("BROWSER_PATH", str(chromium))
    figure = fw.plot.distributions({"<b>ฝน</b>": 0.5, "비": 0.5}, {"<b>ฝน</b>": 0.9, "비": 0.1})
    for extension, signature in (("svg", b"<svg"), ("pdf", b"%PDF"), ("PNG", b"\x89PNG")):
        fw.plot.save(figure, tmp_path / f"figure.{extension}", width=500, scale=2)
        assert (tmp_path / f"figure.{extension}").read_bytes().startswith(signature)
    assert np.frombuffer((tmp_path / "figure.PNG").read_bytes()[16:24], ">u4").tolist() == [1000, 840]
    assert "<b>ฝน</b>" in ElementTree.parse(tmp_path / "figure.svg").getroot().itertext()
