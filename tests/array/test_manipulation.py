"""Views, and joining, splitting, repeating and padding."""

from tests.array.comparing import agree, refuse


def test_reshape_gives_a_view_whenever_numpy_does():
    agree(
        """
        np.shares_memory(t, t.reshape(4, -1)), np.shares_memory(t, t[:, ::2].reshape(6, 5))
        np.shares_memory(t, t.T.reshape(-1))
        np.shares_memory(t, t[..., :2].reshape(12, 2)), np.shares_memory(v, v[::2].ravel())
        np.shares_memory(m, m.T.ravel("F"))
        np.shares_memory(m, m.flatten()), np.shares_memory(m, np.reshape(m, 20, copy=True))
        np.shares_memory(v[::2], v[1::2])
        t[:, ::2].reshape(6, 5), t[::-1].reshape(3, 2, 10), t.T.reshape(-1)
        m.reshape((5, 4), order="F"), e.reshape(0, 5)
        m.T.ravel(), m.T.ravel("K"), m.flatten("F"), v[0].reshape(1, 1)
        """
    )


def test_axes_are_moved_added_and_dropped():
    agree(
        """
        t.T, t.mT, t.transpose(1, 2, 0)
        np.permute_dims(t, (0, -1, 1)), t.swapaxes(0, 2), np.moveaxis(t, (0, 1), (2, 0))
        np.rollaxis(t, 2), np.expand_dims(m, (0, -1)), t[:1, :, :1].squeeze()
        np.squeeze(t[:1], 0), np.unstack(m, axis=1)
        np.flip(t), np.flip(t, 1), np.fliplr(m), np.flipud(m)
        np.rot90(m), np.rot90(m, 2), np.rot90(t, -1, (1, 2))
        np.atleast_1d(1.0), np.atleast_2d(v, m), np.atleast_3d(v, m)
        m.diagonal(1), np.diagonal(t, -1, 2, 0), m.diagonal(9)
        np.broadcast_to(v, (2, 7)), np.broadcast_arrays(m[:, :1], v), np.broadcast_shapes((2, 1), 3)
        np.lib.stride_tricks.sliding_window_view(m, (2, 3))
        np.lib.stride_tricks.as_strided(v, (3, 2), (16, 8))
        """
    )


def test_joining():
    agree(
        """
        np.concatenate([m, s], 1), np.concat((m, v), axis=None)
        np.concatenate([v, [1, 2]]), np.concatenate([i, v[:0], v])
        np.stack([v, w], -1), np.vstack([v, w]), np.hstack([v, 1.0]), np.hstack([m, s]), np.dstack([v, w])
        np.column_stack([v, w]), np.append(m, v), np.block([[s, m], [s, m]]), np.r_[v, 1, 0:2], np.c_[v, w]
        np.concatenate([v[:3], v[:4]], out=w), np.apply_along_axis(lambda line: line[:2], 0, m)
        """
    )


def test_splitting():
    agree(
        """
        np.split(m, 2), np.split(v, [2, 5, 9]), np.array_split(v, 3)
        np.hsplit(m, [1]), np.vsplit(m, 4), np.dsplit(t, 5)
        """
    )


def test_repeating_and_rolling():
    agree(
        """
        np.tile(v, 2), np.tile(m, (2, 1, 3)), np.tile(m, 0), np.repeat(m, 2)
        m.repeat(3, 0), np.repeat(v, i), np.repeat(v, [2])
        np.resize(v, (3, 4)), np.roll(v, 2), np.roll(m, -7), np.roll(m, (1, -1), (0, 1))
        np.roll(m, (1, 2), 1), np.roll(e, 1), np.roll(m[::-1, ::2], 1, 0)
        """
    )


def test_deleting_and_inserting():
    agree(
        """
        np.delete(v, -2), np.delete(m, [0, 2], 1), np.delete(v, slice(1, None, 2))
        np.delete(v, b), np.trim_zeros(i[1:6]), np.trim_zeros(i[1:6], "B"), np.trim_zeros(i[1:2], "f")
        np.trim_zeros(framed), np.trim_zeros(framed, "f", -1), np.trim_zeros(framed[:1]), np.insert(v, [], [])
        np.insert(v, 2, 9), np.insert(v, [5, 1, 1], [7, 8, 9]), np.insert(m, 1, v[:4], 1), np.insert(v, -1, w)
        """,
        framed=[[0, 0, 0, 0], [0, 0, 1, 0], [0, 2, 0, 0]],
    )


def test_padding():
    agree(
        """
        np.pad(m, 1), np.pad(m, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4)))
        np.pad(e, 1), np.pad(v, 0)
        np.pad(m, (1, 2), "edge"), np.pad(m, 2, "reflect"), np.pad(m, 2, "symmetric"), np.pad(m, 2, "wrap")
        np.pad(v, 6, "reflect"), np.pad(v, 7, "reflect")
        np.pad(v, 16, "symmetric"), np.pad(v, (8, 1), "wrap")
        """
    )


def test_padding_with_computed_values():
    agree(
        """
        np.pad(v, (1, 2), "maximum", stat_length=3), np.pad(v, 2, "mean")
        np.pad(v, (3, 0), "linear_ramp", end_values=5)
        np.pad(v, (2, 9), "reflect", reflect_type="odd"), np.pad(v, (9, 2), "symmetric", reflect_type="odd")
        """,
        ulps=16,
    )


def test_bad_arguments():
    refuse(
        """
        m.reshape(3, 7)
        m.reshape(-1, -1)
        e.reshape(0, -1)
        m.reshape(4.0, 5)
        np.reshape(m.T, 20, copy=False)
        m.transpose(0)
        m.transpose(0, 0)
        m.swapaxes(0, 2)
        v.mT
        m.squeeze(0)
        np.expand_dims(m, 3)
        np.broadcast_to(v, (7, 2))
        np.broadcast_to(v, (2, 7))[0] = 1; v
        m.diagonal()[0] = 1; m
        np.concatenate([])
        np.concatenate([m, s])
        np.concatenate([m, v])
        np.concatenate([v, w], 1)
        np.concatenate([v[0], w[0]])
        np.concatenate([v, w], dtype=int)
        np.stack([m, s])
        np.split(v, 2)
        np.repeat(v, -1)
        np.repeat(v, i - 1)
        np.repeat(v, [1, 2])
        np.roll(m, 1, 2)
        np.delete(v, 7)
        np.insert(v, 8, 0)
        np.insert(v, 1.5, 0)
        np.trim_zeros(v, "x")
        np.pad(v, -1)
        np.pad(v, 1.5)
        np.pad(v, 1, "guess")
        np.pad(v, 1, "edge", constant_values=1)
        np.pad(e, 1, "edge")
        """
    )
