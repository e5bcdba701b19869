"""The report in a real browser."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from outfold import AutoStackClassifier, AutoStackRegressor, load

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]  # fixtures are fitted once
SCRIPT, IMAGE = "<script>", '"><img src=x onerror=alert(1)>'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None and "CI" not in os.environ:
        pytest.skip("Chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


def fitted(width):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {SCRIPT: random.normal(size=400), "{{ 7 * 7 }}": random.choice([IMAGE, "&amp;"], 400)}
    )
    y = X[SCRIPT] + (X["{{ 7 * 7 }}"] == IMAGE) + random.normal(size=400)
    if width:
        y = pd.qcut(y, width, labels=[IMAGE, "</svg>", "</table>"][:width]).astype(str)
    kind = AutoStackClassifier if width else AutoStackRegressor
    return kind(None, max_models=2).fit(X, y.rename("</title>"))


@pytest.mark.parametrize("width", [0, 2, 3])
def test_the_page_is_offline_free_of_errors_and_shows_text_as_typed(browser, width, tmp_path):
    fitted(width).save(tmp_path / "model")
    load(tmp_path / "model").report(tmp_path / "report.html")
    page, problems, requests = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requests.append(request.url))

    page.goto((tmp_path / "report.html").as_uri())

    assert (problems, requests) == ([], [(tmp_path / "report.html").as_uri()])
    assert page.locator("script, img").count() == 0
    assert page.inner_text("h1") == "Predicting </title>"
    for section in ("#columns", "#importance"):
        assert page.locator(f"{section} .name").all_inner_texts()[0] == SCRIPT
        assert "{{ 7 * 7 }}" in page.inner_text(section)
    assert IMAGE in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    titles = page.locator("h2, h3").all_inner_texts()
    assert {"Score against time", "Calibration", "ROC curve" if width else "Residuals"} < set(
        titles
    )


def test_the_report_shows_inline(browser):
    model, page = fitted(0), browser.new_page()
    page.set_content(model.report()._repr_html_())
    assert (
        f"{model.estimate_.value:.4g}"
        in page.frame_locator("iframe").locator("#verdict").inner_text()
    )


def test_a_validator_finds_the_result_first_and_the_algebra_last(browser):
    random = np.random.default_rng(0)
    days = random.integers(1500, size=3000)
    X = pd.DataFrame(
        {
            "debt": random.normal(size=3000),
            "day": np.datetime64("2020-01-01") + days.astype("m8[D]"),
        }
    )
    y = np.where(X["debt"] + days / 400 + random.logistic(size=3000) > 3, SCRIPT, IMAGE)
    model = AutoStackClassifier(None, max_models=2, monotone={"debt": 1}).fit(X[:2000], y[:2000])
    test = X[2000:].assign(debt=X["debt"] + 1, region=np.resize([IMAGE, "north"], 1000)), y[2000:]
    report = model.with_decision(recall=0.8).report(test=test, by="region")
    page = browser.new_page(viewport={"width": 360, "height": 700})

    page.set_content(report.html)

    titles = page.locator("h2").all_inner_texts()
    assert titles[:3] == ["How it decides", "What it relies on", "On the test rows"]
    assert "ρσ²" in page.locator(".cards > div").last.inner_text()
    assert f"It predicts {SCRIPT} when" in page.inner_text("#decision")
    assert page.locator("#confusion th[scope=col]").all_inner_texts() == [IMAGE, SCRIPT]
    assert page.locator("#subgroups th[scope=row]").all_inner_texts() == [IMAGE, "north"]
    assert "debt has drifted: higher values" in page.inner_text("#drift")
    for words in ("in 5 folds", "never falls as debt rises", "A weighted sum of the columns"):
        assert words in page.inner_text("#method")
    assert page.locator("#importance .track b").count() == 2
    assert {"2021", "2023"} < set(page.locator("svg[aria-label=day] text").all_text_contents())
    assert page.locator("svg[aria-label='Precision against recall']").count() == 1
    assert page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_model_its_charts_and_a_waterfall_show_in_a_notebook_and_style_nothing_else(browser):
    model, page = fitted(2), browser.new_page(viewport={"width": 360, "height": 700})
    row = {SCRIPT: 1.5, "{{ 7 * 7 }}": IMAGE}
    shown = [model, model.explain(row).plot(), *model.report().charts.values()]

    page.set_content("<h3 id=other>Notes</h3>" + "".join(each._repr_html_() for each in shown))

    parts = page.locator(".outfold").all_inner_texts()
    assert len(parts) == len(shown) > 8 and repr(model.estimate_) in parts[0]
    assert f"{SCRIPT} = 1.5" in parts[1] and f"({model.predict_proba(row)[0, 1]:.1%})" in parts[1]
    assert page.locator("script, img").count() == 0
    assert page.evaluate("getComputedStyle(other).marginTop") != "0px"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
