import re
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
EXPECTED = {
    "like_h2o": r"(?s)xgboost.*stack_best_of_family on new rows: log loss 0\.[01]",
    "like_auto_sklearn": r"(?s)svm.*[1-8] members on new rows: log loss 0\.[01]",
    "competition": r"The submission scores 0\.1[0-3]",
    "production": r"(?s)The service says (\d+), from.*model says \[\1\.0.*Retrained on 1,500",
    "credit": r"(?s)It predicts Yes when.*: for Yes.*Drifted next month: limit, age",
    "digits": r"stack +0\.9861",
    "digits_with_boosting": r"boosting +0\.9\d+",
    "gated_blending": r"svm: 0\.9\d+, passed, in place of stump",
    "faulty_member": r"faulty +\d+\.\d+ +0\.0[0-4]",
}


@pytest.mark.parametrize(
    "script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_example(script, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if script.stem == "like_h2o":
        pytest.importorskip("xgboost")
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(EXPECTED[script.stem], capsys.readouterr().out)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.stem
)
def test_the_docs_code_runs_and_their_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    if page.stem != "guide":  # which the next test builds
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_guide_is_what_its_script_gives_and_its_claims_hold():
    script = runpy.run_path(str(ROOT / "docs/scripts/build_pages.py"))
    page, found = script["build"]("guide")
    assert script["notebook"]() == (ROOT / "docs/guide.ipynb").read_text(encoding="utf-8")

    def words(text):
        """Other versions of the libraries give slightly other numbers."""
        return re.sub(r"[-\d.\s]+", " ", text)

    assert words(page) == words((ROOT / "docs/guide.md").read_text(encoding="utf-8"))
    assert found["simulated"] == pytest.approx(found["by_formula"], rel=0.03)
    (copy, copies), (unlike_member, unlike) = found["errors"].values()
    assert unlike / unlike_member < 0.85 * copies / copy < 0.85
    accuracy, by_method = found["table"]["accuracy"], found["losses"].mean()
    assert min(accuracy["stack"], accuracy["blend"]) > accuracy["majority vote"]
    assert by_method["stack"] < 0.9 * by_method["blend"] and found["gated"].gate_.replaced
    assert found["leaky_rmse"] > 1.05 * found["honest_rmse"]
    assert found["own_loss"] < 0.6 * found["true_loss"]
    assert found["blend"].estimate_.value == pytest.approx(found["true_loss"], rel=0.3)
