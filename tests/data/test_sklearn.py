import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import funcspace as fs
from funcspace.sklearn import NetworkClassifier, NetworkRegressor


@pytest.mark.parametrize("estimator", [NetworkClassifier(), NetworkRegressor()], ids=str)
def test_the_estimators_pass_the_checks_of_scikit_learn(estimator):
    check_estimator(estimator, on_skip=None)


def test_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), NetworkClassifier())
    search = GridSearchCV(pipeline, {"networkclassifier__depth": [2, 4]}, cv=3)
    assert search.fit(*load_wine(return_X_y=True)).best_score_ > 0.93


def test_the_regressor_is_predict():
    x = np.random.default_rng(0).normal(size=(30, 3))
    y = 100 + x[:, 0] ** 2
    model = NetworkRegressor(2, "erf").fit(x[:20], y[:20])
    answer = fs.predict(model.network_, x[:20], y[:20], x[20:], leave_one_out=True)
    np.testing.assert_allclose(model.predict(x[20:], True), [answer.mean, answer.variance**0.5])
    assert model.leave_one_out_error() == answer.leave_one_out.error


def test_the_rest_of_the_package_does_not_need_it():
    code = "import sys, funcspace as fs; fs.rank, fs.read_data; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
