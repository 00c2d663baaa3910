"""Online learning, one sample at a time: FTRL-Proximal with AdaGrad steps in standardised coordinates, and averaging.

Each coefficient is stored in units of its column's running standard deviation, which includes the current sample. So no
sample changes a raw prediction by much, and if a column's standard deviation grows, its unstandardised coefficient
shrinks in proportion. A sample updates the columns of its non-zeros and the frequent columns, of which there are at
most five times the mean number of non-zeros per sample. Only the frequent columns are centred.

In follow-the-regularised-leader (FTRL) form, a coefficient minimises the sum of its linearised losses, the proximal
terms of its steps and the cumulative penalty of the stream, which gives exact zeros. The model is the polynomial-decay
average of those coefficients times an output scale. The scale is learned too, because an average lags behind the
iterates when the classes are nearly separated.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..._compile import kernel, prefetch, subroutine
from ..._execution.shards import Shard
from ..._losses import Loss, allocate_totals
from ..._matrices.row_major import RowMajorMatrix, extract_nonzeros
from ..._typing import Array

LEARNING_RATE = 0.5  # of AdaGrad, for the standardised coefficients
MIN_FREQUENT_DENSITY = 0.2  # a column is partly centred above this density, and fully centred from twice this density


class Field(IntEnum):
    """The columns of `FTRLState.feature_table`."""

    # The running statistics of the feature's non-zero values.
    COUNT = 0
    MEAN = 1
    SUM_SQUARED_DEVIATIONS = 2
    # The state for output 0. That for output k is at an offset of 3 * k.
    ACCUMULATOR = 3  # −z in FTRL-Proximal
    GRADIENT_NORM = 4  # the square root of AdaGrad's sum of squared gradients
    AVERAGE = 5  # the averaged coefficient


class Counter(IntEnum):
    """The entries of `FTRLState.counters`."""

    N_ROWS = 0
    N_WEIGHTED_ROWS = 1  # the number of samples that TOTAL_WEIGHT includes
    TOTAL_WEIGHT = 2
    N_FREQUENT = 3
    PENALTY_CURSOR = 4  # the next column for `apply_pending_penalty`
    LOG_OUTPUT_SCALE = 5
    SCALE_SQUARED_GRADIENTS = 6  # AdaGrad's sum for LOG_OUTPUT_SCALE


class FTRLConfig(NamedTuple):
    loss_function: Loss
    l1: float
    l2: float
    fit_intercept: bool
    averaging_exponent: float  # iterate t has weight t ** averaging_exponent in the average


@dataclass
class FTRLState:
    """Estimators pickle `vars(state)`, so renaming a field needs a migration."""

    feature_table: Array  # one row per feature and a last row for the intercept, indexed by `Field`
    frequent_columns: Array  # sorted, and valid up to `Counter.N_FREQUENT`
    counters: Array  # indexed by `Counter`
    coef: Array  # the averaged coefficients, in the user's units
    intercept: Array
    totals: Array  # as in `allocate_totals`, with each sample evaluated before its update

    @classmethod
    def from_theta(
        cls,
        theta: Array,
        column_statistics: Array | None,
        n_rows: float,
        weight_totals: tuple[float, float],
        config: FTRLConfig,
        dtype: np.dtype,
    ) -> FTRLState:
        """Warm-start from θ. `column_statistics` has each column's density, mean and variance in `n_rows` samples."""
        n_outputs, n_parameters = theta.shape
        table = np.zeros((n_parameters, 3 + 3 * n_outputs))
        counters = np.zeros(len(Counter))
        counters[Counter.N_ROWS] = n_rows
        counters[Counter.N_WEIGHTED_ROWS], counters[Counter.TOTAL_WEIGHT] = weight_totals
        state = cls(
            feature_table=table,
            frequent_columns=np.zeros(n_parameters - 1, np.uint32),
            counters=counters,
            coef=theta[:, :-1].astype(dtype),
            intercept=theta[:, -1].copy(),
            totals=allocate_totals(config.loss_function),
        )
        if column_statistics is not None:
            min_density = 1e-100  # avoids division by zero for an empty column
            intercept_statistics = [1, 1, 0]
            densities, means, variances = np.column_stack([column_statistics, intercept_statistics])
            counts = densities * n_rows
            densities = np.maximum(densities, min_density)
            nonzero_means = means / densities
            nonzero_variances = np.maximum(variances / densities - nonzero_means**2 * (1 - densities), 0)
            table[:, Field.COUNT] = counts
            table[:, Field.MEAN] = nonzero_means
            table[:, Field.SUM_SQUARED_DEVIATIONS] = counts * nonzero_variances
            _initialise_from_theta(config, theta, table, state.frequent_columns, counters)
        return state

    def get_sample_totals(self) -> tuple[float, tuple[float, float]]:
        """Return the current values of the `n_rows` and `weight_totals` of `from_theta`."""
        counters = self.counters.tolist()
        return counters[Counter.N_ROWS], (counters[Counter.N_WEIGHTED_ROWS], counters[Counter.TOTAL_WEIGHT])

    def update(self, config: FTRLConfig, shard: Shard, row_order: Array) -> None:
        """Take one step for each sample of `shard`, in `row_order`."""
        n_outputs = len(self.intercept)
        n_frequent = int(self.counters[Counter.N_FREQUENT])
        capacity = min(len(self.frequent_columns), n_frequent + shard.X.costs.stored_count) + 1
        table = self.feature_table
        state = (table, table.reshape(-1), self.frequent_columns, self.counters, self.coef, self.intercept, self.totals)
        scratch = (
            np.empty((2, capacity), np.uint32),
            np.empty((5 + n_outputs, capacity)),
            np.empty((table.shape[1], capacity)),
            np.zeros((5, n_outputs)),
            allocate_totals(config.loss_function),
        )
        _run_ftrl(config, shard.host_X.row_major, row_order, shard.y, shard.weights, state, scratch)

    def apply_pending_penalty(self, config: FTRLConfig, column_count: int) -> None:
        """Apply the accumulated penalty to the infrequent columns among the next `column_count`, in round-robin order.

        Such a column is otherwise updated only when it occurs, which may not be for many samples.
        """
        _apply_pending_penalty(config, self.feature_table, self.counters, self.coef, column_count)


