"""The tables on which the presets are judged, and how a fit on one of them is measured."""

import time
from dataclasses import dataclass
from functools import cached_property

import public_data
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

MAX_ROWS = 12_000
# The tables with text or dates, and their columns of text.
TEXTS = {
    "app_reviews": ["reviewText"],
    "bird_strikes": ["remarks"],
    "chicago_ridership": [],
    "imdb_ratings": ["title"],
    "loan_interest_rate": ["emp_title"],
    "midwest_survey": [0],
    "open_payments": [0, 2, 3],
    "police_stops": [],
}
LEFT_OUT = {"agaricus", "fashion_mnist_sample"}
PLAIN = sorted({*public_data.REGRESSION, *public_data.CLASSIFICATION} - LEFT_OUT - TEXTS.keys())
LARGEST = ["flights_delay", "mtpl_claim_amount", "mtpl_claim_count", "open_payments", "inst_eval"]
CHOOSING = {*PLAIN[::2], *list(TEXTS)[::2]}  # the presets' rules were chosen on these alone


@dataclass
class Trial:
    """One random split of a table, with a quarter of the rows for testing."""

    name: str
    seed: int
    is_full: bool = False

    @property
    def classifies(self):
        return self.name in public_data.CLASSIFICATION

    @cached_property
    def parts(self):
        X, y = public_data.load(self.name)
        options = {"random_state": self.seed, "stratify": y if self.classifies else None}
        if len(y) > MAX_ROWS and not self.is_full:
            X, _, y, _ = train_test_split(X, y, train_size=MAX_ROWS, **options)
            options["stratify"] = y if self.classifies else None
        return train_test_split(X, y, test_size=0.25, **options)

    @property
    def texts(self):
        columns = self.parts[0].columns
        return [key if isinstance(key, str) else columns[key] for key in TEXTS.get(self.name, [])]

    def measure(self, model, convert=lambda frame: frame):
        """Return the test loss, and the processor seconds of the fit on one thread."""
        X, X_test, y, y_test = self.parts
        X, X_test = convert(X), convert(X_test)
        with threadpool_limits(1):
            start = time.process_time()
            model.fit(X, y)
            seconds = time.process_time() - start
            if self.classifies:
                return log_loss(y_test, model.predict_proba(X_test)), seconds
            return root_mean_squared_error(y_test, model.predict(X_test)), seconds
