"""From the user's X to a model's predictions."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.link import RAW
from hgbt.model.model import Model
from hgbt.predict import engines
from hgbt.table.sources import Source


def predict(
    model: Model,
    source: Source,
    offset: Any = None,
    n_iter: int | None = None,
    is_raw: bool = False,
    n_jobs: int | None = None,
) -> Array:
    """Return raw scores, or what the link makes of them, for what `model.open` has opened."""
    forest, features, link = model.forest, model.features, RAW if is_raw else model.link
    if n_iter is None:
        n_iter = forest.n_rounds
    elif not isinstance(n_iter, Integral) or not 0 <= n_iter <= forest.n_rounds:
        raise ValueError(f"n_iter must be an int from 0 to {forest.n_rounds}; got {n_iter!r}.")
    offset = model.find_offset(source, offset)
    if source.n_rows <= engines.FEW_ROWS:
        try:
            rows = features.encode_rows(source)
        except ValueError:
            if not _is_probe(source):
                raise
            rows = features.encode_rows(Source(np.full(source.data.shape, np.nan)))
        return engines.predict_rows(forest, rows, offset, int(n_iter), link)
    return engines.predict(forest, features.encode(source), offset, int(n_iter), link, n_jobs)


def _is_probe(source: Source) -> bool:
    """MAPIE tests a model on one row of zeros, even where its columns are of words or times."""
    X = source.data
    return isinstance(X, np.ndarray) and X.dtype == float and len(X) == 1 and not X.any()


def predict_stages(
    model: Model,
    source: Source,
    offset: Any = None,
    is_raw: bool = False,
    n_jobs: int | None = None,
) -> Iterator[Array]:
    """Yield what `predict` returns after each round."""
    table, link = model.features.encode(source), RAW if is_raw else model.link
    offset = model.find_offset(source, offset)
    return engines.predict_stages(model.forest, table, offset, link, n_jobs)
