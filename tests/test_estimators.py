import pickle

import networkx as nx
import numpy as np
import pytest
from helpers import (
    QUICK,
    make_random_graphs,
)
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import gin_jax
from gin_jax import GINClassifier, GINRegressor, InputError
from gin_jax.estimators import GINEstimator
from gin_jax.experiments.settings import READ_SETTINGS, RUNTIME_SETTINGS, Settings


def test_classifier_works_with_scikit_learn():
    graphs = [make(size) for size in range(4, 19) for make in (nx.cycle_graph, nx.star_graph)]
    labels = np.array(["cycle", "star"] * 15)
    classifier = GINClassifier(rounds=1, width=8, epochs=2)
    assert clone(classifier).set_params(width=4).get_params() == classifier.get_params() | {"width": 4}
    search = GridSearchCV(classifier, {"learning_rate": np.array([0.02])}, cv=2, scoring="roc_auc").fit(graphs, labels)
    assert search.best_score_ == 1
    assert search.predict([nx.cycle_graph(30), nx.star_graph(5)]).tolist() == ["cycle", "star"]
    with pytest.raises(InputError, match="30 graphs but 2 labels"):
        classifier.fit(graphs, [0, 1])


def test_regressor_keeps_users_units_and_feeds_pipeline():
    graphs = make_random_graphs(0, 80, sizes=(2, 12))
    targets = 1e6 + 100.0 * graphs.n_node
    assert (
        cross_val_score(
            GINRegressor(features="constant", readout="sum", rounds=1, width=8, epochs=20), graphs, targets, cv=2
        ).min()
        > 0.9
    )
    assert make_pipeline(GINRegressor(**QUICK), Ridge()).fit(graphs, targets).score(graphs, targets) > 0.5


def test_parameters_are_settings_that_concern_no_file():
    excluded = {"data", "protocol", "folds", "devices", "split_balance", *RUNTIME_SETTINGS, *READ_SETTINGS}
    excluded -= {"feature_column", "ignore_column", "keep_salts", "label_form"}
    expected = {name: field.default for name, field in Settings.model_fields.items() if name not in excluded}
    assert GINClassifier().get_params() == expected | {"verbose": False}
    assert all(f"{name}: " in GINEstimator.__doc__ for name in expected)


# scikit-learn's other checks need a feature matrix.
@pytest.mark.parametrize(
    "check",
    ["estimator_cloneable", "estimator_repr", "estimator_tags_renamed", "valid_tag_types", "no_attributes_set_in_init",
     "parameters_default_constructible", "get_params_invariance", "set_params", "mixin_order", "estimators_unfitted",
     "do_not_raise_errors_in_init_or_set_params"],
)  # fmt: skip
@pytest.mark.parametrize("estimator", [GINClassifier, GINRegressor])
def test_scikit_learn_check_passes(check, estimator):
    getattr(estimator_checks, f"check_{check}")(estimator.__name__, estimator())


def test_fitted_bfloat16_estimator_can_be_pickled_and_saved(tmp_path):
    graphs = make_random_graphs(0, 20)
    classifier = GINClassifier(**QUICK, ensemble=1, dtype="bfloat16").fit(graphs, graphs.targets)
    classifier.save(tmp_path)
    assert gin_jax.load_model(tmp_path).model.dtype == "bfloat16"
    assert pickle.loads(pickle.dumps(classifier)).predict(graphs).tolist() == classifier.predict(graphs).tolist()
