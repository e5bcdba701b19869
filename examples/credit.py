"""A credit model: from a raw file to a decision rule, reasons, a report and a drift check.

With no arguments it makes up its customers. For your own: credit.py FILE TARGET BAD_CLASS GROUP
It writes credit.outfold and credit.html.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import outfold


def made_up_customers(n_rows, seed):
    random = np.random.default_rng(seed)
    limit = np.exp(random.normal(11.7, 0.8, n_rows)).round(-3)
    used, late = random.beta(1.2, 2, n_rows), random.poisson(0.4, n_rows)
    job = random.choice(["employed", "self-employed", "student"], n_rows, p=[0.7, 0.2, 0.1])
    days = random.integers(1800, size=n_rows)
    risk = 6.3 - 0.8 * np.log(limit) + 2 * used + late * (0.5 + used) + 0.5 * (job != "employed")
    columns = {
        "limit": limit,
        "balance": (limit * used).round(),
        "months late": late,
        "age": 21 + random.gamma(2.5, 6, n_rows).astype(int),
        "job": job,
        "opened": np.datetime64("2020-01-01") + days.astype("m8[D]"),
        "sex": random.choice(["female", "male"], n_rows),
        "default": np.where(risk + days / 2000 + random.logistic(size=n_rows) > 0, "Yes", "No"),
    }
    return pd.DataFrame(columns)


def decide(path, target, bad, group, seconds):
    rows = outfold.read_table(path, target=target)
    y = rows.pop(target)
    train, test, y_train, y_test = train_test_split(rows, y, random_state=0, stratify=y)
    # The model must not learn from the protected column, but is checked on each of its groups.
    model = outfold.AutoStackClassifier(seconds, column_kinds={group: "ignored"}).fit(
        train, y_train
    )

    # A loan that defaults costs five times as much as a good customer who is turned away.
    bad, good = sorted(model.classes_, key=lambda label: str(label) != bad)
    model = model.with_decision(costs={bad: {good: 5}, good: {bad: 1}}, positive=bad)
    print(model.decision_, model.evaluate(test, y_test, by=group), sep="\n\n")
    model.report("credit.html", test=(test, y_test), by=group)
    model.save("credit.outfold")

    refused = test[model.predict(test) == bad][:2]
    for customer, reasons in model.explain(refused).reasons(3, toward=bad).iterrows():
        print(f"\nCustomer {customer} is refused:", *filter(None, reasons), sep="\n  ")


def check(next_month):
    found = outfold.load("credit.outfold").drift(next_month)
    print(f"\n{found.round(3)}\nDrifted next month: {', '.join(found.index[found['drifted']])}")


if __name__ == "__main__":
    if len(sys.argv) == 5:
        decide(*sys.argv[1:], seconds=10)
    else:
        made_up_customers(8000, seed=0).to_csv("customers.csv", index=False)
        decide("customers.csv", "default", "Yes", "sex", seconds=2)
        later = made_up_customers(1500, seed=1).drop(columns="default")
        check(later.assign(limit=later["limit"] * 1.5, age=later["age"] + 5))
