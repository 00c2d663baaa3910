"""From a user's model and data to objectives in the coordinates that suit the solvers."""

from dataclasses import replace

import numpy as np

from .._compile import kernel
from .._execution.shards import Data
from .._losses import Gaussian, Loss
from .._matrices.costs import MAX_SMALL_SIZE, check_array_size
from .._matrices.moments import MAX_OFFSET_RATIO, Moments
from .._objective.coordinates import Coordinates
from .._objective.objective import Objective
from .._objective.statistics import Statistics, compute_statistics, compute_target_moments
from .._solvers.strategy import is_gram_cheaper
from .._typing import Array
from .model_config import ModelConfig
from .problem import Problem
from .solver_config import SolverConfig

_CLASS_COUNT_ADVICE = "Merge classes, or use CDLasso if y is a quantity."


def make_classification_problem(
    data: Data, loss: Loss, model: ModelConfig, solver: SolverConfig | None = None, start: Array | None = None
) -> Problem:
    """`start` is a θ in the user's coordinates."""
    solver = solver or SolverConfig(0, None)
    n_features = data.costs.n_columns
    check_class_count(data, loss)
    data, kept = _drop_empty_columns(data, model, start if solver.is_textbook else None)
    if solver.is_textbook:
        return make_problem(data, loss, model._replace(pins_levels=False), None, start, n_features, kept)
    data = data if solver.keeps_rows else data.compress_samples()
    uses_means = solver.needs_means or model.l1_ratio > 0
    problem = make_problem(data, loss, model, data.moments, start, n_features, kept, uses_means)
    problem.may_restart = start is not None
    return problem


def make_regression_problem(
    data: Data,
    model: ModelConfig,
    n_lams: int = 1,
    is_textbook: bool = False,
    start: Array | None = None,
    statistics: Statistics | None = None,
) -> Problem:
    """Return one objective for each target. `statistics` are those of `data`, if they are known.

    `n_lams` is the number of fits that a Gram matrix would serve.
    """
    n_features = data.costs.n_columns
    kept: slice | Array = slice(None)
    if is_textbook:
        data.gather_rows("accelerate=False")
        model = model._replace(pins_levels=False)
    fit_intercept = model.needs_intercept
    if statistics is None:
        data, kept = _drop_empty_columns(data, model, start if is_textbook else None)
        if not is_textbook and is_gram_cheaper(data.costs, n_lams):
            statistics = compute_statistics(data)
    forms: list = []
    if statistics:
        moments = statistics.get_feature_moments()
        forms = statistics.to_gram_forms(fit_intercept)
        null_models = [(form.null_intercept, form.null_loss) for form in forms]
    else:
        moments = data.moments
        targets = data.sum(compute_target_moments)
        targets.check_range("y")
        null_losses = targets.compute_mean_square(fit_intercept) / 2
        null_models = list(zip((targets.mean * fit_intercept).tolist(), null_losses.tolist(), strict=True))

    is_warm = start is not None and start.shape == (len(null_models), n_features + 1)
    problem = make_problem(data, Gaussian(0, null_models[0][1]), model, moments, None, n_features, kept, True)
    first = problem.objectives[0]
    for target, (null_intercept, null_loss) in enumerate(null_models):
        if target:
            problem.objectives.append(replace(first, loss_function=Gaussian(target, null_loss)))
            problem.starts.append(first.make_start())
        problem.objectives[target].gram_form = forms[target] if forms else None
        if start is not None and is_warm:
            problem.starts[target] = problem.encode_start(start[target, None])
        if not is_textbook:  # on centred columns, this is the best intercept for any coefficients
            problem.starts[target][0, -1] = null_intercept
    return problem


def make_problem(
    data: Data,
    loss: Loss,
    model: ModelConfig,
    moments: Moments | None,
    start: Array | None,
    n_features: int,
    kept: slice | Array = slice(None),
    uses_means: bool = False,
) -> Problem:
    """With `moments` the columns are centred: on their means if `uses_means`, or else on `Moments.implicit_center`."""
    n_columns = data.costs.n_columns
    origin = center = np.zeros(n_columns)
    trainable_mask = np.empty(n_columns + 1, dtype=bool)
    fit_intercept = model.needs_intercept
    shifted_data = data
    shifted_moments = moments
    if moments is None:
        trainable_mask[:-1] = True
        trainable_mask[-1] = fit_intercept
    elif _center_columns(
        moments.weight, moments.mean, moments.scatter, fit_intercept, uses_means, origin, trainable_mask
    ):
        shifted_data, shifted_moments = data.shift_large_offsets(moments)
        center = origin - (moments.mean - shifted_moments.mean)
    scale = model.compute_scale(moments) if moments else None
    if model.bounds is not None:
        trainable_mask[:-1] &= model.bounds[0, kept] < model.bounds[1, kept]
    coding = model.make_factor_coding(moments or data.moments) if model.factors else None
    pinned_levels = coding.select_levels(coding.weights) if coding and model.pins_levels and fit_intercept else []
    if pinned_levels:
        trainable_mask[pinned_levels] = False
    penalty = model.make_penalty(n_features, kept, scale)
    objective = Objective(shifted_data, loss, penalty, center, trainable_mask, shifted_moments, None, (data, origin))
    problem = Problem([objective], [], Coordinates(n_features, kept, origin), moments, scale, coding, pinned_levels)
    is_warm = start is not None and start.shape == (loss.n_outputs, n_features + 1)
    if start is not None and is_warm:
        theta = problem.encode_start(start)
    elif loss.n_outputs * n_columns > MAX_SMALL_SIZE and loss.n_outputs > 1:  # a view spares one copy of a large θ
        theta = np.broadcast_to(objective.make_start()[0].copy(), (loss.n_outputs, n_columns + 1))
    else:
        theta = objective.make_start()
    problem.starts.append(theta)
    return problem


def check_class_count(data: Data, loss: Loss) -> None:
    if loss.n_outputs > 2 and not data.costs.gather_cost:
        check_array_size((data.costs.n_rows, loss.n_outputs), "rows by classes", _CLASS_COUNT_ADVICE)
    check_parameter_count(data.costs.n_columns, loss)


def check_parameter_count(n_features: int, loss: Loss) -> None:
    if loss.n_outputs > 2:  # ten copies of θ may take twice the memory of the largest single array
        description = "features by classes, of which a fit holds ten,"
        check_array_size((n_features, loss.n_outputs), description, _CLASS_COUNT_ADVICE, copy_count=5)


def _drop_empty_columns(data: Data, model: ModelConfig, start: Array | None) -> tuple[Data, slice | Array]:
    if model.factors or not data.costs.is_sparse:  # `FactorCoding` needs the levels at their own indices
        return data, slice(None)
    return data.drop_empty_columns(model.find_required_features(data.costs.n_columns, start))


@kernel
def _center_columns(
    weight: float, mean: Array, scatter: Array, fit_intercept: bool, uses_means: bool, origin: Array, mask: Array
) -> bool:
    """Write the origin and the mask of the trainable columns. Return whether `find_large_offsets` would find any."""
    has_large_offset = False
    for j in range(len(mean)):
        variance = scatter[j] / weight
        mask[j] = variance > 0 or (mean[j] != 0 and not fit_intercept)
        if fit_intercept and (uses_means or mean[j] * mean[j] > variance):
            origin[j] = mean[j]
            has_large_offset |= 0 < MAX_OFFSET_RATIO**2 * variance < mean[j] * mean[j]
    mask[len(mean)] = fit_intercept
    return has_large_offset
