"""Pickles, copies and .npy files."""

import copy
import io
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import ml_dtypes
import numpy as np
import pytest

import clcore.array as xp

HOST = np.arange(24, dtype="float32").reshape(4, 6)

# Written by clcore 0.1. Every later release must open these, so never write them again.
FORMAT_1 = [
    (
        b"\x80\x02cclcore.array.pickling\n_rebuild\nq\x00(K\x01X\x05\x00\x00\x00int16q\x01K\x02K\x02\x86q"
        b"\x02c_codecs\nencode\nq\x03X\x0b\x00\x00\x00\x01\x00\xc3\xbe\xc3\xbf\x03\x00\xc2\x90\x01q\x04X"
        b"\x06\x00\x00\x00latin1q\x05\x86q\x06Rq\x07tq\x08Rq\t.",
        np.array([[1, -2], [3, 400]], "int16"),
    ),
    (
        b"\x80\x04\x95E\x00\x00\x00\x00\x00\x00\x00\x8c\x15clcore.array.pickling\x94\x8c\x08_rebuild\x94"
        b"\x93\x94(K\x01\x8c\x08bfloat16\x94K\x03\x85\x94C\x06\xc0?\x00\x80\x80\x7f\x94t\x94R\x94.",
        np.array([1.5, -0.0, np.inf], ml_dtypes.bfloat16),
    ),
    (
        b"\x80\x05\x95L\x00\x00\x00\x00\x00\x00\x00\x8c\x15clcore.array.pickling\x94\x8c\x08_rebuild\x94"
        b"\x93\x94(K\x01\x8c\tcomplex64\x94)\x96\x08\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80?\x00\x00\x00"
        b"\xc0\x94t\x94R\x94.",
        np.array(1 - 2j, "complex64"),
    ),
]


def assert_same(found, expected):
    assert type(found) is xp.Array
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert xp.to_numpy(found).tobytes() == expected.tobytes()


def samples(device):
    for dtype in [*device.summary.dtypes, "complex64"]:
        yield from (HOST.astype(dtype), np.array(1, dtype), np.empty((0, 3), dtype))


@pytest.mark.parametrize(("stored", "expected"), FORMAT_1, ids=range(len(FORMAT_1)))
def test_a_stored_pickle_opens(stored, expected):
    assert_same(pickle.loads(stored), expected)


def test_a_pickle_from_a_later_release_says_so():
    rebuild, (version, *fields) = xp.asarray(HOST).__reduce_ex__(4)
    with pytest.raises(ValueError, match="needs a later clcore"):
        rebuild(version + 1, *fields)


@pytest.mark.parametrize("protocol", [0, 4, 5])
def test_every_dtype_survives_pickling(protocol, device):
    for host in samples(device):
        assert_same(pickle.loads(pickle.dumps(xp.asarray(host), protocol)), host)


def test_a_pending_view_pickles_its_own_elements_beside_the_pickle():
    buffers = []
    pickled = pickle.dumps((xp.asarray(HOST) + 1)[1:, ::-2], 5, buffer_callback=buffers.append)
    assert [bytes(each) for each in buffers] == [(HOST + 1)[1:, ::-2].tobytes()]
    assert_same(pickle.loads(pickled, buffers=buffers), (HOST + 1)[1:, ::-2])


def test_an_array_goes_to_a_spawned_process_and_back():
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        assert_same(process.submit(operator.add, xp.asarray(HOST), 1).result(120), HOST + 1)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_made_on_the_arrays_own_device(duplicate):
    a = xp.asarray(HOST)
    with xp.forbid_host_copies():
        other = duplicate(a)
    a += 1
    assert_same(other, HOST)


def test_files_are_numpys_own(device):
    for host in samples(device):
        ours, theirs = io.BytesIO(), io.BytesIO()
        xp.save(ours, xp.asarray(host))
        np.save(theirs, host)
        assert ours.getvalue() == theirs.getvalue() or host.dtype == ml_dtypes.bfloat16
        assert_same(xp.load(io.BytesIO(ours.getvalue())), host)


def test_paths_archives_and_other_layouts(tmp_path):
    with xp.forbid_host_copies():
        np.save(tmp_path / "plain", xp.asarray(HOST))
    assert_same(xp.load(tmp_path / "plain.npy"), HOST)
    np.savez(tmp_path / "two.npz", big_endian=HOST.astype(">f4"), fortran=np.asfortranarray(HOST))
    loaded = xp.load(tmp_path / "two.npz")
    assert list(loaded) == ["big_endian", "fortran"]
    for array in loaded.values():
        assert_same(array, HOST)


def test_a_file_of_objects_is_refused_and_one_of_text_stays_on_the_host(tmp_path):
    np.save(path := tmp_path / "other.npy", np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        xp.load(path)
    np.save(path, np.array(["text"]))
    np.testing.assert_array_equal(xp.load(path), np.array(["text"]), strict=True)


def test_files_take_numpys_options_and_idioms(tmp_path):
    xp.save(path := tmp_path / "one.npy", xp.asarray(HOST), allow_pickle=False)
    assert_same(xp.load(path, mmap_mode="r", allow_pickle=True), HOST)
    with pytest.raises(ValueError, match="cannot write to its file"):
        xp.load(path, "r+")
    np.savez(tmp_path / "set.npz", data=HOST, names=["cat", "dog"])
    with xp.load(tmp_path / "set.npz") as archive:
        assert (archive.files, archive["names"].tolist()) == (["data", "names"], ["cat", "dog"])
        assert_same(archive["data"], HOST)
