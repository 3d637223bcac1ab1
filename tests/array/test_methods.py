"""What an Array has beside the namespace's functions, and the questions about whole arrays."""

import pytest

import clcore.array as xp
from tests.array.comparing import DEFAULT_FLOAT, agree, needs_float64, refuse


def test_python_values():
    agree(
        """
        float(v[1]), int(v[1] * 9), complex(z[0]), bool(v[:1] > 9)
        [4, 5, 6, 7][i[0]], k.tolist(), m.T.tobytes()
        m.item(7), m.item(1, 2), m[:1, :1].item(), 3 in i, 9 in i, len(m), list(m), list(m.flat)[6]
        f"{v[0]:.3f}", f"{i[0]:04d}", f"{v}", str(m), str(f[0, 0]), str(e), str(b)
        str(np.arange(600_000).reshape(300, 4, 500))
        """
    )


def test_an_element_serves_as_numpys_scalar_does():
    agree(
        """
        {3: "three"}[i[0]], len(set(i)), {v[0]: 1}[float(v[0])], m.sum(i[1])
        [0] * i[0], i[2] * (1, 2), "ab" * i[2], [1, 2] * v[:2], [1, 2] * np.array(3)
        __import__("math").trunc(v.astype("float64")[6])
        v[0].is_integer(), (v[0] * 0).is_integer(), f"{f[0, 0]} {b[0]}"
        x = v[0]; x[None][0] = 7; x.reshape(1)[0] = 8; np.atleast_1d(x).fill(9); x
        v == None, v != "text", v[0] == None, None in v, (x := odd[0]) in {x}
        """,
        ulps=4,
    )
    refuse("hash(v)\nhash(np.array(1))")
    written = xp.asarray([1, 2])[0]
    written[...] = 5  # The standard allows it.
    assert written == 5


def test_flat_is_an_operand_and_the_shape_can_be_set():
    agree(
        """
        m.T.flat > 0, k.flat == 3, np.array(m.T.flat), np.array(k.flat, float)
        row = m[1]; m.shape = 2, 1, 1, 5, -1; row[0] = 7; m, row
        m.shape = 2, 1, 1, 5, 2; m.shape = 20; m
        """
    )
    with pytest.raises(AttributeError, match="needs a copy"):
        xp.zeros((2, 3)).T.shape = 6


def test_views_can_be_written_through():
    agree(
        """
        m.T[1] += v[:4]; m
        z.real = 1; z.imag[::2] *= 2; z, z.real, z[0].imag, v.imag, v.conj(), z.conj()
        v.view("int64")[0] = 0; v, m.view("float32").shape, f[:, :4].view("int32")
        v.view("int64")[0] = 0; v[2:6].view(complex), m.view()
        m[1].fill(2); m
        """
    )


def test_flags():
    agree(
        """
        m.flags.c_contiguous, m.T.flags["C"], m.T.flags.f_contiguous
        m[1:].flags.owndata, m.diagonal().flags["WRITEABLE"]
        """
    )


def test_whole_arrays():
    agree(
        """
        np.shape(m), np.ndim(3), np.size(m), np.size(m, 1)
        np.shape([v, w]), np.isscalar(v[0]), np.isscalar(v), np.iscomplexobj(z)
        np.allclose(v, v + 1e-9), np.allclose(v, w), np.array_equal(odd, odd)
        np.array_equal(odd, odd, True), np.array_equal(v, m), np.array_equal(v, None)
        np.array_equiv(v, v[None]), np.array_equiv(v, m)
        np.may_share_memory(v[::2], v[1::2]), np.may_share_memory(v, w)
        isinstance(v, np.ndarray), np.pi, np.newaxis
        """
    )


def test_bad_uses():
    refuse(
        """
        bool(v)
        bool(e)
        float(v)
        float(z[0, ...])
        int(odd[0])
        range(v[0])
        v.item()
        iter(v[0])
        round(v)
        f"{v:.2f}"
        v.imag = 1; v
        v.fill([1, 2])
        m.T.view("float32")
        v.view(complex)
        v.flags.writeable = False; v[0] = 1; v
        v.__array_namespace__(api_version="1999.12")
        """
    )


def test_a_transpose_can_be_updated_in_place():
    x = xp.asarray([[1, 2], [3, 4]])
    x.T += xp.asarray([10, 20])
    assert x.tolist() == [[11, 12], [23, 24]]


def test_repr_names_the_class_and_the_dtype():
    assert repr(xp.asarray([[1, 2], [3, 4]], "int8")) == "Array([[1, 2],\n       [3, 4]], dtype=int8)"
    assert repr(xp.asarray(1.5)) == f"Array(1.5, dtype={DEFAULT_FLOAT})"
    assert repr(xp.zeros((3, 0))) == f"Array([], shape=(3, 0), dtype={DEFAULT_FLOAT})"


def test_the_namespace_is_the_module_and_has_all_that_it_lists():
    assert xp.zeros(1).__array_namespace__(api_version="2024.12") is xp
    assert len(set(xp.__all__)) == len(xp.__all__)
    assert all(hasattr(xp, name) for name in xp.__all__)


@needs_float64
def test_a_view_whose_elements_would_be_misaligned_is_refused():
    with pytest.raises(ValueError, match="aligned to 16 bytes"):
        xp.zeros(5)[1:].view(complex)
