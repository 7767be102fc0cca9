from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise as fw


@parametrize_with_checks([fw.PolynomialRegressor(), fw.PolynomialRegressor(2, 0.1), fw.SoftmaxClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
