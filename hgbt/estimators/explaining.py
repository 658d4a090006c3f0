"""The methods that explain a fitted estimator."""


class ExplainingMixin:
    pass
