"""Derived columns that a linear model makes of a text's words and character n-grams.

Terms are known only by their hashes, so the model holds none of the user's words.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer

from hgbt.jit.views import Array
from hgbt.model.features import Derived, DerivedColumn, Inputs
from hgbt.model.stored import Stored, require
from hgbt.table.schema import Schema

N_HASHES = 2**22  # for words and their pairs, and as many again for n-grams of characters
MAX_CHARACTERS = 4000  # of a text that are read
SYLLABLES = "\u3040-\u30ff\u3400-\u9fff"  # of Japanese and Chinese, which have no spaces
# A word, or one such syllable, or one sign that says something, as an emoji does.
WORD = re.compile(rf"[^\W{SYLLABLES}]+|[!?{SYLLABLES}]|[^\w\s!-~]")


@dataclass(frozen=True, eq=False)
class TextScores(Derived):
    column: int
    terms: Array  # int64, sorted: the hashes that count
    idf: Array  # per term
    slopes: Array  # (n_terms, n_scores)

    kind = "text_scores"
    is_traceable = False

    @property
    def columns(self) -> list[DerivedColumn]:
        return [DerivedColumn("text", (self.column,))] * self.slopes.shape[1]

    def transform(self, inputs: Inputs) -> list[Array]:
        places, texts = inputs.values(self.column)
        scores = weigh_terms(count_terms([*texts, None]), self.terms, self.idf) @ self.slopes
        return list(scores.T.take(places, axis=1))

    def describe(self) -> dict[str, Any]:
        arrays = {"terms": self.terms, "idf": self.idf, "slopes": self.slopes.ravel()}
        return {"column": self.column} | arrays

    @classmethod
    def rebuild(cls, stored: Stored, schema: Schema) -> Self:
        terms, idf = stored.array("terms", "int64"), stored.array("idf", "float32")
        slopes = stored.array("slopes", "float32")
        require(
            0 < len(terms) == len(idf) <= len(slopes) and len(slopes) % len(terms) == 0,
            "each term of a text needs its weights",
        )
        require((terms[1:] > terms[:-1]).all(), "a text's terms must rise")
        return cls(stored.get("column", int), terms, idf, slopes.reshape(len(terms), -1))


def count_terms(texts: Sequence) -> csr_array:
    """Count each text's terms by their hashes. A missing text has none."""
    words = [[] if text is None else _split(str(text)) for text in texts]
    hasher = FeatureHasher(N_HASHES, input_type="string", alternate_sign=False, dtype=np.float32)
    phrases = hasher.transform([*own, *map(" ".join, pairwise(own))] for own in words)
    # Each distinct word is cut into n-grams only once.
    numbers: dict[str, int] = {"": 0}
    used = [numbers.setdefault(word, len(numbers)) for own in words for word in own]
    starts = np.cumsum([0, *map(len, words)])
    uses = csr_array((np.ones(len(used), np.float32), used, starts), (len(words), len(numbers)))
    options = {"n_features": N_HASHES, "alternate_sign": False, "norm": None, "dtype": np.float32}
    grams = HashingVectorizer(analyzer="char_wb", ngram_range=(4, 4), **options).transform(numbers)
    hashes, places = np.unique(grams.indices, return_inverse=True)  # a product's scratch is as wide
    counts = uses @ csr_array((grams.data, places, grams.indptr), (len(numbers), len(hashes)))
    counts = csr_array((counts.data, hashes[counts.indices], counts.indptr), phrases.shape)
    return hstack([csr_array(phrases), counts.sorted_indices()], format="csr")


def weigh_terms(counts: csr_array, terms: Array, idf: Array) -> csr_array:
    """Return TF-IDF of some terms. A text's words have length one, and so have its n-grams."""
    places = terms.searchsorted(counts.indices).clip(max=len(terms) - 1)
    kept = np.flatnonzero(terms[places] == counts.indices)
    starts, places = kept.searchsorted(counts.indptr), places[kept]
    values = np.sqrt(counts.data[kept]) * idf[places]
    parts = 2 * np.repeat(np.arange(counts.shape[0]), np.diff(starts)) + (terms[places] >= N_HASHES)
    values /= np.sqrt(np.bincount(parts, values * values))[parts].astype(np.float32)
    return csr_array((values, places, starts), (counts.shape[0], len(terms)))


def _split(text: str) -> list[str]:
    text = text[:MAX_CHARACTERS]
    return WORD.findall(
        (text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()
    )