@subroutine
def _compute_standardisation(
    count: float, mean: float, squared_deviations: float, n_rows: float, fit_intercept: bool
) -> tuple[float, float]:
    """Return a column's center and inverse standard deviation. For an infrequent column, neither depends on zeros."""
    density = max(count / n_rows, MIN_FREQUENT_DENSITY)
    center = density * mean * min(density * (1 / MIN_FREQUENT_DENSITY) - 1, 1.0) * fit_intercept
    variance = density * (squared_deviations / max(count, 1.0) + (1 - density) * mean * mean)
    mean_square = variance + (density * mean - center) ** 2
    return center, 1 / math.sqrt(mean_square) if mean_square > 0 else 0.0


@subroutine
def _solve_coef(config: FTRLConfig, accumulator: float, gradient_norm: float, scale: float, n_rows: float) -> float:
    """Return the closed-form FTRL-Proximal solution for one standardised coefficient."""
    magnitude = max(abs(accumulator) - n_rows * config.l1 * scale, 0.0)
    return math.copysign(magnitude, accumulator) / (
        (1 + gradient_norm) / LEARNING_RATE + 2 * n_rows * config.l2 * scale * scale
    )


@subroutine
def _get_output_fields(fields: Array, k: int) -> tuple[Array, Array, Array]:
    return fields[Field.ACCUMULATOR + 3 * k], fields[Field.GRADIENT_NORM + 3 * k], fields[Field.AVERAGE + 3 * k]


