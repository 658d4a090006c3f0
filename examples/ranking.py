"""Tune a ranker in a pipeline, with and without metadata routing, and check it against a loop."""

import numpy as np
import pandas as pd
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from hgbt import HistGBRanker
from hgbt.metrics import ndcg_score, ndcg_scorer

# 3,000 products that were shown for 150 searches, in no order, and graded from 0 to 3.
random = np.random.default_rng(0)
qid = np.char.add("search ", random.integers(0, 150, 3000).astype(str))
X = pd.DataFrame(
    {
        "text_match": random.normal(size=3000),
        "price": random.lognormal(3, 1, 3000),
        "brand": random.choice(["acme", "bolt", "core"], 3000),
    }
)
appeal = X.text_match - np.abs(np.log(X.price) - 3) + (X.brand == "bolt")
y = np.digitize(appeal + random.normal(size=3000), [0, 1, 2])

scale = make_column_transformer(
    (StandardScaler(), ["text_match", "price"]),
    remainder="passthrough",
    verbose_feature_names_out=False,
).set_output(transform="pandas")
model = Pipeline([("scale", scale), ("rank", HistGBRanker(max_iter=40))])
leaves, folds = [2, 6, 31], GroupKFold(3)
search = GridSearchCV(model, {"rank__max_leaf_nodes": leaves}, scoring=ndcg_scorer(10), cv=folds)

# With routing on, qid reaches the ranker and the scorer, and groups the splitter.
with config_context(enable_metadata_routing=True):
    routed = clone(search).fit(X, y, qid=qid, groups=qid)

# With routing off, the ids travel as a column of X.
by_column = clone(search).set_params(estimator__rank__qid_column="search")
by_column.fit(X.assign(search=qid), y, groups=qid)


def score_fold(n_leaves, train, test):
    candidate = clone(model).set_params(rank__max_leaf_nodes=n_leaves)
    candidate.fit(X.iloc[train], y[train], rank__qid=qid[train])
    return ndcg_score(y[test], candidate.predict(X.iloc[test]), qid=qid[test], k=10)


by_hand = [np.mean([score_fold(n, *fold) for fold in folds.split(X, y, qid)]) for n in leaves]
results = pd.DataFrame(
    {
        "routing": routed.cv_results_["mean_test_score"],
        "qid_column": by_column.cv_results_["mean_test_score"],
        "loop": by_hand,
    },
    index=pd.Index(leaves, name="leaves"),
)
print(f"NDCG@10\n{results}\n")
assert np.allclose(results.T, by_hand, rtol=0, atol=1e-12)

shown = X.assign(grade=y, score=routed.predict(X))[qid == "search 0"]
print(f"The best products for one search\n{shown.nlargest(5, 'score')}")
