# %% [markdown]
# # Tutorial
#
# In ten minutes you will fit a model, learn how good it is, choose how it decides, explain one
# prediction, and save it. The table comes with scikit-learn: 569 tumours, with 30 measurements
# each.
#
# ## 1. Fit
#
# A frame goes in as it is. Words, dates, text and blanks need no preparation.

# %%
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import outfold

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
y = y.map({0: "malignant", 1: "benign"}).rename("diagnosis")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)

model = outfold.AutoStackClassifier(time_budget=3).fit(X_train, y_train)
print(model.leaderboard()[["log_loss", "weight", "accuracy"]].head(6).round(3))

# %% [markdown]
# In three seconds it tried many candidates, and gave weight to those that help. The rows named
# `stack_` are combinations of the others.
#
# ## 2. See how good it is
#
# The estimate uses only predictions for rows that the models had not seen, so you need no test set
# to get it. The verdict says whether combining was worth it.

# %%
print(model.estimate_, model.verdict_, sep="\n")

# %% [markdown]
# ## 3. Choose how it decides
#
# Missing a malignant tumour is worse than a false alarm. Ask the model to find at least 97% of
# them, and then check that on the test rows.

# %%
model = model.with_decision(recall=0.97, positive="malignant")
print(model.decision_, model.evaluate(X_test, y_test), sep="\n\n")

# %% [markdown]
# ## 4. Explain a prediction

# %%
why = model.explain(X_test[:1])
print(model.predict(X_test[:1]), *why.reasons(top=3).iloc[0], sep="\n")
why.plot(0, top=6).save("why.html")

# %% [markdown]
# ![A waterfall from the base value to one prediction](why.png)
#
# ## 5. Write the report
#
# It is one page that needs no network, for anyone who must approve the model.

# %%
model.report("report.html", test=(X_test, y_test))

# %% [markdown]
# ![The top of the report](report.png)
#
# ## 6. Save it, and check later rows
#
# The file holds no pickle and no training row. Here one instrument has started to read too high:

# %%
model.save("tumours.outfold")

later = X_test.assign(**{"mean texture": X_test["mean texture"] * 1.3})
found = outfold.load("tumours.outfold").drift(later)
print(found[found["drifted"]].round(2))

# %% [markdown]
# ## The same from the command line
#
# ```text
# outfold fit train.csv --target diagnosis --time 3 --recall 0.97 --positive malignant
# outfold predict train.outfold new.csv --reasons 3 --out predictions.csv
# outfold report train.outfold --test test.csv
# outfold drift train.outfold new.csv
# ```
#
# Next, read about [automatic stacks](automatic.md), or [ship the model](shipping.md).