@subroutine
def _merge_columns(row_columns: Array, row_values: Array, frequent: Array, active: Array, inputs: Array) -> int:
    """Merge the sorted `row_columns` and `frequent` into `active`, with the values in `inputs`. Return the count."""
    a = 0
    b = 0
    count = 0
    while a < len(row_columns) or b < len(frequent):
        if b == len(frequent) or (a < len(row_columns) and row_columns[a] <= frequent[b]):
            active[count] = row_columns[a]
            inputs[count] = row_values[a]
            if b < len(frequent) and row_columns[a] == frequent[b]:
                b += 1
            a += 1
        else:
            active[count] = frequent[b]
            inputs[count] = 0.0
            b += 1
        count += 1
    return count


@kernel
def _run_ftrl(
    config: FTRLConfig,
    X: RowMajorMatrix,
    row_order: Array,
    y: Array,
    weights: Array,
    state: tuple[Array, ...],
    scratch: tuple[Array, ...],
) -> None:
    """The table rows of a sample's active columns are gathered into `fields`, so that the arithmetic is vectorised."""
    scale_learning_rate = 0.07  # of AdaGrad, for the logarithm of the output scale
    max_change = 5.0  # limits a sample's change of its own raw prediction, and the gradient of the output scale

    table, flat_table, frequent, counters, coef, intercept, totals = state
    index_buffers, value_buffers, fields, output_buffers, discarded_totals = scratch
    row_columns = index_buffers[0]
    active = index_buffers[1]
    row_values = value_buffers[0]
    inputs = value_buffers[1]
    scales = value_buffers[2]
    centers = value_buffers[3]
    inverse_update_counts = value_buffers[4]
    counts = fields[Field.COUNT]
    means = fields[Field.MEAN]
    squared_deviations = fields[Field.SUM_SQUARED_DEVIATIONS]
    current_coefs = value_buffers[5:]
    residuals = output_buffers[0]
    zero_intercept = output_buffers[1]
    model_predictions = output_buffers[2]
    model_residuals = output_buffers[3]
    curvatures = output_buffers[4]

    n_outputs = len(intercept)
    n_fields = table.shape[1]
    n_active = 0
    output_scale = 1.0
    n_nonzeros = extract_nonzeros(X, row_order[0], row_columns, row_values)
    is_gathered = False
    for position in range(len(row_order)):
        i = row_order[position]
        counters[Counter.N_ROWS] += 1
        counters[Counter.N_WEIGHTED_ROWS] += 1
        counters[Counter.TOTAL_WEIGHT] += weights[i]
        n_rows = counters[Counter.N_ROWS]
        inverse_mean_weight = counters[Counter.N_WEIGHTED_ROWS] / counters[Counter.TOTAL_WEIGHT]
        output_scale = math.exp(counters[Counter.LOG_OUTPUT_SCALE])

        # Gather the state of the active columns, and prefetch that of the next sample.
        n_active = _merge_columns(
            row_columns[:n_nonzeros], row_values, frequent[: int(counters[Counter.N_FREQUENT])], active, inputs
        )
        active[n_active] = len(frequent)  # the intercept
        for a in range(0 if is_gathered else n_active + 1):
            table_row = table[active[a]]
            for field in range(n_fields):
                fields[field, a] = table_row[field]
        n_nonzeros = extract_nonzeros(X, row_order[min(position + 1, len(row_order) - 1)], row_columns, row_values)
        for a in range(0 if is_gathered else n_nonzeros):
            prefetch(flat_table, np.int64(row_columns[a]) * n_fields)
            prefetch(flat_table, np.int64(row_columns[a]) * n_fields + n_fields - 1)
            prefetch(coef[0], np.int64(row_columns[a]))

        # Update the column statistics (Welford's algorithm), and standardise the sample.
        for a in range(n_active):
            x = inputs[a]
            counts[a] += 1.0 if x != 0 else 0.0
            deviation = x - means[a] if x != 0 else 0.0
            means[a] += deviation / counts[a]
            squared_deviations[a] += deviation * (x - means[a])
        for a in range(n_active):
            centers[a], scales[a] = _compute_standardisation(
                counts[a], means[a], squared_deviations[a], n_rows, config.fit_intercept
            )
            inputs[a] = (inputs[a] - centers[a]) * scales[a]
        for a in range(n_active):
            inverse_update_counts[a] = 1 / (counts[a] if counts[a] <= MIN_FREQUENT_DENSITY * n_rows else n_rows)
        inputs[n_active] = 1.0 * config.fit_intercept
        scales[n_active] = 0.0
        inverse_update_counts[n_active] = 1 / n_rows

        # Compute the raw predictions of the current coefficients and of the averaged model.
        sensitivity = 0.0  # the change of the sample's raw predictions per unit residual, summed over the outputs
        penalty_gradient = 0.0  # with respect to the logarithm of the output scale
        for k in range(n_outputs):
            accumulators, gradient_norms, averages = _get_output_fields(fields, k)
            current = current_coefs[k]
            current_prediction = 0.0
            average_prediction = 0.0
            for a in range(n_active + 1):
                current[a] = _solve_coef(config, accumulators[a], gradient_norms[a], scales[a], n_rows - 1)
                current_prediction += current[a] * inputs[a]
                average_prediction += averages[a] * inputs[a]
                sensitivity += inputs[a] * inputs[a] * LEARNING_RATE / (1 + gradient_norms[a])
                abs_coef = abs(output_scale * averages[a] * scales[a])
                penalty_gradient += (
                    (config.l1 + 2 * config.l2 * abs_coef) * abs_coef * n_rows * inverse_update_counts[a]
                )
            residuals[k] = current_prediction
            model_predictions[k] = output_scale * average_prediction
            model_residuals[k] = output_scale * average_prediction
        # The loss overwrites raw predictions with its derivatives.
        loss = config.loss_function
        loss.compute_loss_and_gradient(residuals, zero_intercept, y[i:], weights[i:], curvatures, discarded_totals)
        loss.compute_loss_and_gradient(model_residuals, zero_intercept, y[i:], weights[i:], curvatures, totals)

        # Update the output scale and the coefficients. The sample's weight is relative to the mean of the stream.
        max_residual = 0.0
        scale_gradient = penalty_gradient
        for k in range(n_outputs):
            max_residual = max(max_residual, abs(residuals[k]) * inverse_mean_weight)
            scale_gradient = scale_gradient + inverse_mean_weight * model_residuals[k] * model_predictions[k]
        scale_gradient = min(max(scale_gradient, -max_change), max_change)
        counters[Counter.SCALE_SQUARED_GRADIENTS] += scale_gradient * scale_gradient
        counters[Counter.LOG_OUTPUT_SCALE] -= (
            scale_learning_rate * scale_gradient / math.sqrt(1 + counters[Counter.SCALE_SQUARED_GRADIENTS])
        )
        for k in range(n_outputs):
            accumulators, gradient_norms, averages = _get_output_fields(fields, k)
            current = current_coefs[k]
            residual = residuals[k] * inverse_mean_weight
            residual /= max(max_residual * sensitivity / (n_outputs * max_change), 1.0)
            for a in range(n_active + 1):
                gradient = residual * inputs[a]
                new_norm = math.sqrt(gradient_norms[a] * gradient_norms[a] + gradient * gradient)
                accumulators[a] = (
                    accumulators[a] + (new_norm - gradient_norms[a]) / LEARNING_RATE * current[a] - gradient
                )
                gradient_norms[a] = new_norm
            for a in range(n_active + 1):
                current[a] = _solve_coef(config, accumulators[a], gradient_norms[a], scales[a], n_rows)
                averages[a] += (current[a] - averages[a]) * min(
                    (1 + config.averaging_exponent) * inverse_update_counts[a], 1.0
                )

        n_frequent = 0
        for a in range(n_active):
            if counts[a] > MIN_FREQUENT_DENSITY * n_rows:
                frequent[n_frequent] = active[a]
                n_frequent += 1
        counters[Counter.N_FREQUENT] = n_frequent
        # If every column is frequent, the next sample has the same active columns, so their state stays in `fields`.
        is_gathered = n_frequent == len(frequent) and position + 1 < len(row_order)
        if is_gathered:
            continue

        # Scatter the state of the active columns.
        for k in range(n_outputs):
            averages = _get_output_fields(fields, k)[2]
            current = current_coefs[k]
            for a in range(n_active):
                coef[k, active[a]] = output_scale * averages[a] * scales[a] if current[a] else 0.0
        for a in range(n_active + 1):
            table_row = table[active[a]]
            for field in range(n_fields):
                table_row[field] = fields[field, a]
    for k in range(n_outputs):
        intercept[k] = output_scale * fields[Field.AVERAGE + 3 * k, n_active]
        for a in range(n_active):
            intercept[k] -= coef[k, active[a]] * centers[a]


