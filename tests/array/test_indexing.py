"""Index arrays and masks, for reading and writing."""

import numpy as np
import pytest

import clcore.array as xp
from tests.array.comparing import agree, refuse


def test_index_arrays_read():
    agree(
        """
        v[i], v[[-1, 0]], v[i8[1:4]], v[[]], v[k % 7]
        v[::-1][i], m[i], m[:, i], m[i, i], m[i[:, None], [0, -1]]
        t[1, :, i], t[:, 1, i], t[[0, 2], ..., [1, 3]]
        t[None, :, i, None, 1:], t[:, i, ..., i], m[((0, 1), (2, 3))]
        v[i[0]], m[i[0], 1:], v[[i[0], 1]], m[np.array(1)], v[i[1] : i[0]], m[[9], []]
        np.shares_memory(m, m[i[0]]), np.shares_memory(m, m[np.array(1)]), np.shares_memory(v, v[i])
        """
    )


def test_masks_read():
    agree(
        """
        v[b], m[m > 0], m.T[m.T > 0], v[v > 9], e[e > 0]
        m[b[:4]], m[:, b[:5]], t[:, m > 0], t.T[m.T > 0], v[[True] * 7]
        m[b[:4], [0, 1, 4]], t[1, m > 0], v[True], v[False], v[0][v[0] > -9], m[..., True, 1]
        """
    )


def test_index_arrays_write():
    agree(
        """
        v[[1, -1]] = 5; v
        v[::-1][i[:3]] = w[:3]; v
        m[:, [4, 0]] = [[1], [2], [3], [4]]; m
        t[1, :, [0, 3]] = s[:2]; t
        v[i] += 1; v
        i[i[:3]] = i[1:4]; i
        v[i[0]] = 2; v
        v[[]] = 1; v
        """
    )


def test_the_last_of_repeated_indices_wins():
    agree(
        """
        v[places] = values; v
        v[[0, 0, -7]] = [1, 2, 3]; v
        m[i, i] = v; m
        m[:, i] = np.stack([v, w, v, w]); m
        """,
        places=np.arange(5000) * 7 % 13 - 6,
        values=np.arange(5000.0),
    )


def test_masks_write():
    agree(
        """
        v[b] = 0; v
        m[m > 0] = m[0, 0]; m
        m[b[:4]] = v[:5]; m
        t[:, m > 0] = [[1], [2], [3]]; t
        v[b] = w[:4]; v
        v[b] *= 2; v
        v[True] = 3; v
        """
    )


def test_take_and_its_relatives():
    agree(
        """
        np.take(m, [7, -1]), m.take(i, 1), np.take(m, 2, 0)
        v.take(k, mode="wrap"), v.take(k, mode="clip"), v.take(3)
        np.take_along_axis(m, k % 5, 1), np.take_along_axis(m, i[None, :1], 0), np.take_along_axis(m, i, None)
        np.compress(b[:4], m, 0), np.extract(m > 0, m), np.choose(i, [v, w, 0, 1])
        m.flat[3], m.T.flat[::3], m.flat[i]
        """
    )


def test_put_and_its_relatives():
    agree(
        """
        v.put([0, 9, 3], [1, 2], mode="clip"); v
        m.T.put(i, v); m
        np.put_along_axis(m, m.argmax(1, keepdims=True), 9, 1); m
        np.putmask(v, b, [1, 2]); v
        np.place(v, b, [1, 2, 3]); v
        np.copyto(v, w, where=b); v
        np.fill_diagonal(m, [1, 2]); m
        a = np.zeros((7, 2)); np.fill_diagonal(a, 1, wrap=True); a
        s.flat[::5] += 1; s
        """
    )


def test_flat_is_an_iterator_that_indexes_any_view():
    agree(
        """
        it = m.T.flat; next(it), next(it), it.index, it.coords, len(list(it)), it.index, list(it)
        it = v.flat; next(it); v[1] = 5; next(it)
        m.T.flat[-1], m.T.flat[::-4], m.T.flat[k[:2] % 20], m.T.flat[m.ravel() > 0]
        m.T.flat[:], m.T.flat[9:2]
        m.T.flat[::-3] = v[:2]; m
        m.T.flat[m.ravel() > 0] = v; m
        m.T.flat[:2] = []; m
        m.T.flat = v; m
        """
    )


def test_values_are_converted_as_numpy_converts_them():
    agree(
        """
        np.putmask(i, b, [1.7]); i
        np.putmask(i, b, v[0] * 9); i
        np.putmask(v, b, []); v
        np.place(v, b, i8); v
        np.put(i, [9], []); np.fill_diagonal(k, []); i, k
        np.copyto(i, [[1, 2, 3, 4, 5, 6, 7]], where=[1, 0, 0, 1, 0, 0, 1]); i
        """
    )


def test_more_choices_build_no_more_kernels():
    table = np.arange(20 * 30, dtype="int32").reshape(20, 30)
    rows, builds = list(xp.asarray(table)), []
    for count in range(8, 20):
        index = np.arange(30) % count
        np.testing.assert_array_equal(xp.choose(index, rows[:count]), np.choose(index, table[:count]))
        builds.append(len(rows[0]._engine.planner.kernels))
    assert builds[-1] == builds[4]


def test_bad_keys():
    refuse(
        """
        v[[7]]
        v[i + 4]
        v[-i - 5]
        v[i + 4] = 0; v
        e[:, [0]]
        m[i, 5]
        v[v]
        v[1.0]
        v["a"]
        v[[1.0]]
        v[i, i]
        m[i, [0, 1]]
        m[..., i, ...]
        m[b]
        v[b] = w; v
        v[i] = w[:2]; v
        m[m > 0] = m; m
        v[0] = [1, 2]; v
        i8[[0]] = 300; i8
        i[0] = nan; i
        v.take([7])
        v.take(v)
        v.take([0], mode="guess")
        np.take_along_axis(m, i, 0)
        np.take_along_axis(m, k, 1)
        np.choose(i, [v, w])
        np.copyto(i, v)
        np.fill_diagonal(v, 1)
        np.putmask(i, b, v)
        np.place(i8, b, i)
        np.copyto(v, w, where=b[None])
        np.copyto(u8, 300, where=b)
        m.T.flat[20]
        m.T.flat[-21] = 1; m
        m.T.flat[3] = [1, 2]; m
        e.put([0], 1, mode="clip")
        np.broadcast_to(v, (2, 7)).flat[3] = 1; v
        np.putmask(np.broadcast_to(v, (1, 7)), b, 1)
        """
    )


def test_an_index_out_of_range_is_named_and_nothing_is_written():
    x = xp.asarray([1.0, 2.0, 3.0])
    with pytest.raises(IndexError, match="index 1099511627776 is out of bounds for axis 0 with size 3"):
        x[xp.asarray([0, 2**40])] = 9
    assert x.tolist() == [1, 2, 3]


def test_numpy_arrays_index_too():
    x = xp.asarray([1.0, 2.0, 3.0])
    assert x[np.array([2, 0], "uint8")].tolist() == [3, 1]
    assert x[np.array([True, False, True])].tolist() == [1, 3]
