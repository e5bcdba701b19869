# %% [markdown]
# # A guide to stacking
#
# This is for a reader who knows how to fit and test one model. Every number on the page comes from
# [one script](scripts/guide.py), which is also [a notebook](guide.ipynb).

# %%
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import outfold

# %% [markdown]
# ## Why ensembles work
#
# Take M models whose errors e₁ … e_M each have variance σ², and of which any two have correlation
# ρ. The error of their mean is the mean of their errors. The variance of a sum is the sum of all
# covariances: M of them are a variance, σ², and the other M(M − 1) are ρσ². So
#
# ```text
# Var(mean) = (M σ² + M (M − 1) ρ σ²) / M²
#           = σ²/M + ρσ² − ρσ²/M
#           = ρσ² + (1 − ρ) σ²/M
# ```
#
# More models shrink only the second term. The first is the error that they share, and only a lower
# ρ removes it. To check this, give each model one shared error and one of its own:

# %%
random, by_formula, simulated = np.random.default_rng(0), [], []
print("  ρ    M  formula  simulated")
for rho in (0.0, 0.5, 0.9):
    for n_models in (1, 5, 50):
        shared, own = random.normal(size=(50_000, 1)), random.normal(size=(50_000, n_models))
        mean_error = (rho**0.5 * shared + (1 - rho) ** 0.5 * own).mean(axis=1)
        by_formula.append(outfold.ensemble_variance(1, rho, n_models))
        simulated.append(mean_error.var())
        print(f"{rho:3} {n_models:4} {by_formula[-1]:8.3f} {simulated[-1]:10.3f}")

# %% [markdown]
# Five models at ρ = 0.5 beat fifty at ρ = 0.9.
#
# ## Bagging, voting, blending and stacking
#
# | Method | Members | How they are combined |
# |---|---|---|
# | Bagging | One kind, each on a resample of the rows | A plain mean or vote |
# | Voting | Several kinds, on the same rows | A plain mean or vote |
# | Blending | Several kinds, on part of the rows | Learnt, from the rows that were held out |
# | Stacking | Several kinds, once per fold | Learnt, from every row's out-of-fold prediction |
#
# Bagging lowers ρ by changing the rows, and the other three by changing the model. A vote trusts a
# poor member as much as a good one; a learnt combiner can give it no weight. The price is that the
# combiner needs predictions for rows that the members have not seen.
#
# A blend gets them from one hold-out, and a stack from K folds. Each line here is one fit of a
# member, which learns from the rows marked `·` and predicts those marked `█`:
#
# ```text
# Blend                           Stack
# fit 1     ················████  fit 1     ████················
#                                 fit 2     ····████············
#                                 fit 3     ········████········
#                                 fit 4     ············████····
#                                 fit 5     ················████
# combiner                  ████  combiner  ████████████████████
# ```
#
# With M members and n rows:
#
# | | Member fits | Rows that train the members | Rows that train the combiner |
# |---|---|---|---|
# | Blend, holding out 20% | M | 0.8 n | 0.2 n |
# | Stack, 5 folds | 5 M | all, 0.8 n at a time | n |
#
# So blend when rows are plenty and fits are slow, and stack when rows are few. On scikit-learn's
# 1,797 pictures of digits:

# %%
X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.2, random_state=42, stratify=y
)
three = [
    ("logistic", make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))),
    ("forest", RandomForestClassifier(100, random_state=42)),
    ("neighbours", make_pipeline(StandardScaler(), KNeighborsClassifier(3))),
]
meta = LogisticRegression(C=0.1, max_iter=3000)
table = outfold.compare(
    three, X_train, y_train, X_test, y_test, final_estimator=meta, random_state=42
)
print(table[["accuracy", "fits"]].round(3))

# %% [markdown]
# Both learnt combiners beat the vote here. But one test set of 360 rows cannot rank scores that
# differ by a few rows. `verdict_` compares a stack with its best member on the same rows, and says
# whether the gap is more than noise.
#
# ## When stacking clearly beats blending
#
# With only 150 training rows, a blend's combiner learns ten classes from 30 of them, and a stack's
# from all 150. This is the mean log loss over three draws of those rows:

