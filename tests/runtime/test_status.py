import pickle

import numpy as np
import pyopencl
import pytest

from clcore.runtime.status import Status

KNOWN = [getattr(Status, name) for name in dir(Status) if name.isupper()]


def test_names_and_codes_are_those_of_pyopencl():
    theirs = {name: code for name, code in vars(pyopencl.status_code).items() if name.isupper()}
    assert len(theirs) > 50
    assert {name: Status(name) for name in theirs} == theirs
    assert {Status(code).name: code for code in theirs.values()} == theirs


def test_every_status_has_a_sentence_of_its_own():
    reasons = [status.reason for status in KNOWN]
    assert len(set(reasons)) == len(KNOWN) > 80
    for status, reason in zip(KNOWN, reasons, strict=True):
        assert reason[0].isupper()
        assert reason.endswith(".")
        assert status.name.replace("_", " ").lower() != reason[:-1].lower()


@pytest.mark.parametrize(
    "spelling", [-5, np.int32(-5), "OUT_OF_RESOURCES", "CL_OUT_OF_RESOURCES", Status(-5)]
)
def test_a_status_is_made_from_its_code_or_name(spelling):
    status = Status(spelling)
    assert status == Status.OUT_OF_RESOURCES == -5
    assert status.name == "OUT_OF_RESOURCES"
    assert (repr(status), f"{status}") == ("<Status.OUT_OF_RESOURCES: -5>", "-5")


@pytest.mark.parametrize("code", [80085, -9999, -(2**31), 1])
def test_an_unknown_code_survives_its_name(code):
    assert Status(Status(code).name) == code
    assert str(code) in Status(code).reason


@pytest.mark.parametrize("code", [0, -11, -1001, 80085])
def test_a_status_survives_pickling(code):
    copy = pickle.loads(pickle.dumps(Status(code)))
    assert (type(copy), copy) == (Status, code)


@pytest.mark.parametrize("name", ["", "OUT_OF_LUCK", "UNKNOWN_", "UNKNOWN_x", "5"])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(ValueError, match="not the name of an OpenCL status"):
        Status(name)
    assert not hasattr(Status, name)


def test_a_float_is_not_a_status():
    with pytest.raises(TypeError):
        Status(-5.5)
