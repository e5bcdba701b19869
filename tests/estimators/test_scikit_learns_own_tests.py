"""The installed scikit-learn's tests of its stacks, with outfold's classes in their place."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

RUN = """
import sys, pytest, sklearn.ensemble, outfold

pytestmark = pytest.mark.slow
sklearn.ensemble.StackingClassifier = outfold.StackClassifier
sklearn.ensemble.StackingRegressor = outfold.StackRegressor
options = ["-q", "-rA", "--tb=line", "-p", "no:cacheprovider", "--noconftest", "-c", "pytest.ini"]
sys.exit(pytest.main([*options, "--pyargs", "sklearn.ensemble.tests.test_stacking"]))
"""
PREFIT, ERROR, NAMES, DEFAULT = 'cv="prefit"', "Errors", "Output names", "refit=True"
# By test, the words by which docs/switching.md lists the difference.
DIFFERENCES = {
    "test_stacking_prefit": PREFIT,
    "test_stacking_prefit_error": PREFIT,
    "test_stacking_classifier_error": ERROR,
    "test_stacking_regressor_error": ERROR,
    "test_stacking_final_estimator_attribute_error": ERROR,
    "test_stacking_without_n_features_in": ERROR,
    "test_routing_passed_metadata_not_supported": ERROR,
    "test_get_feature_names_out": NAMES,
    "test_stacking_cv_influence": DEFAULT,
}


def test_only_the_listed_tests_fail(tmp_path):
    (tmp_path / "pytest.ini").touch()
    run = subprocess.run([sys.executable, "-c", RUN], cwd=tmp_path, capture_output=True, text=True)
    outcomes = re.findall(r"^(PASSED|FAILED|ERROR) \S*::(\w+)", run.stdout, re.M)
    failed = {name for outcome, name in outcomes if outcome != "PASSED"}
    assert len(outcomes) > 70 and failed == DIFFERENCES.keys(), run.stdout


@pytest.mark.parametrize("words", sorted({*DIFFERENCES.values()}))
def test_the_docs_list_each_difference(words):
    assert words in (Path(__file__).parents[2] / "docs/switching.md").read_text(encoding="utf-8")
