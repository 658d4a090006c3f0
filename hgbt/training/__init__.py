"""From a `Config` and a `Dataset` to a `Model`. Begin with `fit.py`."""
