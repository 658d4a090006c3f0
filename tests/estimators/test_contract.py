from sklearn.utils.estimator_checks import parametrize_with_checks

from hgbt import HistGBClassifier, HistGBRegressor


@parametrize_with_checks([HistGBRegressor(), HistGBClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
