"""The interface through which the benchmarks call every solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial

import numpy as np

from .reference_objective import compute_mean_losses

MAX_ITER = 1_000_000  # large enough that the tolerance is the only active stopping criterion


class Operation(StrEnum):
    """The kinds of timed call."""

    SOLVE = auto()
    CROSS_VALIDATE = auto()
    PREDICT = auto()


def make_tolerance_grid(first_exponent, last_exponent):
    """Return the powers of ten from 10^−first_exponent to 10^−last_exponent."""
    return tuple(10.0**-exponent for exponent in range(first_exponent, last_exponent + 1))


@dataclass(frozen=True)
class SolverAdapter:
    """One solver of one library. A setting is a tolerance or an epoch count, or None for the solver's defaults.

    Attributes
    ----------
    solve : `solve(problem, setting)` is the timed call. It returns (coefs, intercepts) if its accuracy is evaluated.
    settings : The settings to try, in order of increasing cost.
    reference_tolerance : The tolerance with which the solver computes the optimum.
    cross_validate : The library's own cross-validation, `(problem, setting)` → mean validation loss at each λ.
    make_predictor : `(problem, setting)` → a call without arguments that predicts with the fitted model.
    server_command : The command that starts the solver's server. Without one, the solver runs in a forked process.
    supports_warm_up : False if `solve` works only on the data that it was created for.
    uses_frame : Whether the server needs `problem.frame`.
    uses_column_major : Whether the server receives X in Fortran order or as CSC, converted outside the timed call.
    """

    name: str
    library: str
    solve: Callable | None = None
    settings: tuple = (None,)
    reference_tolerance: float | None = None
    cross_validate: Callable | None = None
    make_predictor: Callable | None = None
    server_command: tuple = ()
    supports_warm_up: bool = True
    uses_frame: bool = False
    uses_column_major: bool = False

    def prepare_call(self, problem, operation, setting):
        """Return the call to time, which takes no arguments."""
        if operation == Operation.PREDICT:
            return self.make_predictor(problem, setting)
        if operation == Operation.CROSS_VALIDATE:
            return partial(self.cross_validate or self._cross_validate_by_fold, problem, setting)
        return partial(self.solve, problem, setting)

    def warm_up(self, problem):
        if self.supports_warm_up:
            # Use up to the fourth setting: at the loosest, a solver may return before it reaches the code to compile.
            self.solve(problem.make_warm_up_problem(), self.settings[:4][-1])

    def _cross_validate_by_fold(self, problem, setting):
        """Solve one path per fold and refit at the best λ, for a library that accepts no folds and λ grid."""
        fold_losses = []
        for train_indices, test_indices in problem.cv_splits:
            test_problem = problem.select_samples(test_indices)
            solution = self.solve(problem.select_samples(train_indices), setting)
            fold_losses.append(compute_mean_losses(test_problem, solution))
        validation_curve = np.mean(fold_losses, axis=0)
        self.solve(replace(problem, lams=problem.lams[[validation_curve.argmin()]]), setting)
        return validation_curve


def fit_alpha_sequence(model, problem, alphas):
    """Fit `model` once for each of `alphas`, warm-started if it is configured so. Return (coefs, intercepts)."""
    coefs = []
    intercepts = []
    fit_params = {} if problem.sample_weight is None else {"sample_weight": problem.sample_weight}
    for alpha in alphas:
        model.alpha = float(alpha)
        model.fit(problem.X, problem.y, **fit_params)
        coefs.append(model.coef_.copy())
        intercepts.append(np.copy(model.intercept_))
    return coefs, intercepts
