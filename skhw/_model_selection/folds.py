"""Shared by the searches over λ and T: fold construction, metadata routing and parallel execution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed

from .._execution import threads
from .._execution.cancellation import CancellationToken, current_token
from .._matrices.backend import is_non_numpy_array
from .._typing import Array, Input
from .._validation.arrays import check_groups
from .._validation.columns import to_host
from .._validation.frames import cast_string_views
from .._validation.local_dataset import LocalDataset
from .._warnings import warn
from .scoring import Scorer, accepts_sample_weight, resolve_scorer


@dataclass(frozen=True)
class Fold:
    train: Array
    test: Array
    scorer: Scorer | None
    score_params: dict[str, Any]
    user_data: tuple[Input, Input]  # all of X and y, in the container types that the user passed

    def make_test_scorer(self) -> Callable[[Any], float]:
        """Return a function that scores an estimator on the test set."""
        scorer = self.scorer
        assert scorer is not None
        X, y = self.user_data
        X_test = _select_rows(X, self.test)
        y_test = _select_rows(y, self.test)
        return lambda estimator: scorer(estimator, X_test, y_test, **self.score_params)


def build_metadata_router(search: Any) -> MetadataRouter:
    router = MetadataRouter(owner=type(search).__name__).add_self_request(search)
    router.add(splitter=search.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    if search.scoring is not None:
        mapping = MethodMapping().add(caller="fit", callee="score")
        router.add(scorer=check_scoring(search, search.scoring), method_mapping=mapping)
    return search._add_callback_routing(router)


def make_folds(
    search: Any, user_data: tuple[Input, Input], dataset: LocalDataset, sample_weight: Input, params: dict[str, Any]
) -> list[Fold]:
    """Return the folds of `search.cv` whose training and test sets both have non-zero weight."""
    weights = dataset.weights
    if not np.count_nonzero(weights):
        raise ValueError("sample_weight is zero for every row.")
    scorer = resolve_scorer(search)
    weight_params = {} if sample_weight is None else {"sample_weight": weights}
    if params.get("groups") is not None:
        params = params | {"groups": _read_groups(params["groups"])}
    split_params, score_params = _route_metadata(search, scorer, weight_params, params)
    if scorer:
        X, y = user_data
        X = dataset.X if is_non_numpy_array(X) else cast_string_views(X)
        user_data = tuple(indexable(X, y if isinstance(y, pd.Series | pd.DataFrame | list) else dataset.y))

    is_classification = is_classifier(search)
    splitter = check_cv(search.cv, dataset.y, classifier=is_classification)
    row_count = len(dataset.y)
    row_indices = np.arange(row_count)
    all_splits = [
        (row_indices[train], row_indices[test])
        for train, test in splitter.split(user_data[0], dataset.y, **split_params)
    ]
    splits = [split for split in all_splits if all(np.count_nonzero(weights[rows]) for rows in split)]
    if not splits:
        raise ValueError("cv gives no fold with non-zero sample_weight in both its training and its test rows.")
    if n_skipped := len(all_splits) - len(splits):
        warn(f"Skipped {n_skipped} fold(s) whose training or test rows have no weight. Shuffle the folds.", UserWarning)
    if is_classification:
        splits = _drop_unseen_classes(dataset, splits)

    folds = []
    for train, test in splits:
        test_params = {name: _select_sample_metadata(value, test, row_count) for name, value in score_params.items()}
        folds.append(Fold(train, test, scorer, test_params, user_data))
    return folds


def _read_groups(groups: Input) -> Input:
    """Only a splitter knows what `groups` must be, but none can sort a missing label."""
    groups = to_host(groups, "groups")
    if np.ndim(groups) == 1:
        check_groups(groups)
    return groups


def _drop_unseen_classes(dataset: LocalDataset, splits: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """Remove the test samples whose class is absent from the training set of their fold.

    No candidate can predict such a class, so these samples would only favour the least confident candidate.
    """
    classes, codes = np.unique(dataset.y, return_inverse=True)
    seen_masks = [np.bincount(codes[train], dataset.weights[train], len(classes)) > 0 for train, _ in splits]
    class_counts = np.bincount(codes, dataset.weights > 0)
    is_unseen = ~np.all(seen_masks, axis=0) & (class_counts > 0)
    if not is_unseen.any():
        return splits
    advice = "Check these labels." if class_counts[is_unseen].max() == 1 else "Use a stratified or shuffled splitter."
    warn(
        f"The training rows of some folds lack the classes {classes[is_unseen]}, which those folds then never "
        f"predict. {advice}",
        UserWarning,
    )
    filtered_splits = []
    for (train, test), is_seen in zip(splits, seen_masks, strict=True):
        filtered_test = test[is_seen[codes[test]]]
        if dataset.weights[filtered_test].any():
            filtered_splits.append((train, filtered_test))
    return filtered_splits or splits


def is_partition(folds: list[Fold], n_rows: int) -> bool:
    """Return whether the test sets partition the samples, and each training set is the complement of its test set."""
    index_sets = [np.concatenate([fold.train, fold.test]) for fold in folds]
    index_sets.append(np.concatenate([fold.test for fold in folds]))
    return all(len(indices) == n_rows and np.count_nonzero(np.bincount(indices)) == n_rows for indices in index_sets)


def run_folds[Result](search: Any, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run the jobs, and report each to the search's progress bar and callbacks. An error or interrupt stops all."""
    progress_bar = search._progress_bar
    if progress_bar is not None:
        progress_bar.total = progress_bar.n + len(jobs)
    token = CancellationToken()
    pending = (job() for job in jobs)
    if effective_n_jobs(search.n_jobs) > 1:  # otherwise joblib's overhead would outlast a small search
        parallel = Parallel(search.n_jobs, prefer="threads", return_as="generator")
        pending = parallel(delayed(_run_in_worker)(job, token) for job in jobs)
    results = []
    try:
        for result in pending:
            results.append(result)
            if progress_bar is not None:
                progress_bar.update()
            if search._fit_task:
                search._fit_task.report_subtask("fold")
    finally:
        token.is_cancelled = True
    return results


def _route_metadata(
    search: Any, scorer: Scorer | None, weight_params: dict[str, Array], params: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keyword arguments of the splitter and of the scorer."""
    if get_config()["enable_metadata_routing"]:
        routed_params = process_routing(search, "fit", **weight_params, **params)
        score_params = {} if search.scoring is None else routed_params.scorer.score
        return routed_params.splitter.split, score_params
    if unknown := sorted(params.keys() - {"groups"}):
        raise TypeError(f"fit got {unknown}, but without metadata routing it takes only sample_weight and groups.")
    if weight_params and scorer and not accepts_sample_weight(scorer):
        warn(f"The scoring {search.scoring} does not support sample_weight, so the scores ignore it.", UserWarning)
        weight_params = {}
    return {"groups": params.get("groups")}, weight_params


def _select_rows(container: Input, indices: Array) -> Input:
    """Select rows by position, and preserve the container type."""
    if hasattr(container, "take") and not isinstance(container, np.ndarray):  # pandas and Arrow
        return container.take(indices)
    return container[indices] if hasattr(container, "shape") else [container[index] for index in indices]


def _select_sample_metadata(value: Any, indices: Array, n_rows: int) -> Any:
    """Index `value` if it has one entry per sample. Otherwise return it unchanged."""
    return np.asarray(value)[indices] if np.shape(value)[:1] == (n_rows,) else value


def _run_in_worker[Result](job: Callable[[], Result], token: CancellationToken) -> Result:
    with current_token.set(token), threads.limit_blas_threads():  # a worker process does not inherit the limit
        return job()
