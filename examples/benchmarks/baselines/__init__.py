"""The libraries that skhw is compared with. The command line and the reports call them peers."""

from ..solver_adapter import SolverAdapter, make_tolerance_grid
from .environments import get_server_command

LIBRARIES = ("sklearn", "celer", "skglm", "glum", "statsmodels", "adelie", "glmnet")


def list_adapters(problem):
    """Return every baseline that supports `problem`, the likely fastest first so that the others time out early."""
    # Imported here because the server imports this package, in environments with other versions of scikit-learn.
    from . import adelie_solver, other_libraries, scikit_learn

    tolerances = {"settings": make_tolerance_grid(6 if problem.is_path else 3, 18), "reference_tolerance": 1e-12}
    path_adapters = [
        SolverAdapter("glmnet", "glmnet", server_command=get_server_command("glmnet"), **tolerances),
        SolverAdapter(
            "adelie",
            "adelie",
            adelie_solver.solve_problem,
            server_command=get_server_command("adelie"),
            uses_column_major=True,
            **tolerances,
        ),
    ]
    sklearn_adapters = scikit_learn.list_adapters(problem)
    other_adapters = other_libraries.list_adapters(problem)
    if problem.l1_ratio and problem.is_path and (problem.is_sparse or not problem.is_lasso):
        return path_adapters + sklearn_adapters + other_adapters
    return sklearn_adapters + path_adapters + other_adapters
