"""Extraction of the linear model, its transformers and its feature names from pipelines and searches."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .. import RegularizationPath, SoftmaxRegression, lasso_path, logistic_path
from .._coefficients import check_feature_names, get_feature_names, get_scale, list_targets, select_target
from .._estimators.array_api import copy_to_host
from .._matrices.backend import to_numpy
from .._typing import Array, Input


def unwrap_estimator(estimator: Any) -> Iterator[Any]:
    """Yield `estimator` and each nested final estimator, from outermost to innermost."""
    yield estimator
    if isinstance(estimator, Pipeline):
        yield from unwrap_estimator(estimator[-1])
    elif hasattr(estimator, "best_estimator_"):
        yield from unwrap_estimator(estimator.best_estimator_)
    else:
        check_is_fitted(estimator)


class UnwrappedEstimator:
    """A fitted estimator, decomposed into its transformers and its final estimator."""

    def __init__(self, estimator: Any) -> None:
        *wrappers, final = unwrap_estimator(estimator)
        self.final = copy_to_host(final)
        steps = (step for layer in wrappers if isinstance(layer, Pipeline) for _, step in layer.steps[:-1])
        self.transformers = [step for step in steps if step not in (None, "passthrough")]
        self.classes = getattr(self.final, "classes_", None)
        self.scale = get_scale(self.final)

    def get_attribute(self, name: str) -> Any:
        if not hasattr(self.final, name):
            raise TypeError(f"This plot needs {name}, which {type(self.final).__name__} does not have.")
        return getattr(self.final, name)

    def transform(self, X: Input) -> Input:
        for step in self.transformers:
            X = step.transform(X)
        return X

    def get_feature_names(self, user_names: Input = None) -> Input:
        """Return `user_names`, or else the final estimator's names, or else the transformers' output names, or None."""
        names = get_feature_names(self.final) if user_names is None else user_names
        if names is not None:
            return names
        try:
            for step in self.transformers:
                names = step.get_feature_names_out(names)
        except AttributeError:  # scikit-learn raises this for a step without output feature names
            return None
        return names

    def compute_path(self, X: Input, y: Input, **options: Any) -> RegularizationPath:
        """Compute the regularisation path with the penalty, intercept and class weights of the final estimator."""
        parameters = self.final.get_params()
        if hasattr(self.final, "l1_ratio_"):
            parameters["l1_ratio"] = self.final.l1_ratio_
            if "min_ratio" not in options:  # the search may have extended its grid
                results = self.final.cv_results_
                parameters["lams"] = results["lam"][results["l1_ratio"] == self.final.l1_ratio_]
        # With two classes, softmax penalises two rows of coefficients, so its λ differs from that of logistic_path.
        is_softmax = isinstance(self.final, SoftmaxRegression)
        if is_softmax and (parameters["loss"] != "log_loss" or len(self.final.classes_) == 2):
            raise TypeError("SoftmaxRegression has no path with two classes or the squared error.")
        if not parameters.keys() & {"lam", "lams"}:
            raise TypeError(f"{type(self.final).__name__} has no path. Use one of skhw's estimators.")
        path_function = logistic_path if is_classifier(self.final) else lasso_path
        # The stopping criteria are not forwarded: with max_iter=5, for example, the path would not contain optima.
        accepted_names = signature(path_function).parameters.keys() - {"max_iter", "tol", "verbose"}
        arguments = {name: value for name, value in parameters.items() if name in accepted_names}
        return path_function(self.transform(X), y, **arguments | options)


def flatten_coefficients(
    coefs: Array, feature_names: Input, classes: Input, target: Any
) -> tuple[Array, list[str], list[str]]:
    """Merge the last two axes of `coefs`, (n_outputs, n_features), or select the output `target`.

    Return the coefficients, and the feature name and legend label of each.
    """
    *_, n_outputs, n_features = coefs.shape
    names = check_feature_names(None if feature_names is None else list(map(str, feature_names)), n_features)
    if target is not None:
        return select_target(coefs, classes, target), names, names
    output_kind = "target" if classes is None else "class"
    outputs = list_targets(coefs, classes)
    labels = names if n_outputs == 1 else [f"{name} ({output_kind} {output})" for output in outputs for name in names]
    return coefs.reshape(*coefs.shape[:-2], -1), names * n_outputs, labels


def get_path_coefs(path: RegularizationPath) -> Array:
    """Return `path.coefs` as a NumPy array of shape (n_lams, n_outputs, n_features), also for one output."""
    return to_numpy(path.coefs).reshape(len(path.lams), -1, path.coefs.shape[-1])
