"""The report in a real browser."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from outfold import AutoStackClassifier, AutoStackRegressor, load

pytestmark = pytest.mark.xdist_group("report")  # so that its fixtures are fitted once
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
