"""The disk cache. It is turned on here even for drivers whose own cache is as good."""

import os
import stat
from pathlib import Path

import pytest

import clcore as cl
from clcore.runtime.build import cache
from clcore.runtime.build.source import Source
from tests.runtime.support import fetch, ints, set_quirks

SOURCE = "typedef int whole; kernel void k(global int *out, whole x) { out[0] = x + V; }"
ENTRY = cache.Entry([b"binary" * 1000], {}, "")
KEY = "a" * 64


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLCORE_CACHE_DIR", str(tmp_path / "cache"))
    set_quirks(monkeypatch, prefers_source=False)
    return cache.folder()


def result(queue, source=SOURCE, **options):
    out = ints(queue.context, [0])
    cl.Program(queue.context, source, **{"defines": {"V": 1}, **options}).kernel("k")(queue, 1, 1, out, 40)
    return fetch(queue, out)[0]


def test_a_second_build_loads_the_binary_with_its_parameters(queue, caplog):
    assert result(queue) == 41
    caplog.set_level("DEBUG", "clcore.source")
    assert result(queue) == 41
    assert [message.partition(":")[0] for message in caplog.messages] == ["loaded from the cache"]
    ((path, facts),) = cache.entries().items()
    if os.name == "posix":
        assert (stat.S_IMODE(facts.st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)
    assert (cache.clear(), cache.entries()) == (1, {})


def test_a_kernel_leads_back_to_its_whole_program_whether_built_or_loaded(context):
    source = f"{SOURCE} kernel void other(whole y) {{}}"
    for _ in range(2):
        kernel = cl.Program(context, source, defines={"V": 1}).kernel("k")
        assert SOURCE in kernel.program.source
        assert [each.name for each in kernel.program.kernel("other").parameters] == ["y"]


def test_the_key_covers_source_options_and_device(device):
    class Older:
        driver_version = "0.1"

        def __getattr__(self, name):
            return getattr(device, name)

    plain = Source("text", "")
    variants = [(plain, [device]), (Source("text ", ""), [device]), (Source("text", "-w"), [device])]
    variants += [(plain, [Older()]), (plain, [device, device])]
    assert len({cache.key_for(*variant) for variant in variants}) == len(variants)
    assert cache.key_for(Source("text", "", digest=None), [device]) is None


def signed(key, body):
    return cache._checksum(key, body) + body


def test_a_damaged_or_foreign_entry_is_rebuilt_and_replaced(queue):
    assert result(queue, defines={"V": 2}) == 42
    (other,) = cache.entries()
    assert result(queue) == 41
    (path,) = cache.entries().keys() - {other}
    whole = path.read_bytes()
    header = whole[32:].partition(b"\n")[0]
    for damaged in [
        whole[: len(whole) // 2],
        whole[:-16],
        bytes(len(whole)),
        b"",
        other.read_bytes(),
        signed(path.name, b"[]\n"),
        signed(path.name, header + b"\n" + b"another driver's binary" * 50),
    ]:
        path.write_bytes(damaged)
        assert result(queue) == 41
        assert path.read_bytes() != damaged
        assert cache.load(path.name) is not None


@pytest.mark.posix
def test_an_entry_that_others_could_write_is_not_loaded(folder, monkeypatch):
    cache.store(KEY, ENTRY)
    assert cache.load(KEY) == ENTRY
    (folder / KEY).chmod(0o666)
    assert cache.load(KEY) is None
    (folder / KEY).chmod(0o400)
    assert cache.load(KEY) == ENTRY
    monkeypatch.setattr(os, "geteuid", lambda: (folder / KEY).stat().st_uid + 1)
    assert cache.load(KEY) is None


def test_a_cache_that_cannot_be_written_is_a_miss(queue, folder):
    folder.parent.write_text("A file in the folder's place stops even root.")
    assert result(queue) == 41
    folder.parent.unlink()
    folder.mkdir(0o500, parents=True)
    assert result(queue) == 41


@pytest.mark.posix
def test_without_a_home_folder_nothing_is_cached(queue, monkeypatch):
    monkeypatch.setenv("CLCORE_CACHE_DIR", "~/cache")
    assert cache.folder() == Path.home() / "cache/programs"
    monkeypatch.setenv("CLCORE_CACHE_DIR", "~no-such-user/cache")
    with pytest.raises(OSError, match="set CLCORE_CACHE_DIR"):
        cache.folder()
    assert result(queue) == 41


@pytest.mark.posix
def test_a_full_disk_leaves_no_entry(run_python):
    run_python(f"""
        import resource
        from clcore.runtime.build import cache
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        cache.store({KEY!r}, cache.Entry([bytes(5000)], {{}}, ""))
        assert cache.folder().is_dir()
    """)
    assert cache.entries() == {}


@pytest.mark.posix
def test_eight_writers_with_one_killed_all_get_the_right_answer(run_python, folder):
    # They fork before any of them uses OpenCL. The first dies with half of its entry written.
    run_python("""
        import os, signal, sys, pathlib
        import clcore as cl
        from clcore.runtime.build import cache
        from tests.runtime.support import fetch, ints, set_quirks

        def die(path, target):
            os.truncate(path, path.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)

        def work(number):
            if number == 0:
                cache.load, pathlib.Path.replace = lambda key: None, die
            set_quirks(prefers_source=False)
            queue = cl.Queue(cl.Context())
            program = cl.Program(queue.context, "kernel void k(global int *o) { *o = 42; }")
            program.kernel("k")(queue, 1, 1, out := ints(queue.context, [0]))
            sys.exit(int(fetch(queue, out)[0]))

        children = [os.fork() or work(number) for number in range(8)]
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        assert codes == [-signal.SIGKILL] + [42] * 7, codes
    """)
    (whole,) = (path for path in cache.entries() if not path.suffix)
    assert cache.load(whole.name) is not None
    assert cache.clear() == 2


def test_the_entries_used_longest_ago_go_when_the_cache_is_over_its_size(folder, monkeypatch):
    keys = [f"{number:064x}" for number in range(80)]
    for age, key in enumerate(keys[:40]):
        cache.store(key, ENTRY)
        os.utime(folder / key, (age, age))
    cache.load(keys[0])
    monkeypatch.setattr(cache, "_CHECK_PERIOD", 32)
    monkeypatch.setattr(cache, "MAX_BYTES", 45 * (folder / keys[0]).stat().st_size)
    for key in keys[40:]:
        cache.store(key, ENTRY)
    left = {path.name for path in cache.entries()}
    assert keys[1] not in left
    assert left >= {keys[0], *keys[40:]}
    assert 45 <= len(left) < 45 + 32
