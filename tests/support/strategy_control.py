"""Record or force the strategies of the Newton loop, for any fit or path inside a `with` block."""

from contextlib import contextmanager
from unittest.mock import patch

from skhw._solvers import driver
from skhw._solvers.strategy import Strategy, select_strategy


@contextmanager
def record_strategies():
    """Yield a set that receives the `strategies` of every outcome."""
    used = set()
    solve = driver.NewtonSolver.solve

    def solve_and_record(solver):
        outcome = solve(solver)
        used.update(outcome.strategies)
        return outcome

    with patch.object(driver.NewtonSolver, "solve", solve_and_record):
        yield used


@contextmanager
def force_strategy(strategy):
    """Make the strategy the cheapest wherever it applies, and assert that it was used."""

    def select_forced_strategy(objective, job, cost_factors):
        job = job._replace(columns=objective.parameter_mask[:, :-1].nonzero()[1])
        return select_strategy(objective, job, {strategy: 1e-12} | dict(cost_factors))

    with (
        patch.object(driver, "select_strategy", select_forced_strategy),
        patch("skhw._fitting.setup.is_gram_cheaper", return_value=strategy is Strategy.GRAM),
        record_strategies() as used,
    ):
        yield
    assert strategy in used
