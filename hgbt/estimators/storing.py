"""The methods that save and pickle an estimator."""


class StoringMixin:
    pass
