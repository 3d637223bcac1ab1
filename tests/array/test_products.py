"""Products and norms. The kernels are tested with the schedules."""

from tests.array.comparing import agree, refuse


def test_matmul():
    agree(
        """
        s @ m, v @ w, m @ v[:5], v[:4] @ m, t @ m.T, s @ t
        v[:4] @ t, t[:, None] @ t.mT, e @ e.T, k @ m.T, [1, 2, 3, 4] @ m
        (k > 0) @ (k < 0).T, np.matvec(t, v[:5]), np.vecmat(v[:4], t)
        np.vecdot(t, m), np.vecdot(z, z), np.vecdot(m, m, axis=0)
        s @= s; s
        """,
        ulps=16,
    )


def test_dot_and_its_relatives():
    agree(
        """
        np.dot(v, w), s.dot(m), np.dot(s, t), np.dot(2, v)
        np.inner(m, t), np.vdot(z, z), np.outer(m, v), np.kron(s, v)
        np.tensordot(t, m), np.tensordot(t, s, (1, 0))
        np.tensordot(v, m, 0), np.tensordot(t, t, ([2, 0], [2, 0]))
        np.cross(m[:, :3], v[:3]), np.cross(m[:3], m[1:], axis=0), np.trace(s), t.trace(1, 1, 2)
        """,
        ulps=16,
    )


def test_einsum():
    agree(
        """
        np.einsum("ij,jk", s, m), np.einsum("ii", s), np.einsum("ii->i", s)
        np.einsum("ji", m), np.einsum("ij->", k)
        np.einsum("...j,ij->i...", t, m), np.einsum("i,j", v, w)
        np.einsum("ij,ij->i", m, m), np.einsum("ij,ij->j", m[:1], m)
        np.einsum("ab,bc,dc,d->a", s, m, m, v[:4]), np.einsum("ij,k->ki", m, v)
        np.einsum(s, [0, 1], m, [1, 2], [2, 0])
        np.shares_memory(s, np.einsum("ii->i", s))
        """,
        ulps=32,
    )


def test_norms():
    agree(
        """
        np.linalg.norm(t), np.linalg.norm(i), np.linalg.norm(z)
        np.linalg.norm(m, axis=1, keepdims=True), np.linalg.norm(e)
        np.linalg.norm(v, 1), np.linalg.norm(v, inf), np.linalg.norm(v, -inf)
        np.linalg.norm(i, 0), np.linalg.norm(v, 3)
        np.linalg.norm(m, "fro"), np.linalg.norm(m, 1)
        np.linalg.norm(t, -inf, (2, 0), True), np.linalg.matrix_norm(t)
        """,
        ulps=16,
    )


def test_bad_arguments():
    refuse(
        """
        m @ m
        v @ 2
        t @ t.mT[:2]
        m @= m.T; m
        np.dot(m, v)
        np.vecdot(m, m[:, :1])
        np.tensordot(m, s, 1)
        np.cross(v, w)
        np.trace(v)
        np.einsum("ij,jk", m, m)
        np.einsum("ii", m)
        np.einsum("i", m)
        np.einsum("ij->k", m)
        np.einsum("ij->ii", s)
        np.einsum("i,i", v)
        np.einsum("i$", m)
        np.einsum("...j->j", m)
        np.linalg.norm(v, "fro")
        np.linalg.norm(m, 3)
        np.linalg.norm(t, 2)
        """
    )
