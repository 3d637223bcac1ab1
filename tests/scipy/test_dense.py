"""special, fft and linalg, which give SciPy's arguments to what clcore.array has."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg

import clcore.array as xp
from clcore.scipy import fft, linalg, special

A, B = np.random.default_rng(0).standard_normal((2, 5, 5), "float32")
POSITIVE = A @ A.T + 5 * np.eye(5, dtype="float32")
UPPER = np.triu(POSITIVE) + np.tril(B, -1)  # Its lower triangle must not be read.


def agree(found, expected, up_to_signs=False):
    pairs = zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]
    for ours, theirs in pairs:
        ours, theirs = (abs(np.asarray(x)) if up_to_signs else np.asarray(x) for x in (ours, theirs))
        assert ours.shape == theirs.shape
        assert ours.dtype == theirs.dtype or theirs.dtype.kind == "i" or xp.ones(1).dtype == "float32"
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * abs(theirs).max())


def test_special_is_the_arrays_module():
    assert special.__all__ == xp.special.__all__
    assert special.erf is xp.special.erf
    with pytest.raises(AttributeError, match=r"call scipy\.special\.jv"):
        _ = special.jv


def test_transforms_take_scipys_arguments():
    for name, options in [
        ("rfft", {"n": 8, "axis": 0, "workers": 2, "overwrite_x": True}),
        ("ifft2", {"norm": "ortho"}),
        ("fftn", {"s": 4, "axes": 1}),
    ]:
        agree(getattr(fft, name)(x=A, **options), getattr(scipy.fft, name)(x=A, **options))
    for n in [*range(130), 10**9 + 1]:
        assert fft.next_fast_len(n, True) == scipy.fft.next_fast_len(n, True)
    assert [fft.next_fast_len(n) for n in (11, 13, 1009)] == [12, 14, 1024]


CALLS = [
    ("solve", (A, B[0]), {"transposed": True}),
    ("solve", (UPPER, B), {"assume_a": "pos"}),
    ("solve", (UPPER.T, B), {"assume_a": "sym", "lower": True}),
    ("solve", (UPPER, B), {"assume_a": "tridiagonal"}),
    ("inv", (UPPER,), {"assume_a": "upper triangular"}),
    ("det", (A,), {}),
    ("norm", (A, 1), {"axis": 0}),
    ("cholesky", (UPPER,), {}),
    ("lu_factor", (A,), {}),
    ("qr", (A[:, :3],), {"mode": "r"}),
    ("qr", (A[:, :3],), {"mode": "economic"}),
    ("svd", (A[:3], False), {}),
    ("eigh", (UPPER, POSITIVE + B @ B.T), {"lower": False, "subset_by_index": (1, 3)}),
    ("eigvalsh", (UPPER.T,), {}),
    ("eigvals", (A,), {}),
    ("lstsq", (A[:, :3], B[0]), {}),
    ("pinv", (A[:, :4],), {"atol": 1.5, "return_rank": True}),
]


@pytest.mark.parametrize(("name", "arguments", "options"), CALLS, ids=[call[0] for call in CALLS])
def test_linalg_takes_scipys_arguments(name, arguments, options):
    with xp.device_only(False):  # The kernels have their own tests.
        found = getattr(linalg, name)(*arguments, **options)
    agree(found, getattr(scipy.linalg, name)(*arguments, **options), name in ("svd", "eigh"))


def test_linalg_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.inv(A * np.nan)
    with pytest.raises(NotImplementedError, match="pivoting"):
        linalg.qr(A, pivoting=True)
    with pytest.raises(NotImplementedError, match="support b"):
        linalg.eigvals(A, B)


def test_the_length_of_a_vector_survives_squares_out_of_range():
    for scale in (0, 1e-30, 1e30):
        found = linalg.norm(np.float32([3 * scale, -4 * scale]))
        np.testing.assert_allclose(found.item(), 5 * scale, rtol=1e-6)
    assert linalg.norm(np.float32([1, np.inf]), check_finite=False) == np.inf
