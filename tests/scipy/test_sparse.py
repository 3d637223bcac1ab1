"""Sparse arrays beside SciPy's."""

import operator
import pickle

import numpy as np
import pytest
import scipy.sparse as theirs

import clcore as cl
import clcore.array as xp
from clcore.scipy import sparse

FORMATS = ("csr", "csc", "coo")
SHAPE = (23, 17)


def messy(name, seed=0, dtype="float32"):
    """Small whole numbers, so that sums are exact, with duplicates, zeros and unsorted indices."""
    rng = np.random.default_rng(seed)
    data = rng.integers(-3, 4, 150).astype(dtype)
    row, col = (rng.integers(0, n - 1, 150, "int32") for n in SHAPE)
    if name.startswith("coo"):
        return getattr(theirs, name)((data, (row, col)), shape=SHAPE)
    major, minor, count = (row, col, SHAPE[0]) if name.startswith("csr") else (col, row, SHAPE[1])
    indptr = np.searchsorted(np.sort(major), np.arange(count + 1)).astype("int32")
    return getattr(theirs, name)((data, minor, indptr), shape=SHAPE)


def ours(matrix):
    return getattr(sparse, type(matrix).__name__)(matrix)


def same(found, expected):
    if theirs.issparse(expected):
        assert (type(found).__name__, found.nnz) == (type(expected).__name__, expected.nnz)
        found, expected = found.to_scipy().toarray(), expected.toarray()
    else:
        assert type(found) is xp.Array
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


OPERATIONS = {
    "dense": lambda a, b, x: a.toarray(),
    "to csr": lambda a, b, x: a.tocsr(),
    "to csc": lambda a, b, x: a.tocsc(),
    "to coo": lambda a, b, x: a.T.tocoo(),
    "transpose": lambda a, b, x: a.T.tocsr().T,
    "vector": lambda a, b, x: a @ x[0],
    "matrix": lambda a, b, x: a @ x.T,
    "left vector": lambda a, b, x: x[:, 0] @ a,
    "left matrix": lambda a, b, x: x.T @ a,
    "transposed product": lambda a, b, x: a.T.dot(x),
    "sum": lambda a, b, x: a.sum(),
    "column sums": lambda a, b, x: a.sum(0),
    "row sums": lambda a, b, x: a.sum(-1),
    "scale": lambda a, b, x: -(np.float32(2) * a * 3),
    "add": lambda a, b, x: a + b,
    "subtract": lambda a, b, x: a - b,
    "cancel": lambda a, b, x: a - a,
    "add dense": lambda a, b, x: x - a,
    "multiply": lambda a, b, x: a.multiply(b),
    "scale rows": lambda a, b, x: a.multiply(x[:, :1]).toarray(),
    "abs": lambda a, b, x: abs(a),
    "diagonal": lambda a, b, x: a.diagonal(),
    "lower diagonal": lambda a, b, x: a.diagonal(-9),
    "no diagonal": lambda a, b, x: a.diagonal(40),
}


@pytest.mark.parametrize("name", [f"{each}_{kind}" for each in FORMATS for kind in ("array", "matrix")])
def test_operations_are_scipys(name):
    dense = np.random.default_rng(2).integers(-4, 5, SHAPE).astype("float32")
    for title, operation in OPERATIONS.items():
        a, b = messy(name), messy("csc_array", 1)
        with xp.forbid_host_copies():
            found = operation(ours(a), ours(b), xp.asarray(dense))
        try:
            same(found, operation(a, b, dense))
        except AssertionError as error:
            raise AssertionError(title) from error


def test_a_star_is_the_matrix_product_only_for_matrices():
    a, x = messy("csr_matrix"), np.arange(17, dtype="float32")
    same(ours(a) * x, a * x)
    same(np.ones(23, "float32") * ours(a), np.ones(23, "float32") * a)
    same((sparse.csr_array(a) * x).toarray(), a.toarray() * x)
    same((ours(a) / 4).toarray(), a.toarray() / 4)


@pytest.mark.parametrize("format", FORMATS)
def test_every_way_to_make_one(format):
    make, entries = getattr(sparse, f"{format}_array"), messy("coo_array")
    dense, expected = entries.toarray(), getattr(theirs, f"{format}_array")
    for given in (dense, (entries.data, entries.coords), entries.todok(), messy("csc_matrix")):
        same(make(given), expected(given))
    same(pickle.loads(pickle.dumps(make(entries).T)), expected(entries).T)
    for shape in [(3, 4), (0, 4), (3, 0)]:
        empty = make(shape, dtype="float32")
        same(empty + empty, theirs.csr_array(shape, dtype="float32").asformat(format.replace("coo", "csr")))
        same(empty @ np.ones(shape[1], "float32"), np.zeros(shape[0], "float32"))
        same(empty.sum(0), np.zeros(shape[1], "float32"))
    tidy, theirs_tidy = ours(messy(f"{format}_array")), messy(f"{format}_array")
    for method in ("eliminate_zeros", "sum_duplicates"):
        getattr(tidy, method)(), getattr(theirs_tidy, method)()
        same(tidy, theirs_tidy)
    same(tidy.data, theirs_tidy.data)


def test_diagonals():
    for diagonals, options in [
        ([[1, 0, 3], [4, 5], 7], {"offsets": [0, -1, 2]}),
        ([-1, 2.5], {"offsets": [-2, 1], "shape": (4, 6)}),
        ([1, 2], {"offsets": 1}),
    ]:
        found = sparse.diags_array(diagonals, dtype="float32", **options)
        same(found, theirs.diags_array(diagonals, dtype="float32", format="csr", **options))
    options = {"k": -1, "dtype": "float32", "format": "csc"}
    same(sparse.eye_array(3, 5, **options), theirs.eye_array(3, 5, **options))
    assert sparse.eye_array(2).dtype == sparse.diags_array([1, 2]).dtype == xp.ones(1).dtype
    with pytest.raises(ValueError, match="needs 4 elements"):
        sparse.diags_array([1, 2], shape=(4, 4))


