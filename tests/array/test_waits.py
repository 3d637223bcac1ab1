"""Which uses of index arrays and masks wait for the device, and that those which do not are still right."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.array._indexing import masks
from clcore.array._indexing.bounds import bounds_of
from clcore.array.core.primitives import graphs_of
from tests.array.comparing import INPUTS, agree, narrowed, refuse


def counted(line):
    """The waits and the launches of a line, whose result is evaluated."""
    names = {"np": xp} | {name: xp.asarray(narrowed(INPUTS[name])) for name in "vwmikb"}
    statements, _, expression = line.rpartition("; ")
    before = cl.stats()
    exec(statements, names)
    xp.evaluate(eval(expression, names))
    return cl.stats().host_copies - before.host_copies, cl.stats().launches - before.launches


# Each line with its waits, and the most launches that it may take.
INDEXED = {
    "m[np.arange(4)]": (0, 1),
    "v[-1 - 2 * np.arange(3)]": (0, 1),
    "v[[1, 5, -1]]": (0, 1),
    "v[k % 7]": (0, 1),
    "v[np.argsort(w)[:3]]": (0, 4),
    "v[w.argmax()]": (0, 1),
    "v[w.argmin()] = 9; v": (0, 2),
    "m[np.arange(4), m.argmax(1)] -= 1; m": (0, 4),
    "np.bincount(i % 3, minlength=5)": (0, 3),
    "v[i] + w[i]": (1, 2),
    "x = v[i]; i[0] = 1; x + w[i]": (2, 5),
    "j = np.stack([i % 2, i]); x = v[j[1]] + v[:2][j[0]]; v[:2][j[0, 1:]] + w[j[1, ::-1]][1:]": (2, 8),
    "m[np.nonzero(k > 0)]": (1, 5),
}
MASKED = {
    "v[b] += 1; v": (1, 2),
    "v[b] = v[b] * w[b] - w[0]; v": (1, 2),
    "m[m > 0] = 1 / m[m > 0]; m": (1, 2),
    "m[k > 0].mean()": (1, 2),
    "m.T[k.T > 0].max() + v[b].std()": (2, 4),
    "x, y = v[b], w[b]; x[0] = 1; y": (1, 5),
    "rows = b[:4]; m[rows] = m[rows] * 2; m": (1, 6),
}


@pytest.mark.parametrize("line", INDEXED | MASKED)
@pytest.mark.device_only
def test_waits_and_launches(line):
    (waits, launches), (expected_waits, most_launches) = counted(line), (INDEXED | MASKED)[line]
    assert waits == expected_waits
    assert launches <= most_launches


def test_those_lines_give_numpy_s_answers():
    agree([*INDEXED, *MASKED], ulps=4)


@pytest.mark.device_only
def test_random_integers_need_no_check():
    assert counted("v[np.random.default_rng(0).integers(0, 7, 9)]")[0] == 0
    assert counted("v[np.random.default_rng(0).permutation(7)[2:]]")[0] == 0


def test_what_was_known_of_an_index_does_not_outlive_a_write():
    refuse("""
        x = v[i]; i[2] = 7; v[i]
        x = v[i]; i[1:] += 4; v[i]
        x = v[i]; i[[1]] = 7; v[i]
        x = v[i]; i[b] = 7; v[i]
        x = v[i]; v[:3][i]
        x = v[:1][i[1:2]]; v[:1][i]
        j = np.stack([i, i + 7]); x = v[j[0]]; v[j[1]]
        j = np.stack([i, i + 7], 1); x = v[j[:, 0]]; v[j[0]]
        j = np.concatenate([i, i + 7]); x = v[j[:7]]; v[j[i * 3]]
        j = np.arange(7); x = v[j]; j += 1; v[j]
        j = np.arange(7); x = v[j]; j.view("uint8")[1] = 1; v[j]
        v[np.arange(8)]
        v[np.arange(7) - 8]
        v[(np.arange(7, dtype="int8") + 125) // 18 - 1]
        v[:3][w[::-1].argsort()]
    """)


def test_an_index_that_another_library_can_write_is_always_checked():
    index, x = xp.arange(3), xp.ones(3, "float32")
    other = xp.from_dlpack(index)
    x[index]
    other[0] = 3
    with pytest.raises(IndexError):
        x[index]


@pytest.mark.device_only
def test_bounds_hold_for_random_integer_expressions():
    random = np.random.default_rng(0)
    functions = [
        "add",
        "subtract",
        "multiply",
        "maximum",
        "minimum",
        "floor_divide",
        "remainder",
        "bitwise_and",
    ]

    def expression(depth):
        if not depth:
            start, step = int(random.integers(-40, 40)), int(random.choice([-9, -1, 1, 1, 3]))
            dtype = random.choice(["int8", "int64"])
            return [module.arange(start, start + 6 * step, step).astype(dtype) for module in (xp, np)]
        first, name = expression(depth - 1), random.choice(functions)
        second = expression(depth - 1) if random.random() < 0.4 else [int(random.integers(-3, 9))] * 2
        pairs = [first, second][:: random.choice([1, -1])]
        return [getattr(module, name)(*operands) for module, *operands in zip((xp, np), *pairs, strict=True)]

    narrow = distinct = 0
    with np.errstate(all="ignore"):
        for _ in range(1500):
            ours, theirs = expression(int(random.integers(4)))
            low, high, is_distinct = bounds_of(ours)
            assert low <= theirs.min()
            assert theirs.max() <= high
            assert not is_distinct or len(set(theirs)) == 6
            narrow, distinct = narrow + (high - low < 255), distinct + is_distinct
    assert narrow > 700
    assert distinct > 400


def test_indices_that_may_repeat_keep_the_last_value():
    agree("""
        v[np.arange(7) // 2] = w; v
        v[np.arange(7) * 0] = w; v
        v[np.arange(2) * 7 - 7] = w[:2]; v
        v[np.broadcast_to(np.arange(1), 7)] = w; v
    """)


def test_a_selection_is_bypassed_only_where_that_is_the_same():
    agree(
        """
        x = v[b]; b[:2] = False, True; v[b] = x * 2; v
        x = v[b]; v[0] = 5; v[b] = x * 2; v
        x = v[b]; x += 1; x[1] = 0; v[b] = x; v, x
        x = v[b]; y = x * 2; x += 1; v[b] = x; v, x, y
        v[b] = v[b][::-1]; v
        v[b] = w[b[::-1]]; v
        v[b] = v[b] + w[:4]; v
        v[b] = v[b] * w[b[::-1]]; v
        v[b] -= v[b].mean(); v
        v[1:][b[1:]] = v[:-1][b[1:]]; v
        x = v[i > 2]; i[:2] = 0, 3; v[i > 2] = x; v
        v[i > 2] = w[(i + 1) % 4 > 0][:3]; v
        k[k != 0] = 100 // k[k != 0]; k
        odd[odd == odd].min(), odd[np.isfinite(odd)].sum(keepdims=True), i8[b].prod(), u8[b].min(), b[b].all()
        v[b][1:].sum(), v[b].argmax(), v[v > 9].sum(), z[b].sum()
        """,
        ulps=4,
    )


@pytest.mark.device_only
def test_a_mask_that_changes_after_its_count_leads_nowhere_outside_the_result(monkeypatch):
    mask, count, record, places = xp.arange(10) > 5, masks._running_counts, masks.record, []

    def count_and_change(counted):
        found = count(counted)
        mask[:3], mask[7] = True, False  # Another thread could do this.
        return found

    def note_places(engine, op, dtype, domain, inputs, reduced):
        _, chosen, position, fits = map(xp.to_numpy, inputs)
        places.append(position[chosen & fits].tolist())
        return record(engine, op, dtype, domain, inputs, reduced)

    monkeypatch.setattr(masks, "_running_counts", count_and_change)
    monkeypatch.setattr(masks, "record", note_places)
    selected = xp.arange(10)[mask]
    assert places == [[0, 2, 3], [0, 1, 2, 3, 4, 5]]
    assert selected.tolist() == [0, 1, 2, 6, 8, 9]


@pytest.mark.device_only
def test_a_mask_that_another_library_can_write_is_counted_once():
    assert counted("other = np.from_dlpack(b); v[b]")[0] == 1
    agree("other = np.from_dlpack(b); x = v[b]; other[1] = True; x, v[b], np.nonzero(b)")


@pytest.mark.device_only
def test_a_dropped_mask_frees_what_its_uses_shared():
    x, pool = xp.asarray(np.arange(1000, dtype="int32")), xp.get_pool()
    before = pool.used_bytes
    for limit in range(3):
        assert len(x[x > limit]) == 999 - limit
    assert pool.used_bytes == before


@pytest.mark.device_only
def test_a_mask_that_a_loop_narrows_keeps_nothing_of_the_earlier_ones():
    x = xp.asarray(np.zeros(100, "int32"))
    active, sizes = x == 0, []
    for _ in range(20):
        active = active & (x < 15)
        x[active] += 1
        sizes.append(repr(masks.mask_identity(active)).count("("))
    assert max(sizes[1:]) == sizes[1]
    assert x.tolist() == [15] * 100


@pytest.mark.device_only
def test_a_selection_that_is_used_often_is_compacted():
    x = xp.arange(100, dtype="int32")
    chosen = x[x % 10 == 0]
    sources = [{node.op for node in graphs_of((chosen + 1).sum())[0][1].nodes} for _ in range(8)]
    assert "compress" not in sources[0]
    assert "compress" in sources[-1]
