"""Pictures of a fitted estimator, drawn with matplotlib (the `plot` extra).

Each function draws on the `ax` given, or on a new figure of a size to suit, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("hgbt.plot needs matplotlib: pip install matplotlib") from error

from hgbt.plot.charts import importances, learning_curves, shap_summary
from hgbt.plot.diagram import tree
from hgbt.plot.effects import partial_dependence, shape_functions

__all__ = [
    "importances",
    "learning_curves",
    "partial_dependence",
    "shap_summary",
    "shape_functions",
    "tree",
]
