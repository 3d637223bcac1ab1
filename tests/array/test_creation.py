"""New arrays, ranges and grids."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import agree, refuse


def test_arrays_from_host_data():
    agree(
        """
        np.asarray([[1, 2], [3, 4]]), np.asarray([1, 2.5]), np.asarray([True])
        np.asarray([]), np.asarray(range(3))
        np.asarray(3), np.asarray(-0.0), np.asarray(1j), np.asarray(np.float32(2)), np.asarray(2**63)
        np.array([1.9, -1.9], dtype=int), np.array([1, 2], "f4", ndmin=3), np.array([1, 2], dtype=">i4") + 0
        np.array([v, w]), np.array([[v[0], 1], [2, w[1]]])
        np.frombuffer(b"abcd", "uint8"), np.fromiter(range(3), float), np.loadtxt(["1 2", "3 4"])
        """
    )


def test_copies_are_made_when_numpy_makes_them():
    agree(
        """
        np.asarray(m) is m, np.asarray(m, float) is m, np.array(m) is m, np.astype(m, float, copy=False) is m
        np.ascontiguousarray(m) is m, np.ascontiguousarray(m.T).strides, np.asfortranarray(m).strides
        np.zeros((2, 3), order="F").strides, np.eye(2, 3, order="F").strides, m.copy("F").strides
        c = np.copy(v); c[0] = 5; c, v
        a = np.asarray(1.0); c = a; c += 1; a
        a = v[0]; c = a; c += 1; a, v
        """
    )


def test_filled_arrays():
    agree(
        """
        np.zeros(3), np.zeros((), int), np.ones([2, 0, 3], "bool")
        np.ones(i[0], np.float32), np.empty((2, 3)).shape
        np.full((2, 2), 7), np.full(2, 2.5, int), np.full((2, 7), v), np.full(2, nan)
        np.zeros_like(f), np.ones_like(k, float), np.full_like(k, 2.7), np.zeros_like([1, 2], shape=(3,))
        """
    )


def test_ranges():
    agree(
        """
        np.arange(5), np.arange(2, 11, 3), np.arange(5, -5, -4), np.arange(3, 1), np.arange(stop=3)
        np.arange(0, 1, 0.1), np.arange(1, 2, 0.3, dtype="float32"), np.arange(250, 255, dtype="uint8")
        np.arange(2**64 - 3, 2**64 - 1, dtype="uint64"), np.arange(0.5, 4, 1.5, dtype=int), np.arange(i[0])
        np.linspace(0, 1, 7), np.linspace(-1, 3, 5, endpoint=False)
        np.linspace(2, 3, 1), np.linspace(2, 3, 0)
        np.linspace(-5, 5, 4, dtype=int), np.linspace(np.float32(0.1), 3, 9), np.linspace(v, 2, 3, axis=1)
        float(np.linspace(0, 1, 5, retstep=True)[1])
        """
    )


def test_logarithmic_ranges():
    agree(
        """
        np.logspace(0, 2, 5), np.logspace(1, 3, 3, base=2), np.geomspace(-1, -1000, 4)
        """,
        ulps=32,
    )


def test_diagonals_and_triangles():
    agree(
        """
        np.eye(3), np.eye(2, 4, 1), np.eye(3, k=-1, dtype=int), np.identity(2), np.eye(0), np.tri(3, 4, -1)
        np.tril(m), np.triu(m, 1), np.tril(t, -1), np.triu(v)
        np.diag(v), np.diag(v, -2), np.diag(m, 1), np.diagflat(s), np.vander(i, 3)
        np.tril_indices(3), np.triu_indices_from(m, 1), np.diag_indices_from(s)
        """
    )


def test_grids():
    agree(
        """
        np.meshgrid(v, w[:3]), np.meshgrid(v, w, v[:2], indexing="ij", sparse=True), np.meshgrid()
        np.mgrid[0:2, 1:4], np.ogrid[0:1:3j, :2], np.mgrid[1:5:2], np.indices((2, 3))
        np.fromfunction(lambda row, column: row * 10 + column, (2, 3)), np.ix_(i, b)
        np.unravel_index(i, (2, 2)), np.ravel_multi_index((i, i), (4, 3), ("raise", "clip"), "F")
        """
    )


def test_bad_arguments():
    refuse(
        """
        np.zeros((-2, -3))
        np.zeros(2.5)
        np.ones((2**40, 2**40))
        np.zeros(3, "nonsense")
        np.zeros(3, order="X")
        np.array([[1, 2], [3]])
        np.array([v, m])
        np.asarray([300], "int8")
        np.asarray([1], copy=False)
        np.asarray(v, "float32", copy=False)
        np.full((2, 3), v)
        np.arange(0, 1, 0)
        np.arange(0, nan)
        np.linspace(0, 1, -1)
        np.linspace(0, 1, 2.5)
        np.geomspace(0, 1)
        np.eye(-1)
        np.diag(t)
        np.meshgrid(v, indexing="yx")
        np.unravel_index(i, (1, 2))
        """
    )


@pytest.mark.parametrize("name", ["zeros", "empty", "arange"])
def test_an_array_that_could_never_be_stored_is_refused_at_once(name):
    with pytest.raises(MemoryError, match="bytes"):
        getattr(xp, name)(2**50)


@pytest.mark.parametrize("value", [["text"], [None], [2**70]])
def test_only_numbers_go_to_the_device(value, device):
    with pytest.raises(TypeError, match="booleans or numbers"):
        xp.asarray(value, device=device)
    np.testing.assert_array_equal(xp.asarray(value), np.asarray(value), strict=True)


def test_host_data_joins_the_device_of_the_arrays_beside_it(device):
    with cl.Context(device) as context:
        queue = cl.Queue(context)
        x = xp.asarray([1.0, 2.0], device=queue)
        for result in ([1.0, 2.0] - x, xp.where([True, False], 0, x), xp.zeros_like(x), xp.asarray([x[:0]])):
            assert result.device == queue
        assert x.to_device(queue) is x
        assert x.to_device(device).device == device
        assert x.to_device(device).tolist() == [1.0, 2.0]