def check_skewed_products(dtype, widths):
    """Rows that span several tiles, rows around the length at which they are split, and empty stretches."""
    rng = np.random.default_rng(3)
    lengths = np.concatenate([[3000, 0, 2000], rng.integers(120, 140, 30), np.zeros(1000, int), [5, 1900]])
    indptr = np.concatenate([[0], lengths.cumsum()]).astype("int32")
    data = (rng.integers(-2, 3, indptr[-1]) * (1 + 1j if dtype == "complex64" else 1)).astype(dtype)
    a = theirs.csr_array((data, rng.integers(0, 50, indptr[-1], "int32"), indptr))
    for width in widths:
        x = rng.integers(-2, 3, (50, *width)).astype(dtype)
        same(ours(a) @ x, a @ x)


@pytest.mark.parametrize("is_gpu", [False, True])
@pytest.mark.parametrize(
    "dtype",
    ["float32", *(pytest.param(each, marks=pytest.mark.thorough) for each in ("complex64", "int8", "bool"))],
)
def test_skewed_rows(request, is_gpu, dtype):
    if is_gpu:
        request.getfixturevalue("gpu_schedules")
    check_skewed_products(dtype, [(), (3,), (17,)])


@pytest.mark.parametrize(
    ("name", "at", "value", "message"),
    [
        ("indices", 5, 17, "holds 17"),
        ("indices", 5, -1, "holds -1"),
        ("indptr", 3, 1000, "never decrease"),
        ("indptr", 0, 1, "from 0"),
        ("indptr", -1, 151, "150 entries"),
        ("row", 0, 23, "holds 23"),
    ],
)
@pytest.mark.parametrize("device_only", [True, False])
def test_damaged_indices_are_an_error_whenever_the_damage_is_done(name, at, value, message, device_only):
    source, x = messy("coo_array" if name == "row" else "csr_array"), np.ones(17, "float32")
    with xp.device_only(device_only):
        written, replaced = ours(source), ours(source)
        transposed = written.T
        same(written @ x, source @ x)
        getattr(source, name)[at] = value
        getattr(written, name)[:][at] = value
        setattr(replaced, name, getattr(source, name))
        uses = [
            lambda a: a @ x,
            lambda a: a + a,
            *map(operator.methodcaller, ("toarray", "tocsc", "to_scipy")),
        ]
        for use in uses:
            for damaged in (written, replaced):
                with pytest.raises(ValueError, match=message):
                    use(damaged)
        with pytest.raises(ValueError, match=message):
            x @ transposed
        with pytest.raises(ValueError, match=message):
            ours(source)


def test_products_see_later_writes():
    source, x = messy("csc_array"), np.arange(17, dtype="float32")
    a = ours(source)
    for each in (a, source):
        each @ x
        each.data *= 2
    same(a @ x, source @ x)
    a.indices[:9] = source.indices[:9] = 22
    same(a @ x, source @ x)
    a.data = a.data[1:]
    with pytest.raises(ValueError, match="150 entries, but data has shape"):
        a @ x


def test_bad_arguments():
    a = ours(messy("csr_array"))
    for call, error, message in [
        (lambda: a @ np.ones(23, "float32"), ValueError, "dimension mismatch"),
        (lambda: a + a.T, ValueError, "inconsistent shapes"),
        (lambda: a + 1, NotImplementedError, "would fill it"),
        (lambda: a @ a.T, NotImplementedError, "two sparse arrays"),
        (lambda: a.asformat("lil"), ValueError, "format must be"),
        (lambda: np.asarray(a), TypeError, "toarray"),
        (lambda: sparse.csr_array([1, 2]), ValueError, "two axes"),
        (lambda: sparse.coo_array(([1], ([0.5], [0]))), ValueError, "vector of integers"),
        (lambda: sparse.csr_array(([1], [2**32], [0, 1]), shape=(1, 4)), ValueError, "holds 4294967296"),
        (lambda: sparse.kron, AttributeError, "does not provide"),
    ]:
        with pytest.raises(error, match=message):
            call()


@cl.kernel
def spoil(indices):
    indices[cl.lang.global_id(0)] = 99


WRITES = {
    "kernel": lambda x: spoil[1](x),
    "out": lambda x: xp.add(x, 99, out=x),
    "at": lambda x: xp.add.at(x, [3], 99),
    "view": lambda x: x.view("uint8").fill(1),
    "queue": lambda x: x.queue.write(x, np.full(x.shape, 99, x.dtype)),
}


@pytest.mark.parametrize("device_only", [True, False])
@pytest.mark.parametrize("way", WRITES)
def test_every_way_to_write_an_index_array_is_noticed(way, device_only):
    """The kernels check no bounds, so they rely on this."""
    with xp.device_only(device_only):
        a, x = ours(messy("csr_array")), np.ones(17, "float32")
        a @ x
        WRITES[way](a.indices)
        with pytest.raises(ValueError, match="outside an axis"):
            a @ x


@pytest.mark.parametrize("name", FORMATS)
def test_scaling_in_place_reaches_the_transpose(name):
    matrix, x = messy(f"{name}_array"), np.ones(SHAPE[0], "float32")
    a = ours(matrix)
    transpose = a.T
    same(transpose @ x, matrix.T @ x)
    a *= 8
    a /= 2
    same(transpose @ x, 4 * matrix.T @ x)
