"""A scorer cannot be stored, and nothing takes its place unnoticed."""

import pytest
from helpers import classes
from sklearn.metrics import fbeta_score, make_scorer

from outfold import AutoStackClassifier, load

SCORER = make_scorer(fbeta_score, beta=3)


@pytest.fixture(scope="module")
def model():
    return AutoStackClassifier(None, max_models=1, metric=SCORER).fit(*classes(300))


def test_a_recipe_asks_for_the_scorer(model):
    with pytest.raises(ValueError, match="made with a scorer of your own"):
        AutoStackClassifier(from_recipe=model.recipe()).fit(*classes(300))
    again = AutoStackClassifier(from_recipe=model.recipe(), metric=SCORER).fit(*classes(300))
    assert again.threshold_ == pytest.approx(model.threshold_, abs=0.05)


@pytest.mark.filterwarnings("ignore:.*used in training")
def test_a_loaded_model_names_the_metric_that_it_uses_instead(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, (X, y) = load(tmp_path / "model"), classes(300)
    with pytest.warns(UserWarning, match="cannot hold your scorer.*scores by log_loss"):
        loaded.evaluate(X, y)
    score = loaded.set_params(metric=SCORER).evaluate(X, y).score.value
    assert score == pytest.approx(fbeta_score(y, model.predict(X), beta=3))