@kernel
def _apply_pending_penalty(config: FTRLConfig, table: Array, counters: Array, coef: Array, column_count: int) -> None:
    n_rows = counters[Counter.N_ROWS]
    output_scale = math.exp(counters[Counter.LOG_OUTPUT_SCALE])
    start = int(counters[Counter.PENALTY_CURSOR])
    end = start + column_count
    for j in range(start, min(end, coef.shape[1])):
        row = table[j]
        if 0 < row[Field.COUNT] <= MIN_FREQUENT_DENSITY * n_rows:
            _, scale = _compute_standardisation(
                row[Field.COUNT], row[Field.MEAN], row[Field.SUM_SQUARED_DEVIATIONS], n_rows, config.fit_intercept
            )
            for k in range(len(coef)):
                current = _solve_coef(
                    config, row[Field.ACCUMULATOR + 3 * k], row[Field.GRADIENT_NORM + 3 * k], scale, n_rows
                )
                if abs(current) < abs(row[Field.AVERAGE + 3 * k]):
                    row[Field.AVERAGE + 3 * k] = current
                    coef[k, j] = output_scale * current * scale
    counters[Counter.PENALTY_CURSOR] = end if end < coef.shape[1] else 0


@kernel
def _initialise_from_theta(config: FTRLConfig, theta: Array, table: Array, frequent: Array, counters: Array) -> None:
    """Fill in the FTRL state whose solution is θ, by inverting `_solve_coef`."""
    mean_squared_gradient = 0.1  # assumed for the samples of the fit that produced θ
    n_rows = counters[Counter.N_ROWS]
    intercept_index = len(frequent)
    counters[Counter.SCALE_SQUARED_GRADIENTS] = n_rows
    for j in range(intercept_index + 1):
        row = table[j]
        center, scale = _compute_standardisation(
            row[Field.COUNT], row[Field.MEAN], row[Field.SUM_SQUARED_DEVIATIONS], n_rows, config.fit_intercept
        )
        if j == intercept_index:
            center = 1.0
            scale = 0.0
        elif row[Field.COUNT] > MIN_FREQUENT_DENSITY * n_rows:
            frequent[int(counters[Counter.N_FREQUENT])] = j
            counters[Counter.N_FREQUENT] += 1
        gradient_norm = math.sqrt(mean_squared_gradient * min(row[Field.COUNT] / MIN_FREQUENT_DENSITY, n_rows))
        for k in range(len(theta)):
            table[intercept_index, Field.AVERAGE + 3 * k] += theta[k, j] * center
            if j == intercept_index:
                standardised_coef = table[intercept_index, Field.AVERAGE + 3 * k]
            else:
                standardised_coef = theta[k, j] / scale if scale else 0.0
            accumulator = standardised_coef * (
                (1 + gradient_norm) / LEARNING_RATE + 2 * n_rows * config.l2 * scale * scale
            )
            l1_term = math.copysign(n_rows * config.l1 * scale, standardised_coef) * (standardised_coef != 0)
            row[Field.ACCUMULATOR + 3 * k] = accumulator + l1_term
            row[Field.GRADIENT_NORM + 3 * k] = gradient_norm
            row[Field.AVERAGE + 3 * k] = standardised_coef
