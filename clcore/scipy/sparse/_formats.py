"""The sparse classes. Each holds values and two index arrays, and leaves the indices to a `Pattern`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

import clcore.array as xp
from clcore.array import Array
from clcore.array._support.operands import as_array, as_arrays, as_operand
from clcore.scipy.sparse._patterns import Pattern, check_indices, index_dtype, merged, pointers


def issparse(x: Any) -> bool:
    """Whether `x` is one of clcore's sparse arrays or matrices. SciPy's are not."""
    return isinstance(x, Sparse)


def is_scipy_sparse(x: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(x))


def _as_shape(shape: Any) -> tuple[int, int]:
    extents = tuple(map(operator.index, shape))
    if len(extents) != 2 or min(extents) < 0:
        raise ValueError(f"a sparse array has two axes, of lengths that are not negative; got shape {shape}")
    return extents[0], extents[1]


def _as_indices(name: str, given: Any, data: Array) -> Array:
    x = as_array(given, data._engine)
    if not x.size:
        return x.astype("int32")
    check_indices(name, x)
    return x if x.dtype in ("int32", "int64") else x.astype("int32" if x.itemsize < 4 else "int64")


def _extent(indices: Array) -> int:
    if not indices.size:
        raise ValueError("the shape cannot be inferred from empty index arrays; pass shape=")
    return max(int(indices.max()) + 1, 0)


def _narrowed(indices: Array, shape: tuple[int, int]) -> Array:
    """A copy of checked indices, in 32 bits if those are enough."""
    return indices.astype(index_dtype(*shape, indices.size))


def _index_property(at: int, meaning: str) -> Any:
    def replace(self: Sparse, value: Any) -> None:
        new = as_array(value, self.data._engine)
        self._indices = (self._indices[0], new) if at else (new, self._indices[1])

    return property(lambda self: self._indices[at], replace, doc=meaning)


class Sparse:
    format: ClassVar[str]
    ndim = 2
    _is_matrix: ClassVar[bool] = False
    __array_ufunc__ = None  # So dense arrays leave their operators to this class.
    __array_priority__ = 10.1

    data: Array
    _shape: tuple[int, int]
    _indices: tuple[Array, Array]
    _known: Pattern | None
    _is_flipped: bool  # Whether the first of `_indices` belongs to the columns.

    def __init__(self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> None:
        shape = None if shape is None else _as_shape(shape)
        source = self._parse(arg1, shape, dtype)
        if shape not in (None, source.shape):
            raise ValueError(f"shape={shape} was given with an array of shape {source.shape}")
        source._pattern()
        vars(self).update(vars(source.asformat(self.format, copy)))

    @classmethod
    def _parse(cls, given: Any, shape: tuple[int, int] | None, dtype: Any) -> Sparse:
        if isinstance(given, Sparse):
            return given if dtype is None else given.astype(dtype, copy=False)
        if is_scipy_sparse(given):
            shape = _as_shape(given.shape)
            if given.format in ("csr", "csc"):
                parts = given.data, given.indices, given.indptr
                return _CLASSES[given.format, False]._parse(parts, shape, dtype)
            entries = given.tocoo()
            return cls._parse((entries.data, entries.coords), shape, dtype)
        if not isinstance(given, tuple):
            dense = xp.asarray(given, dtype)
            dense = xp.atleast_2d(dense) if cls._is_matrix else dense
            shape, places = _as_shape(dense.shape), xp.nonzero(dense)
            row, col = (_narrowed(x, shape) for x in places)
            return coo_array._of(dense[places], (row, col), shape)
        if all(isinstance(each, int | np.integer) for each in given):
            none = xp.zeros(0, "int32")
            return coo_array._of(xp.zeros(0, dtype), (none, none), _as_shape(given))
        data = xp.asarray(given[0], dtype)
        if len(given) == 2 and len(given[1]) == 2:
            row, col = (_as_indices("a coordinate array", x, data) for x in given[1])
            return coo_array._of(data, (row, col), shape or (_extent(row), _extent(col)))
        if len(given) != 3 or cls.format == "coo":
            raise TypeError(f"{cls.__name__} cannot be made from this tuple; pass (data, (row, col))")
        indices, indptr = _as_indices("indices", given[1], data), _as_indices("indptr", given[2], data)
        if shape is None:
            shape = _as_shape((indptr.size - 1, _extent(indices))[:: -1 if cls.format == "csc" else 1])
        if indptr.size and data.shape == indices.shape and 0 <= (used := int(indptr[-1])) < data.size:
            data, indices = data[:used], indices[:used]
        return cls._of(data, (indptr, indices), shape)

    @classmethod
    def _of(cls, data: Array, indices: tuple[Array, Array], shape: tuple[int, int]) -> Self:
        self = object.__new__(cls)
        self.data, self._indices, self._shape = data, indices, shape
        self._known, self._is_flipped = None, cls.format == "csc"
        return self

    def _like(self, data: Array, format: str | None = None) -> Sparse:
        """Other values on the same index arrays, which are shared."""
        new = object.__new__(_CLASSES[format or self.format, self._is_matrix])
        vars(new).update(vars(self), data=data)
        return new

    def _with(self, data: Array) -> Sparse:
        """Other values on copies of the index arrays."""
        self._pattern()
        new = self._like(data)
        new._indices, new._known = (self._indices[0].copy(), self._indices[1].copy()), None
        return new

    def _pattern(self) -> Pattern:
        """The checked indices. They are checked again if they have been written or replaced."""
        if self._known is None or not self._known.version.holds(*self._indices):
            shape = self._shape[::-1] if self._is_flipped else self._shape
            self._known = Pattern(self._indices, shape, self.format != "coo")
        data = self.data = as_array(self.data, self._indices[0]._engine)
        if data.shape != (self._known.size,):
            raise ValueError(
                f"there are indices for {self._known.size} entries, but data has shape {data.shape}"
            )
        if data.dtype.kind not in "biu" and data.itemsize == 2:
            raise ValueError(f"sparse arrays cannot hold {data.dtype}; use float32")
        return self._known

    def _coordinates(self) -> tuple[Array, Array]:
        coordinates = self._pattern().coordinates
        return coordinates[::-1] if self._is_flipped else coordinates

    def _merged(self, format: str, row: Array, col: Array, *values: Array) -> list[Array]:
        """Entries without duplicates, in a format's order."""
        if format != "csc":
            return merged(row, col, self._shape, *values)
        col, row, *sums = merged(col, row, self._shape[::-1], *values)
        return [row, col, *sums]

    def _from_sorted(self, format: str, row: Array, col: Array, data: Array) -> Sparse:
        shape, (major, minor) = self._shape, (col, row) if format == "csc" else (row, col)
        count = shape[format == "csc"]
        first = _narrowed(major, shape) if format == "coo" else pointers(major.astype("int64"), count)
        return _CLASSES[format, self._is_matrix]._of(data, (first, _narrowed(minor, shape)), shape)

    def _canonical(self, format: str) -> Sparse:
        return self._from_sorted(format, *self._merged(format, *self._coordinates(), self.data))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the values."""
        return self.data.dtype

    @property
    def device(self) -> Any:
        """The device that holds the entries."""
        return self.data.device

    @property
    def nnz(self) -> int:
        """The number of stored entries, with duplicates and explicit zeros."""
        return self.data.size

    @property
    def T(self) -> Sparse:
        """The transpose, which shares this array's memory."""
        return self.transpose()

    def __repr__(self) -> str:
        return (
            f"<clcore {type(self).__name__} of {self.dtype}, shape {self._shape}, {self.nnz} stored entries>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (self._coordinates(),) if self.format == "coo" else self._indices[::-1]
        return type(self), ((self.data, *parts), self._shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("a sparse array is not made dense implicitly; call its toarray() or to_scipy()")

    def __bool__(self) -> NoReturn:
        raise ValueError("the truth value of a sparse array is ambiguous; test its nnz")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("sparse arrays cannot be compared; compare their toarray(), or subtract them")

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        """This array as "csr", "csc" or "coo". A conversion from COO adds up duplicates."""
        if format is None or format == self.format:
            return self.copy() if copy else self
        if (format, False) not in _CLASSES:
            raise ValueError(f'the format must be "csr", "csc" or "coo"; got {format!r}')
        if self.format == "coo":
            return self._canonical(format)
        if format == "coo":
            return self._from_sorted(format, *self._coordinates(), self.data.copy())
        lines, data = self._pattern().lines(1, self.data)
        indices = lines.indptr.copy(), lines.indices.copy()
        return _CLASSES[format, self._is_matrix]._of(data.copy(), indices, self._shape)

    def tocsr(self, copy: bool = False) -> Sparse:
        """This array with compressed rows."""
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Sparse:
        """This array with compressed columns."""
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> Sparse:
        """This array with a row and a column for each entry."""
        return self.asformat("coo", copy)

    def toarray(self) -> Array:
        """A dense array on the device, in which duplicates are added up."""
        places, dense = self._coordinates(), xp.zeros(self._shape, self.dtype, device=self.device)
        xp.add.at(dense, places, self.data)
        return dense

    todense = toarray

    def to_scipy(self) -> Any:
        """A copy on the host, as SciPy's class of the same name."""
        import scipy.sparse  # type: ignore[import-untyped]

        self._pattern()
        indices = self._coordinates() if self.format == "coo" else self._indices[::-1]
        data, *parts = (np.array(xp.to_numpy(x)) for x in (self.data, *indices))
        given = (data, tuple(parts)) if self.format == "coo" else (data, *parts)
        name = _CLASSES[self.format, self._is_matrix].__name__
        return getattr(scipy.sparse, name)(given, shape=self._shape)

    def copy(self) -> Sparse:
        """A copy that shares no memory with this array."""
        return self._with(self.data.copy())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Sparse:
        """This array with its values cast, after which duplicates are added up."""
        data = self.data.astype(dtype, casting=casting, copy=False)
        if data.dtype == self.dtype:
            return self.copy() if copy else self
        return self._like(data)._canonical(self.format)

    def conjugate(self, copy: bool = True) -> Sparse:
        """The complex conjugate of each entry."""
        return self._with(self.data.conj()) if self.dtype.kind == "c" else self.copy() if copy else self

    conj = conjugate

    def transpose(self, axes: Any = None, copy: bool = False) -> Sparse:
        """Swap the axes, without moving any entry. CSR becomes CSC, and CSC becomes CSR."""
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError(f"the axes of a sparse array can only be swapped; got axes={axes}")
        self._pattern()
        new = self._like(self.data, {"csr": "csc", "csc": "csr"}.get(self.format))
        new._shape, new._is_flipped = self._shape[::-1], not self._is_flipped
        return new.copy() if copy else new

    def check_format(self, full_check: bool = True) -> None:
        """Raise ValueError if the index arrays are damaged. Every operation does this too."""
        self._pattern()

    def sum_duplicates(self) -> None:
        """Sort the entries and add up those at one place, in place."""
        vars(self).update(vars(self._canonical(self.format)))

    def eliminate_zeros(self) -> None:
        """Drop the entries that are zero, in place."""
        (row, col), kept = self._coordinates(), xp.flatnonzero(self.data)
        vars(self).update(vars(self._from_sorted(self.format, row[kept], col[kept], self.data[kept])))

    def diagonal(self, k: int = 0) -> Array:
        """The elements [i, i + k], as a dense vector."""
        (row, col), k = self._coordinates(), operator.index(k)
        length = max(min(self._shape[0] + min(k, 0), self._shape[1] - max(k, 0)), 0)
        result = xp.zeros(length, self.dtype, device=self.device)
        on_it = xp.flatnonzero(col.astype("int64") - row.astype("int64") == k)
        xp.add.at(result, (row if k >= 0 else col)[on_it], self.data[on_it])
        return result

    def sum(self, axis: int | None = None, dtype: Any = None, out: Array | None = None) -> Array:
        """The sum of all elements, or a dense array of the sums over an axis."""
        self._pattern()
        if axis is None:
            total = self.data.sum(dtype=dtype)
        else:
            axis = np.lib.array_utils.normalize_axis_index(axis, 2)
            dtype = self.data[:0].sum(dtype=dtype).dtype
            ones = xp.ones(self._shape[axis], dtype, device=self.device)
            total = self._like(self.data.astype(dtype, copy=False))._times(ones, 1 - axis)
            total = xp.expand_dims(total, axis) if self._is_matrix else total
        if out is None:
            return total
        if out.shape != total.shape:
            raise ValueError(f"out has shape {out.shape}, but the sums have shape {total.shape}")
        out[...] = total
        return out

    def _times(self, x: Array, axis: int = 0) -> Array:
        """The product with a dense array: of this array if `axis` is 0, and of its transpose if 1."""
        if x.ndim not in (1, 2) or x.shape[0] != self._shape[1 - axis]:
            shapes = (x.shape[::-1], self._shape) if axis else (self._shape, x.shape)
            raise ValueError("matmul: dimension mismatch between shapes {} and {}".format(*shapes))
        lines, data = self._pattern().lines(axis ^ self._is_flipped, self.data)
        return lines.times(data, x)

    def __matmul__(self, other: Any) -> Any:
        if type(other) is not Array and (issparse(other) or is_scipy_sparse(other)):
            raise NotImplementedError(
                "the product of two sparse arrays is not provided; apply them in turn, or multiply their "
                "to_scipy() copies"
            )
        return NotImplemented if hasattr(other, "matvec") else self._times(as_array(other, self.data._engine))

    def __rmatmul__(self, other: Any) -> Any:
        return (
            self @ other if is_scipy_sparse(other) else self._times(as_array(other, self.data._engine).T, 1).T
        )

    def dot(self, other: Any) -> Any:
        """The matrix product with a dense array, or the product with a number."""
        return self.multiply(other) if _is_scalar(other) else self @ other

    def _combined(self, other: Any, operation: Callable[[Array, Array], Array]) -> Any:
        """An elementwise operation, on the entries of two sparse arrays or on dense ones."""
        if is_scipy_sparse(other):
            other = coo_array(other)
        if not isinstance(other, Sparse):
            if not _is_scalar(other):
                return operation(self.toarray(), as_array(other, self.data._engine))
            if other != 0:
                raise NotImplementedError("adding a number to a sparse array would fill it; use toarray()")
            return self._with(operation(self.data, xp.zeros_like(self.data)))
        if other.shape != self._shape:
            raise ValueError(f"inconsistent shapes {self._shape} and {other.shape}")
        format = "csc" if self.format == "csc" else "csr"
        row, col = map(xp.concatenate, zip(self._coordinates(), other._coordinates(), strict=True))
        padded = xp.pad(self.data, (0, other.nnz)), xp.pad(other.data, (self.nnz, 0))
        row, col, *values = self._merged(format, row, col, *padded)
        kept = xp.flatnonzero(data := operation(*values))
        return self._from_sorted(format, row[kept], col[kept], data[kept])

    def __add__(self, other: Any) -> Any:
        return self._combined(other, operator.add)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._combined(other, operator.sub)

    def __rsub__(self, other: Any) -> Any:
        return self._combined(other, lambda ours, theirs: theirs - ours)

    def multiply(self, other: Any) -> Any:
        """The elementwise product with a number, a sparse array, or a dense one that broadcasts to this."""
        if issparse(other) or is_scipy_sparse(other):
            return self._combined(other, operator.mul)
        if _is_scalar(other):
            return self._with(self.data * as_operand(other, self.data._engine))
        row, col = self._coordinates()
        factors = xp.broadcast_to(as_arrays(self.data, other)[1], self._shape)[row, col]
        return self._from_sorted("coo", row, col, self.data * factors)

    def __mul__(self, other: Any) -> Any:
        return self.dot(other) if self._is_matrix else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        return self.__rmatmul__(other) if self._is_matrix and not _is_scalar(other) else self.multiply(other)

    def __truediv__(self, other: Any) -> Any:
        return self._with(self.data / other) if _is_scalar(other) else NotImplemented

    def __imul__(self, other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        self.data *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        self.data /= other
        return self

    def __neg__(self) -> Sparse:
        return self._with(-self.data)

    def __abs__(self) -> Sparse:
        canonical = self._canonical(self.format)
        return canonical._like(abs(canonical.data))


def _is_scalar(x: Any) -> bool:
    return np.isscalar(x) or getattr(x, "shape", None) == ()


class _Compressed(Sparse):
    indptr = _index_property(0, "Where each row of CSR or column of CSC starts, and the number of entries.")
    indices = _index_property(1, "Each entry's column in CSR, or its row in CSC.")


class _Coordinates(Sparse):
    format = "coo"

    @property
    def coords(self) -> tuple[Array, Array]:
        """The row and the column of each entry."""
        return self._indices[::-1] if self._is_flipped else self._indices

    @coords.setter
    def coords(self, value: Any) -> None:
        _, row, col = as_arrays(self.data, *value)
        self._indices, self._is_flipped, self._known = (row, col), False, None

    @property
    def row(self) -> Array:
        """The row of each entry."""
        return self.coords[0]

    @row.setter
    def row(self, value: Any) -> None:
        self.coords = value, self.col

    @property
    def col(self) -> Array:
        """The column of each entry."""
        return self.coords[1]

    @col.setter
    def col(self, value: Any) -> None:
        self.coords = self.row, value


class csr_array(_Compressed):
    """A sparse array with compressed rows.

    `arg1` is a dense array, a sparse one of clcore's or SciPy's, a shape, `(data, (row, col))` or
    `(data, indices, indptr)`.
    """

    format = "csr"


class csc_array(_Compressed):
    """A sparse array with compressed columns. It takes the arguments of `csr_array`."""

    format = "csc"


class coo_array(_Coordinates):
    """A sparse array with a row and a column for each entry.

    `arg1` is a dense array, a sparse one of clcore's or SciPy's, a shape, or `(data, (row, col))`.
    """


class csr_matrix(_Compressed):
    """Like `csr_array`, but `*` is the matrix product, and sums over an axis keep two axes."""

    format, _is_matrix = "csr", True


class csc_matrix(_Compressed):
    """Like `csc_array`, but `*` is the matrix product, and sums over an axis keep two axes."""

    format, _is_matrix = "csc", True


class coo_matrix(_Coordinates):
    """Like `coo_array`, but `*` is the matrix product, and sums over an axis keep two axes."""

    _is_matrix = True


_CLASSES: dict[tuple[str, bool], type[Sparse]] = {
    (each.format, each._is_matrix): each
    for each in (csr_array, csc_array, coo_array, csr_matrix, csc_matrix, coo_matrix)
}
