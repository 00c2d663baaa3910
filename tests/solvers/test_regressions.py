"""Stored problems on which a stopping rule has failed."""

import pytest
from regression_cases import list_case_ids, load_case

FIT_GROUPS = [
    # Only the ridge term gives some direction curvature, an outlier dominates the Hessian, or it is nearly singular.
    "ill_conditioned_hessian",
    # An L1 term on columns whose differences are below the rounding error of the Gram matrix.
    "l1_on_collinear_columns",
    # A ridge term below the rounding error of the Hessian, along a linear dependency.
    "weak_ridge_in_null_space",
    # float32 cannot represent the difference of two classes' coefficients.
    "float32_class_difference",
]
PATH_GROUPS = [
    "path",
    # The quadratic model of one λ is inaccurate at the next.
    "coarse_l1_path",
]


@pytest.mark.parametrize("case_id", list_case_ids(*FIT_GROUPS))
@pytest.mark.filterwarnings("ignore::skhw.SeparationWarning")
def test_a_fit_is_optimal(case_id):
    case = load_case(case_id)
    fit = case.adapter.fit(case.stored, case.y, case.weights, **case.options)
    case.make_reference().assert_optimal(*case.adapter.get_coefficients(fit))


@pytest.mark.parametrize("case_id", list_case_ids(*PATH_GROUPS))
def test_a_path_is_optimal(case_id):
    case = load_case(case_id)
    path = case.adapter.fit(case.stored, case.y, case.weights, **case.options).result
    for lam, coef, intercept in zip(*path, strict=True):
        case.make_reference(lam=lam).assert_optimal(coef, intercept)
