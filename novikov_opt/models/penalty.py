"""A model's penalty, on its data, as the parts of a `Composite`."""

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block, MatrixSquare, Square
from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array
from novikov_opt.terms.norms import MatrixForm, Norms
from novikov_opt.terms.penalties import CustomPenalty, NormPenalty, Penalty, Quadratic, SquaredPenalty
from novikov_opt.terms.piecewise import ABSOLUTE, HALF_SQUARE
from novikov_opt.terms.proximable import Proximable, ProximalPenalty


def parts_of(penalty: Penalty | None, data: Dataset) -> tuple[Array, list[Block]]:
    """The diagonal and the blocks of all but the terms that are written in CVXPY."""
    if not isinstance(penalty, Penalty | None):
        raise TypeError(f"the penalty is a term such as L1() or CustomPenalty(function), not {penalty!r}")
    size = data.X.shape[1]
    diagonal, blocks = np.zeros(size), list[Block]()
    for weight, term in penalty.terms if penalty else ():
        if isinstance(term, Quadratic) and np.ndim(term.matrix) == 2:
            if (M := term.checked(data)).any():
                blocks.append(MatrixSquare(MatrixForm(M), np.full(size, float(weight)), M))
        elif isinstance(term, SquaredPenalty):
            if (D := term.operator(data)).ndim == 1:
                diagonal += weight * D**2
            elif D.shape[0]:
                blocks.append(Square(HALF_SQUARE, np.ones(D.shape[0]), weight**0.5 * D))
        elif isinstance(term, NormPenalty):
            blocks += _norms(term, weight, data)
        elif isinstance(term, ProximalPenalty):
            term.require_consistent(size)
            blocks.append(
                Block(Proximable(term), np.full(size, weight), sparse.eye_array(size, format="csr"))
            )
        elif not isinstance(term, CustomPenalty):
            raise TypeError(f"{term!r} is no penalty; for your own, use CustomPenalty(function)")
    return diagonal, blocks


def _norms(term: NormPenalty, weight: float, data: Dataset) -> list[Block]:
    """The block of the pieces that have weight, if any has."""
    D = sparse.csr_array(term.operator(data), dtype=float)
    piece = np.asarray(term.pieces(D.shape[0]))
    weights = weight * term.piece_weights(piece.max(initial=-1) + 1)
    if not (weights.all() and np.isin(np.diff(piece, prepend=-1), (0, 1)).all()):
        rows = np.flatnonzero(weights[piece])[np.argsort(piece[weights[piece] > 0], kind="stable")]
        (kept, piece), D = np.unique(piece[rows], return_inverse=True), D[rows]
        weights = weights[kept]
    return [Block(ABSOLUTE if len(weights) == len(piece) else Norms(piece), weights, D)] if len(piece) else []
