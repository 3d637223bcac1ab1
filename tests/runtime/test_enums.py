import enum
import pickle

import pyopencl
import pytest

from clcore.runtime import enums

CLASSES = [cls for cls in vars(enums).values() if isinstance(cls, enum.EnumType) and len(cls)]
CLASSES = [cls for cls in CLASSES if cls.__module__ == enums.__name__]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (enums.DeviceType, pyopencl.device_type),
        (enums.MemFlags, pyopencl.mem_flags),
        (enums.MemObjectType, pyopencl.mem_object_type),
        (enums.QueueProperties, pyopencl.command_queue_properties),
        (enums.CommandType, pyopencl.command_type),
        (enums.ExecutionStatus, pyopencl.command_execution_status),
        (enums.FpConfig, pyopencl.device_fp_config),
        (enums.ChannelOrder, pyopencl.channel_order),
        (enums.ChannelType, pyopencl.channel_type),
        (enums.AddressingMode, pyopencl.addressing_mode),
    ],
)
def test_every_constant_of_pyopencl_is_here_under_the_same_name(ours, theirs):
    constants = {n: v for n, v in vars(theirs).items() if isinstance(v, int) and not n.startswith("_")}
    assert constants
    assert {name: ours[name] for name in constants} == constants


@pytest.mark.parametrize("cls", CLASSES)
def test_a_value_of_the_drivers_own_is_kept_and_pickles(cls):
    for value in (1 << 40 | 1, *cls):
        copy = pickle.loads(pickle.dumps(cls(value)))
        assert (type(copy), copy) == (cls, value)


def test_unknown_values_get_a_fallback_name():
    assert enums.CommandType(0x4204).name == "UNKNOWN_0x4204"
    assert enums.ExecutionStatus(7).name == "UNKNOWN_0x7"
    assert enums.ExecutionStatus(-5).name == "ERROR_OUT_OF_RESOURCES"
    assert enums.ExecutionStatus(-9999).name == "ERROR_UNKNOWN_-9999"


def test_only_integers_are_tolerated():
    with pytest.raises(ValueError, match="RGBA"):
        enums.ChannelOrder("RGBA")


def test_versions_compare_as_numbers_and_print_as_usual():
    assert (1, 2) <= enums.Version(1, 2) < enums.Version(1, 10) < (3, 0)
    assert str(enums.NameVersion("SPIR-V", enums.Version(1, 4))) == "SPIR-V 1.4.0"
    assert str(enums.PciBusInfo(0, 0x3B, 0, 1)) == "0000:3b:00.1"
