"""Words, runs of letters and sentence embeddings."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from outfold import AutoStackClassifier, AutoStackRegressor, load
from outfold.columns import sentences
from outfold.columns.text import Terms, has_dirty_levels
from outfold.keeping import Keep

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ENCODER = "Xenova/all-MiniLM-L6-v2"
RANKS = {"Junior": 1, "Senior": 3, "Chief": 6, "Trainee": 0, "Deputy": 4, "Acting": 2}
JOBS = ["Nurse", "Clerk", "Driver", "Engineer", "Analyst", "Guard", "Cook", "Planner", "Porter"]


@pytest.mark.parametrize("of_letters", [False, True])
def test_terms_are_scikit_learns_with_a_softer_idf(of_letters):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(JOBS, 5)) + f" x{row}" for row in range(60)]
    kind = {"analyzer": "char_wb", "ngram_range": (3, 4)} if of_letters else {"ngram_range": (1, 2)}
    theirs = TfidfVectorizer(binary=True, min_df=2, smooth_idf=False, **kind).fit(texts)
    theirs.idf_ = theirs.idf_**0.5

    ours = Terms.of(pd.Series(texts), 1e9, Keep.ROWS, of_letters)

    order = [theirs.vocabulary_[word] for word in ours.words]
    assert len(order) == len(theirs.vocabulary_)
    new = [*texts[:5], "", texts[0].upper()]
    expected = theirs.transform(new).toarray()[:, order]
    assert_allclose(ours.encode(pd.Series(new)).toarray(), expected, atol=1e-6)


def test_a_new_job_title_is_predicted_from_its_words():
    titles = [
        (f"{rank} {job}", pay + at) for rank, pay in RANKS.items() for at, job in enumerate(JOBS)
    ]
    rows = pd.DataFrame(titles, columns=["title", "pay"])
    is_new = np.arange(len(rows)) % 7 == 0
    train = pd.concat([rows[~is_new]] * 6)

    model = AutoStackRegressor(None, max_models=1).fit(train[["title"]], train["pay"])

    assert model.column_kinds_ == {"title": "category"}
    assert_allclose(model.predict(rows[is_new]), rows["pay"][is_new], atol=1)
    assert_allclose(model.predict({"title": "junior nurse"}), model.predict(rows[:1]), atol=1e-6)


def test_codes_and_well_filled_levels_are_not_dirty():
    titles = [f"{rank} {job}" for rank in RANKS for job in JOBS]
    assert has_dirty_levels(titles, 500) and not has_dirty_levels(titles, 50_000)
    assert not has_dirty_levels(
        [f"N{n}{['UA', 'AA', 'DL', 'WN', 'JB', 'MQ'][n % 6]}" for n in range(99)], 500
    )
    assert not has_dirty_levels([f"shop {n}" for n in range(99)], 500)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("huggingface_hub")
    folder = tmp_path_factory.mktemp("encoder")
    try:
        for names in (["tokenizer.json"], sentences._NETWORKS):
            shutil.copy(sentences._find(ENCODER, names, may_download=True), folder)
        sentences.open_encoder(str(folder), may_download=True)
    except ValueError as error:
        pytest.skip(f"the encoder cannot be had here: {error}")
    return folder


def remarks(animals, vehicles):
    forms = [
        "I saw a {} there",
        "that is my {} outside",
        "we bought the {} today",
        "look at a {} now",
    ]
    texts = [form.format(word) for word in (*animals, *vehicles) for form in forms]
    return pd.DataFrame({"text": texts}), np.repeat([1, 0], [4 * len(animals), 4 * len(vehicles)])


@pytest.fixture(scope="module")
def embedded(folder):
    X, y = remarks(
        ["dog", "cat", "horse", "cow", "sheep", "lion", "mouse", "fox", "wolf", "pig"],
        ["car", "bus", "truck", "train", "van", "bicycle", "boat", "plane", "taxi", "tram"],
    )
    return AutoStackClassifier(None, max_models=1, text_encoder=folder).fit(X, y)


NEW = remarks(["rabbit", "zebra", "goat"], ["motorcycle", "ferry", "limousine"])


def test_embeddings_know_words_that_training_never_had(embedded):
    assert embedded.score(*NEW) > 0.9
    row = NEW[0].iloc[3].to_dict()
    assert_allclose(embedded.predict_proba(row), embedded.predict_proba(NEW[0])[[3]], atol=1e-6)
    assert b"rabbit" not in pickle.dumps(embedded)


def test_a_file_finds_its_encoder_where_it_is_told_and_refuses_another(embedded, folder, tmp_path):
    embedded.save(tmp_path / "model")
    moved = shutil.copytree(folder, tmp_path / "moved")
    again = load(tmp_path / "model", text_encoder=moved)
    assert_array_equal(again.predict_proba(NEW[0]), embedded.predict_proba(NEW[0]))
    with Path(moved, "tokenizer.json").open("a") as file:
        file.write(" ")
    with pytest.raises(ValueError, match="another hash"):
        load(tmp_path / "model", text_encoder=moved).predict(NEW[0])


def test_a_name_in_a_file_downloads_nothing(embedded, tmp_path, monkeypatch):
    asked = []

    def download(*_, local_files_only):
        asked.append(local_files_only)
        raise FileNotFoundError

    embedded.save(tmp_path / "model")
    model = load(tmp_path / "model")
    model.predictor_.members.sentences[0].source = "someone/else"
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(ValueError, match="pass `text_encoder` when you load"):
        model.predict(NEW[0])
    assert asked == [True]


def test_an_encoder_with_no_time_is_left_out_with_a_warning(folder):
    X = pd.DataFrame({"text": [f"remark {row} on topic {row % 7}" for row in range(5000)]})
    model = AutoStackRegressor(0.5, text_encoder=folder).fit(X, np.arange(5000) % 7)
    assert "text encoder is not used" in model.warnings_[0]