# %%
unlike = [
    ("trees", ExtraTreesClassifier(20)),
    ("neighbours", KNeighborsClassifier()),
    ("logistic", make_pipeline(StandardScaler(), LogisticRegression())),
    ("discriminant", LinearDiscriminantAnalysis()),
    ("bayes", GaussianNB(var_smoothing=0.05)),
]
draws = []
for seed in range(3):
    few, rest, y_few, y_rest = train_test_split(X, y, train_size=150, random_state=seed, stratify=y)
    options = {"final_estimator": LogisticRegression(), "metric": "log_loss", "random_state": seed}
    draws.append(outfold.compare(unlike, few, y_few, rest, y_rest, **options)["log_loss"])
losses = pd.DataFrame(draws)[["blend", "stack"]]
print(losses.mean().round(2).to_string())

# %% [markdown]
# ## A layered, gated blend
#
# A blend has two layers: the members, and above them the combiner, which can be any model. A gate
# lets a member in only if it reaches a score on rows that are set aside for that, and calls up a
# reserve for one that fails. One split cannot tell ten digits apart, so here the stump gives way to
# the SVM.

# %%
first = [three[0], ("stump", DecisionTreeClassifier(max_depth=1))]
gate = outfold.Gate(min_score=0.9, reserves=[("svm", SVC())])
gated = outfold.BlendClassifier(
    first, RandomForestClassifier(), holdout=0.5, gate=gate, stack_method="predict", random_state=0
)
print(
    gated.fit(X_train, y_train).gate_, f"Test accuracy: {gated.score(X_test, y_test):.3f}", sep="\n"
)

# %% [markdown]
# ## Five copies against five unlike models
#
# Five forests with different seeds make nearly the same errors, so fewer of them cancel in a stack.
# The five models above are about as good on average, but their errors differ, and more cancel.

# %%
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
copies = [(f"forest {seed}", RandomForestClassifier(30, random_state=seed)) for seed in range(5)]
errors = {}
for name, members in {"copies": copies, "unlike": unlike}.items():
    stack = outfold.StackClassifier(members, random_state=0).fit(X_train, y_train)
    alone = [
        1 - copy.score(X_test, y_test) for each in stack.named_estimators_.values() for copy in each
    ]
    errors[name] = np.mean(alone), 1 - stack.score(X_test, y_test)
    print(f"{name}: ρ = {stack.diversity().variance.rho:.2f}; test rows wrong,", end=" ")
    print("{:.1%} by a member and {:.1%} by the stack".format(*errors[name]))
print(stack.diversity().correlation.round(2))

# %% [markdown]
# ## Trap 1: a meta-learner trained on in-fold predictions
#
# Trees that are grown in full repeat their training targets. Shown predictions for the members' own
# training rows, the meta-learner finds the trees perfect and gives them all the weight.

# %%
X, y = load_diabetes(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=1)
members = [("trees", ExtraTreesRegressor(10, random_state=0)), ("line", LinearRegression())]

fitted = [member.fit(X_train, y_train) for _, member in members]
in_fold, new = (np.transpose([each.predict(rows) for each in fitted]) for rows in (X_train, X_test))
leaky = LinearRegression().fit(in_fold, y_train)
leaky_rmse = root_mean_squared_error(y_test, leaky.predict(new))

honest = outfold.StackRegressor(members, LinearRegression(), random_state=0).fit(X_train, y_train)
honest_rmse = root_mean_squared_error(y_test, honest.predict(X_test))

print(f"in fold:     weight of trees {leaky.coef_[0]:.2f}, test RMSE {leaky_rmse:.1f}")
weight = honest.final_estimator_.coef_[0]
print(f"out of fold: weight of trees {weight:.2f}, test RMSE {honest_rmse:.1f}")

# %% [markdown]
# outfold's stacks refuse any split that would do this.
#
# ## Trap 2: a blend scored on its own hold-out
#
# The hold-out is new to the members, but it trained the combiner. A flexible combiner learns those
# rows by heart, so its score on them says nothing.

# %%
X, y = make_classification(6000, flip_y=0.3, random_state=0)
members = [("logistic", LogisticRegression()), ("bayes", GaussianNB())]
blend = outfold.BlendClassifier(members, RandomForestClassifier(min_samples_leaf=2), random_state=0)
held_out = blend.fit(X[:1000], y[:1000]).holdout_rows_

own_loss = log_loss(y[held_out], blend.predict_proba(X[held_out]))
true_loss = log_loss(y[1000:], blend.predict_proba(X[1000:]))
print(f"log loss on its own hold-out {own_loss:.3f}, and on new rows {true_loss:.3f}")

# %% [markdown]
# `estimate_` avoids this without more rows. It fits the combiner on four fifths of the hold-out and
# scores the other fifth, in turn:

# %%
print(blend.estimate_)
