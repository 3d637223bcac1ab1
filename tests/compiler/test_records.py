import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from clcore import cli
from clcore.compiler.records import Records, folder

# As a release wrote it. Never change this file: users have ones like it.
FORMAT_1 = (Path(__file__).parent / "records" / "format-1.json").read_text()
RECORD = json.loads(FORMAT_1)
DEVICE, PROBLEM = RECORD["device"], RECORD["problem"]


@dataclass(frozen=True)
class Example:
    group: int
    aligned: bool


DEFAULT, TUNED, OTHER = Example(256, True), Example(128, True), Example(128, False)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLCORE_CACHE_DIR", str(tmp_path))
    folder().mkdir()


def chosen(device=DEVICE):
    return Records(device).choose(PROBLEM, DEFAULT, lambda: [OTHER, TUNED])


def test_format_1_still_opens():
    (folder() / "any name.json").write_text(FORMAT_1)
    assert chosen() == TUNED


def test_what_is_written_is_format_1():
    Records(DEVICE).store(PROBLEM, TUNED)
    (path,) = folder().iterdir()
    assert json.loads(path.read_text()) == RECORD


@pytest.mark.parametrize("fact", DEVICE)
def test_a_record_is_for_one_device_and_driver(fact):
    Records(DEVICE).store(PROBLEM, TUNED)
    assert chosen(DEVICE | {fact: "another"}) == DEFAULT


CHANGES = [
    {"format": 2},
    {"problem": [PROBLEM]},
    {"device": None},
    {"schedule": "fast"},
    {"schedule": {"kind": "Gone", "fields": {"group": 128, "aligned": True}}},
    {"schedule": {"kind": "Example", "fields": {"group": 1 << 40, "aligned": True}}},
    {"schedule": {"kind": "Example", "fields": {"group": 128}}},
]
BROKEN = [b"", b"[]", b"null", b"\xff\x00\xfe", b"[" * 100_000, FORMAT_1[:150].encode()]


@pytest.mark.parametrize("content", BROKEN + [json.dumps(RECORD | x).encode() for x in CHANGES], ids=len)
def test_an_invalid_record_is_ignored(content):
    (folder() / "bad.json").write_bytes(content)
    (folder() / "folder.json").mkdir()
    assert chosen() == DEFAULT
    Records(DEVICE).store(PROBLEM, TUNED)
    assert chosen() == TUNED


def test_a_new_record_replaces_the_old_but_spares_a_later_format():
    (folder() / "zz.json").write_text(FORMAT_1)
    (folder() / "later.json").write_text(json.dumps(RECORD | {"format": 2}))
    Records(DEVICE).store(PROBLEM, OTHER)
    assert chosen() == OTHER
    Records(DEVICE).remove(PROBLEM)
    assert [path.name for path in folder().iterdir()] == ["later.json"]


def test_two_tuners_keep_each_others_records():
    first, second = Records(DEVICE), Records(DEVICE)
    first.store(PROBLEM, TUNED)
    second.store("another problem", OTHER)
    assert len(Records(DEVICE)) == 2


def test_clearing_the_cache_spares_records():
    Records(DEVICE).store(PROBLEM, TUNED)
    cli.main(["cache", "clear"])
    assert chosen() == TUNED
