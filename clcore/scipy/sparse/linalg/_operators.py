"""Matrices that are known only by their products."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import clcore.array as xp
from clcore.array import Array
from clcore.array._support.operands import as_array
from clcore.scipy.sparse._formats import csr_array, is_scipy_sparse, issparse

_Product: TypeAlias = Callable[[Array], Any] | None


class LinearOperator:
    """A matrix given by functions that multiply clcore arrays by it, and by its conjugate transpose.

    A subclass may instead define `_matvec` or `_matmat`, and `_rmatvec`, `_rmatmat` or `_adjoint`, and call
    `super().__init__(dtype, shape)`. Operators can be added, scaled and multiplied.
    """

    ndim = 2
    __array_ufunc__ = None  # So dense arrays leave their operators to this class.
    shape: tuple[int, int]
    dtype: Any

    def __init__(
        self,
        shape: Any,
        matvec: Any = None,
        rmatvec: _Product = None,
        matmat: _Product = None,
        dtype: Any = None,
        rmatmat: _Product = None,
    ) -> None:
        if isinstance(matvec, tuple | list):  # A subclass has passed (dtype, shape).
            dtype, shape, matvec = shape, matvec, None
        if len(shape) != 2 or min(shape) < 0:
            raise ValueError(f"an operator has two axes, of lengths that are not negative; got shape {shape}")
        self.shape = operator.index(shape[0]), operator.index(shape[1])
        given = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat, "_rmatmat": rmatmat}
        vars(self).update({name: function for name, function in given.items() if function is not None})
        if not (hasattr(self, "_matvec") or hasattr(self, "_matmat")):
            raise TypeError("a LinearOperator needs matvec or matmat")
        self.dtype = self.matvec(xp.zeros(self.shape[1], "int8")).dtype if dtype is None else np.dtype(dtype)

    def _apply(self, given: Any, side: str, is_matrix: bool) -> Array:
        """Call the function for vectors or for matrices, or make do with the other."""
        x, (rows, columns) = as_array(given), self.shape[::-1] if side else self.shape
        if x.shape[:1] != (columns,) or not (x.ndim == 2 if is_matrix else x.shape[1:] in ((), (1,))):
            raise ValueError(f"dimension mismatch between shapes {(rows, columns)} and {x.shape}")
        of_vector, of_matrix = getattr(self, f"_{side}matvec", None), getattr(self, f"_{side}matmat", None)
        if of_matrix and (is_matrix or not of_vector):
            y = of_matrix(x if x.ndim == 2 else x[:, None])
        elif of_vector:
            y = xp.stack([self._apply(each, side, False) for each in x.T], 1) if is_matrix else of_vector(x)
        elif hasattr(self, "_adjoint"):
            y = self._adjoint()._apply(x, "", is_matrix)
        else:
            raise NotImplementedError("this LinearOperator was given no rmatvec")
        result, shape = as_array(y, x._engine), (rows, *x.shape[1:])
        if result.shape == shape:
            return result
        if (is_matrix and shape[1] != 1) or result.size != rows:
            raise ValueError(f"the operator's function gave shape {result.shape} instead of {shape}")
        return result.reshape(shape)

    def matvec(self, x: Any) -> Array:
        """The product with a vector, or with one column."""
        return self._apply(x, "", False)

    def rmatvec(self, x: Any) -> Array:
        """The product of the conjugate transpose with a vector, or with one column."""
        return self._apply(x, "r", False)

    def matmat(self, X: Any) -> Array:
        """The product with a dense matrix."""
        return self._apply(X, "", True)

    def rmatmat(self, X: Any) -> Array:
        """The product of the conjugate transpose with a dense matrix."""
        return self._apply(X, "r", True)

    def _forward(self, x: Array) -> Array:
        return self._apply(x, "", x.ndim > 1)

    def _backward(self, x: Array) -> Array:
        return self._apply(x, "r", x.ndim > 1)

    def adjoint(self) -> LinearOperator:
        """The conjugate transpose, as an operator."""
        return _operator(self.shape[::-1], self.dtype, self._backward, self._forward)

    def transpose(self) -> LinearOperator:
        """The transpose, as an operator."""
        return _operator(
            self.shape[::-1],
            self.dtype,
            lambda x: self._backward(x.conj()).conj(),
            lambda x: self._forward(x.conj()).conj(),
        )

    H = property(adjoint)
    T = property(transpose)

    def dot(self, x: Any) -> Any:
        """The product with a dense array, or an operator for the product with a number or an operator."""
        if np.isscalar(x):
            factor: Any = x
            return _operator(
                self.shape,
                xp.result_type(self.dtype, factor),
                lambda v: factor * self._forward(v),
                lambda v: factor.conjugate() * self._backward(v),
            )
        if not (isinstance(x, LinearOperator) or issparse(x)):
            return self._forward(as_array(x))
        other = aslinearoperator(x)
        if self.shape[1] != other.shape[0]:
            raise ValueError(f"dimension mismatch between shapes {self.shape} and {other.shape}")
        return _operator(
            (self.shape[0], other.shape[1]),
            xp.result_type(self.dtype, other.dtype),
            lambda v: self._forward(other._forward(v)),
            lambda v: other._backward(self._backward(v)),
        )

    def __call__(self, x: Any) -> Any:
        return self.dot(x)

    __mul__ = __matmul__ = __call__

    def __rmul__(self, x: Any) -> Any:
        if np.isscalar(x):
            return self.dot(x)
        return aslinearoperator(x).dot(self) if issparse(x) else self.transpose().dot(as_array(x).T).T

    __rmatmul__ = __rmul__

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, LinearOperator):
            return NotImplemented
        if self.shape != other.shape:
            raise ValueError(f"inconsistent shapes {self.shape} and {other.shape}")
        return _operator(
            self.shape,
            xp.result_type(self.dtype, other.dtype),
            lambda x: self._forward(x) + other._forward(x),
            lambda x: self._backward(x) + other._backward(x),
        )

    def __neg__(self) -> Any:
        return self.dot(-1)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __repr__(self) -> str:
        return f"<clcore {type(self).__name__} of {self.dtype}, shape {self.shape}>"


def _operator(shape: tuple[int, ...], dtype: Any, forward: _Product, backward: _Product) -> LinearOperator:
    """An operator from functions that take vectors and matrices alike."""
    return LinearOperator(shape, forward, backward, forward, dtype, backward)


def aslinearoperator(A: Any) -> LinearOperator:
    """An operator for a dense or sparse matrix, or for an object with `shape` and `matvec`."""
    if isinstance(A, LinearOperator):
        return A
    if hasattr(A, "matvec"):
        return LinearOperator(A.shape, A.matvec, getattr(A, "rmatvec", None), dtype=getattr(A, "dtype", None))
    matrix: Any = A if issparse(A) else csr_array(A) if is_scipy_sparse(A) else xp.atleast_2d(as_array(A))
    return _operator(matrix.shape, matrix.dtype, matrix.__matmul__, lambda x: (x.conj().T @ matrix).conj().T)
