"""Raw bytes, archives and text files."""

import io

import numpy as np
import pytest

import clcore.array as xp
from tests.array.comparing import INPUTS


def test_bare_bytes_are_never_in_an_unexpected_order(tmp_path):
    a = xp.asarray(host := INPUTS["u8"][:6])
    a.tofile(tmp_path / "bare")
    assert (tmp_path / "bare").read_bytes() == bytes(a) == bytes(host)
    assert xp.fromfile(tmp_path / "bare", ">u2").tolist() == host.view(">u2").tolist()
    for method in (a.view, a.astype):
        with pytest.raises(TypeError, match="byte order"):
            method(np.dtype("uint16").newbyteorder())


def test_archives_and_text_files_are_numpys():
    host = INPUTS["f"]
    with xp.forbid_host_copies():
        for name in ("savez", "savez_compressed"):
            getattr(xp, name)(file := io.BytesIO(), xp.asarray(host), row=xp.asarray(host)[1])
            file.seek(0)
            np.testing.assert_equal(dict(np.load(file)), {"arr_0": host, "row": host[1]})
        xp.savetxt(text := io.StringIO(), list(xp.asarray(host)), delimiter=",")
    found = xp.genfromtxt([*text.getvalue().split(), "1,,1,1,1"], delimiter=",")
    np.testing.assert_array_equal(xp.to_numpy(found), [*host, [1, np.nan, 1, 1, 1]])
