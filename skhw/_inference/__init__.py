"""What an unpenalised fit can report: standard errors, likelihoods and tests."""

from .likelihood import LikelihoodStatistics, compute_ratio_tests
from .standard_errors import StandardErrors, is_inference_cheap
from .table import build_wald_table, warn_about_untested

__all__ = [
    "LikelihoodStatistics",
    "StandardErrors",
    "build_wald_table",
    "compute_ratio_tests",
    "is_inference_cheap",
    "warn_about_untested",
]
