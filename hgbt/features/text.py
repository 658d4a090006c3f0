"""Learns a score from a column of text: a ridge regression of the Newton step on its TF-IDF."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import ridge_regression

from hgbt.features.cross_fitting import CrossFitting
from hgbt.features.judging import MIN_EVIDENCE, find_evidence
from hgbt.jit.views import Array
from hgbt.model.text_scores import TextScores, count_terms, weigh_terms
from hgbt.numeric.blas import one_blas_thread

MIN_TEXTS = 2  # distinct ones that a term must occur in
MAX_TERMS = 2**17
PENALTY = 1.5  # in rows
TOLERANCE = 0.02  # of the solver; the trees need no more


def learn_text_scores(
    column: int, places: Array, texts: list, derivatives: Array, fitting: CrossFitting
) -> tuple[TextScores, list[Array]] | None:
    """Return the scores for new rows and for the training rows, unless the text tells nothing.

    A training row has the text `texts[place]`, and is scored by a fit on other rows.
    """
    used, places = np.unique(places, return_inverse=True)
    texts = [
        "" if place < 0 or texts[place] is None else str(texts[place]) for place in used.tolist()
    ]
    # In an order of their own, since the solver's rounding depends on it.
    numbers = {text: number for number, text in enumerate(sorted(set(texts)))}
    places, counts = np.array([numbers[text] for text in texts])[places], count_terms(list(numbers))
    terms, n_texts = np.unique(counts.indices, return_counts=True)
    common = np.sort(
        np.argsort(-n_texts, kind="stable")[: min(MAX_TERMS, (n_texts >= MIN_TEXTS).sum())]
    )
    if not len(common):
        return None
    terms, idf = (
        terms[common].astype(np.int64),
        (1 + np.log(len(numbers) / n_texts[common])).astype(np.float32),
    )
    weighted = weigh_terms(counts, terms, idf)

    scores = np.zeros((len(derivatives), len(places)), np.float32)
    fits = []
    for is_seen, is_scored in fitting.splits():
        fits.append(_fit(weighted, places[is_seen], derivatives[:, :, is_seen]))
        scores[:, is_scored] = (weighted @ fits[-1])[places[is_scored]].T
    evidence = partial(find_evidence, units=fitting.units)
    if max(map(evidence, derivatives, scores, strict=True)) <= MIN_EVIDENCE:
        return None
    # The folds' mean scores as they do, and has seen all rows.
    slopes = (
        _fit(weighted, places, derivatives) if fitting.is_in_time_order else np.mean(fits, axis=0)
    )
    return TextScores(column, terms, idf, np.ascontiguousarray(slopes)), list(scores)


def _fit(texts: csr_array, places: Array, derivatives: Array) -> Array:
    """Return slopes by term and output. Rows of the same text count as one, of their weight."""
    weights = np.bincount(places, derivatives[:, 1].mean(axis=0), texts.shape[0])
    if not len(seen := np.flatnonzero(weights)):
        return np.zeros((texts.shape[1], len(derivatives)), np.float32)
    sums = np.array([np.bincount(places, each, len(weights))[seen] for each in derivatives[:, 0]])
    steps, weights = (-sums / weights[seen]).T.astype(np.float32), weights[seen].astype(np.float32)
    with one_blas_thread():
        slopes = ridge_regression(
            texts[seen], steps, PENALTY, sample_weight=weights, solver="sparse_cg", tol=TOLERANCE
        )
    return np.atleast_2d(slopes).T.astype(np.float32)
