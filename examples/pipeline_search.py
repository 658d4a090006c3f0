"""Tunes a Pipeline on a table of numbers, categories, gaps and free text."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from hgbt import HistGBClassifier

rng = np.random.default_rng(0)
words = [f"word{i}" for i in range(300)] + ["refund", "broken"] * 10
tickets = pd.DataFrame(
    {
        "text": [" ".join(rng.choice(words, 8)) for _ in range(3000)],
        "channel": rng.choice(["mail", "phone", "chat"], 3000),
        "days_open": np.where(rng.random(3000) < 0.1, np.nan, rng.exponential(5, 3000)),
    }
)
risk = 2 * tickets.text.str.contains("refund") + (tickets.channel == "phone")
escalated = risk + (tickets.days_open > 7) + rng.logistic(size=3000) > 2

# Only the text needs preparing, but its matrix is sparse, and so must the rest be.
prepare = make_column_transformer(
    (TfidfVectorizer(), "text"), (OneHotEncoder(), ["channel"]), remainder="passthrough"
)
pipeline = Pipeline([("prepare", prepare), ("boost", HistGBClassifier(random_state=0))])
grid = {"boost__max_leaf_nodes": [4, 31], "boost__learning_rate": [0.03, 0.1]}
search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3).fit(tickets, escalated)
print(f"AUC {search.best_score_:.3f} with {search.best_params_}")
