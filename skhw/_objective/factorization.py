"""The exact Hessian of the loss and the ridge on some entries of θ, factorised to full accuracy."""

from functools import cached_property

import numpy as np

from .._losses import center_across_classes
from .._precision import EPS, NULL_SPACE_TOL
from .._typing import Array
from .cholesky import PivotedCholesky, compute_unit_scale
from .objective import Objective
from .predictor import LinearPredictor
from .protocol import Point
from .schur_complement import SchurComplementCholesky


class HessianFactorization:
    """`cholesky` works on vectors of the entries in `mask`, with the intercept at x = `objective.hessian_origin`.

    `mask` has one row for each coupled output. Uncoupled outputs share the factorisation, with one vector each.
    """

    def __init__(self, objective: Objective, lam: float, predictor: LinearPredictor, mask: Array) -> None:
        self.objective = objective
        self.lam = lam
        self.mask = mask
        self.indices = mask.ravel().nonzero()[0]
        self.columns = self.indices if len(mask) == 1 else self.indices % mask.shape[1]
        self.ridge = lam * objective.penalty.ridge.take(self.columns)
        # The change of the intercept between the two origins, for each unit of θ.
        has_same_origin = objective.hessian_origin is objective.center
        self.shear = None if has_same_origin else np.append(objective.center - objective.hessian_origin, 0.0)
        self.cholesky = self._factorize(predictor)

    @classmethod
    def from_columns(cls, objective: Objective, lam: float, mask: Array) -> HessianFactorization:
        """Factorise at θ = 0, where all samples have the same curvature, so that the null space is that of X."""
        theta = np.zeros((objective.loss_function.n_outputs, mask.shape[1]))
        return cls(objective, lam, objective.make_predictor(theta), mask)

    def to_vectors(self, gradient: Array) -> Array:
        if self.shear is not None:
            gradient = gradient + gradient[..., -1:] * self.shear
        return gradient.reshape(-1, self.mask.size).take(self.indices, axis=1)

    def to_steps(self, vectors: Array) -> Array:
        """Return an array of shape (n_vectors, *mask.shape)."""
        steps = np.zeros((len(vectors), *self.mask.shape))
        steps.reshape(len(vectors), self.mask.size)[:, self.indices] = vectors
        if self.shear is not None:
            steps[..., -1] += steps @ self.shear
        return steps

    def solve(self, gradient: Array) -> Array:
        """Return a solution of H step = gradient."""
        return self.to_steps(self.cholesky.solve(self.to_vectors(gradient))).reshape(gradient.shape)

    def solve_min_norm(self, gradient: Array, is_euclidean: bool = False) -> Array:
        """Return the solution of least norm: in the units of X if `is_euclidean`, or else for standardised columns."""
        step = self._remove_null_component(self.solve(gradient), is_euclidean)
        return center_across_classes(self.objective.loss_function, step)

    def compute_inverse_root(self) -> Array:
        """Return steps whose outer products sum to the pseudoinverse of H."""
        steps = self.to_steps(self.cholesky.invert_whitening(np.eye(self.cholesky.rank)))
        return self._remove_null_component(steps, is_euclidean=False)

    def find_null_directions(self, combinations: Array | None = None, tolerance: float = 0.0) -> Array:
        """Return a basis of the null space, or combinations of it. Entries below the relative `tolerance` become 0."""
        basis = self.cholesky.null_space if combinations is None else self.cholesky.null_space @ combinations.T
        basis = np.where(np.abs(basis) > tolerance * np.abs(basis).max(axis=0, initial=0), basis, 0)
        return self.to_steps(basis.T * self.cholesky.scale)

    def find_dependencies(self) -> Array:
        """Return the directions that change no raw prediction."""
        uniform = self if self.cholesky.is_well_conditioned else self.from_columns(self.objective, self.lam, self.mask)
        return uniform.find_null_directions(tolerance=NULL_SPACE_TOL)

    def estimate_prediction_error(self, point: Point) -> float:
        """Return `RoundingErrors.prediction` for the samples that have curvature, which excludes saturated outliers."""
        objective = self.objective
        theta = np.abs(point.theta).reshape(-1, *self.mask.shape)
        inside = theta.reshape(len(theta), -1)[:, self.indices] @ (1 / self.cholesky.scale)
        outside = (theta * np.where(self.mask, 0, objective.column_sizes)).sum()
        outside += (theta[..., :-1] @ abs(objective.center)).sum()
        return EPS * float(inside.max() + outside * point.curvatures.max() ** 0.5)

    def _factorize(self, predictor: LinearPredictor) -> PivotedCholesky | SchurComplementCholesky:
        objective = self.objective
        request = objective.request_exact_hessian(self.mask)
        matrix = objective.compute_hessian(predictor, request)
        default_diagonal = objective.column_scales.take(self.columns) ** 2
        callbacks = (
            lambda vectors: self._multiply_vectors(predictor, vectors),
            lambda pivots: self._find_rank(predictor, pivots),
        )
        if request.levels:
            return SchurComplementCholesky(matrix, request.split_indices(), self.ridge, default_diagonal, *callbacks)
        matrix = np.ascontiguousarray(matrix)
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]  # a view
        diagonal += self.ridge
        if objective.is_coupled:
            # Adding a constant to all classes' coefficients changes no loss. Give that direction a curvature.
            is_shared = self.mask.all(axis=0) & objective.smooth_mask
            self.shared_indices = (self.mask.cumsum() - 1).reshape(self.mask.shape)[:, is_shared]
            self.shift_curvatures = diagonal[self.shared_indices].mean(axis=0) / len(self.mask)
            matrix[self.shared_indices[:, None], self.shared_indices] += self.shift_curvatures
        return PivotedCholesky(matrix, compute_unit_scale(diagonal, default_diagonal), *callbacks)

    def _multiply_vectors(self, predictor: LinearPredictor, vectors: Array) -> tuple[Array, Array]:
        directions = np.ascontiguousarray(self.to_steps(vectors.T).swapaxes(0, 1))
        result = self.objective.multiply_hessian(predictor, directions)
        added = self.ridge[:, None] * vectors
        if self.objective.is_coupled:
            added[self.shared_indices] += self.shift_curvatures[:, None] * vectors[self.shared_indices].sum(axis=0)
        return self.to_vectors(result.product.swapaxes(0, 1)).T + added, result.form + vectors.T @ added

    def _find_rank(self, predictor: LinearPredictor, pivots: Array) -> int:
        """The cutoff applies to X. A direction that is below it only because samples have saturated is kept."""
        objective = self.objective
        rank = int((pivots > objective.rank_cutoff).sum())
        if rank == len(pivots) or predictor.is_uniform or objective.is_quadratic or not predictor.theta.any():
            return rank
        key = self.lam, self.mask.tobytes()
        if key not in objective.rank_cache:
            objective.rank_cache[key] = self.from_columns(objective, self.lam, self.mask).cholesky.rank
        return max(rank, objective.rank_cache[key])

    def _remove_null_component(self, steps: Array, is_euclidean: bool) -> Array:
        if len(self.cholesky.dependent):
            metric, basis = self._euclidean_null_basis if is_euclidean else self._standardized_null_basis
            flat = steps.reshape(-1, self.mask.size)  # a view
            flat[:, self.indices] -= (flat[:, self.indices] * metric) @ basis @ basis.T / metric
        return steps

    @cached_property
    def _euclidean_null_basis(self) -> tuple[Array, Array]:
        return self._compute_null_basis(np.ones(len(self.indices)))

    @cached_property
    def _standardized_null_basis(self) -> tuple[Array, Array]:
        return self._compute_null_basis(self.objective.column_scales[self.columns])

    def _compute_null_basis(self, metric: Array) -> tuple[Array, Array]:
        # Entries that are rounding error are removed first, since a change of units would magnify them.
        directions = self.find_null_directions(tolerance=max(self.objective.rank_cutoff, EPS / NULL_SPACE_TOL))
        return metric, np.linalg.qr((directions.reshape(len(directions), -1)[:, self.indices] * metric).T)[0]
