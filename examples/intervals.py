"""Predicts a median and a 90% interval with one model, and checks the coverage on new rows."""

import numpy as np

from hgbt import HistGBRegressor

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (30_000, 2))
y = np.sin(X[:, 0]) * 5 + rng.normal(0, 0.2 + X[:, 1] / 3)  # the second column sets the noise

model = HistGBRegressor(loss="quantile", quantile=[0.05, 0.5, 0.95], random_state=0)
model.fit(X[:20_000], y[:20_000])
X_new, y_new = X[20_000:], y[20_000:]
low, median, high = model.predict(X_new).T

print(f"covered: {np.mean((low <= y_new) & (y_new <= high)):.1%}")
for name, rows in {"quiet": X_new[:, 1] < 2, "noisy": X_new[:, 1] > 8}.items():
    print(f"mean width on {name} rows: {np.mean((high - low)[rows]):.2f}")
