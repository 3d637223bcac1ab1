"""The disk cache of generated source: a hit generates nothing, and nothing stale is ever served."""

import dataclasses
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pytest

import clcore as cl
from clcore import codegen, ir, schedule
from clcore.compiler import build
from clcore.compiler.planner import Planner
from clcore.compiler.recipes import Recipes
from clcore.ir import fingerprint
from clcore.runtime.build import cache
from clcore.schedule.emit.loops import Sweep
from clcore.schedule.expression import Term
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels import heuristics
from clcore.schedule.kernels.sort import cpu, gpu
from clcore.schedule.math.elements import REAL
from clcore.schedule.plans import Memory, Offset

HOST = np.arange(-8, 8, dtype="float32")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLCORE_CACHE_DIR", str(tmp_path / "cache"))
    return cache.folder()


@pytest.fixture
def generated(monkeypatch):
    """The number of kernels in each program that is generated."""
    counts, real = [], build.compile_new
    monkeypatch.setattr(build, "compile_new", lambda *given: counts.append(len(given[1])) or real(*given))
    return counts


def plan_for(planner, op):
    nodes = (Node("buffer", "float32"), Node(op, "float32", HOST.shape, (Edge(0, (1,)),)))
    return planner.plan(Graph(nodes, (1,)))


def results(*ops):
    """Apply each op in a new context, which knows no kernel, building the kernels together."""
    with cl.Context() as context, cl.Queue(context) as queue:
        planner = Planner(queue)
        plan, *others = (plan_for(planner, op) for op in ops)
        plan.launches += [other.launches[0] for other in others]
        buffers, found = [cl.Buffer(context, HOST.nbytes) for _ in range(2)], np.empty((len(ops), 16), "f4")
        queue.write(buffers[0], HOST)
        for kernel, launch, row in zip(planner.build(plan), plan.launches, found, strict=True):
            arguments = [
                buffers[each.slot] if isinstance(each, Memory) else 0 if isinstance(each, Offset) else each
                for each in launch.arguments
            ]
            kernel(queue, launch.global_size, launch.local_size, *arguments)
            queue.read(buffers[1], row)
        return found.tolist()


def expected(*ops):
    return [getattr(np, op)(HOST).tolist() for op in ops]


def test_a_kernel_is_found_whichever_batch_built_it_and_a_program_is_loaded_once(generated):
    assert results("square", "negative", "sign") == expected("square", "negative", "sign")
    before = cl.stats().builds
    assert results("sign", "square") == expected("sign", "square")
    assert (generated, cl.stats().builds - before) == ([3], 1)
    assert results("floor", "negative") == expected("floor", "negative")
    assert results("negative", "floor") == expected("negative", "floor")
    assert generated == [3, 1]


def test_a_lost_or_damaged_entry_is_a_miss(generated, folder):
    results("square")
    for damage in (Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-1])):
        recipe, source = sorted(folder.glob("*.recipe"), key=lambda path: path.stat().st_size)
        for path in (recipe, source):
            damage(path)
            assert results("square") == expected("square")
    assert generated == [1] * 5
    assert cache.count_programs(cache.entries()) == len(cache.entries()) - 2


def test_an_op_that_the_user_replaces_is_neither_served_nor_stored(monkeypatch):
    assert results("square") == expected("square")
    with monkeypatch.context() as patch:
        patch.setitem(REAL, "square", lambda x: -x)
        assert results("square") == expected("negative")
    assert results("square") == expected("square")


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setitem(REAL, "floor_divide", abs),
        lambda patch: patch.setattr(Sweep, "run", print),
        lambda patch: patch.setattr(heuristics, "SMALL_ON_CPU", np.zeros(2)),
        lambda patch: patch.setattr(codegen.program, "optimize", print),
    ],
)
def test_any_change_to_the_generator_in_memory_leaves_no_fingerprint(change, monkeypatch):
    assert fingerprint.fingerprint()
    with monkeypatch.context() as patch:
        change(patch)
        assert fingerprint.fingerprint() is None


def test_every_module_of_the_generator_is_sealed():
    packages = (ir, codegen, schedule)
    names = {
        info.name for each in packages for info in pkgutil.walk_packages(each.__path__, f"{each.__name__}.")
    }
    assert names - fingerprint.sealed.keys() == {fingerprint.__name__}


def test_keys_tell_specs_and_targets_apart_and_only_plain_data_has_one(context):
    @dataclasses.dataclass(frozen=True)
    class Own:
        dtype: str

    def key(spec, **target):
        return Recipes(context)._keys([spec], codegen.Target(**target)).get(spec)

    same_names = [kind(*[1] * len(dataclasses.fields(kind))) for kind in (cpu.CountTiles, gpu.CountTiles)]
    terms = [Term("add", "int8", attribute=each) for each in (None, "None", 1, True, (1,), ((1,),))]
    keys = [*map(key, same_names + terms), key(terms[0], ptx=90)]
    assert None not in keys
    assert len(set(keys)) == len(keys)
    assert key(Own("int8")) is None
    assert key(Term("add", "int8", attribute=abs)) is None


def test_an_edit_changes_the_fingerprint_and_one_after_the_import_leaves_none(run_python, tmp_path):
    shutil.copytree(Path(cl.__file__).parent, tmp_path / "clcore", ignore=shutil.ignore_patterns("array"))
    script = f"""
        import os, pathlib, time
        from clcore import codegen, schedule
        from clcore.ir import fingerprint
        path = pathlib.Path({str(tmp_path)!r}, "clcore/schedule/math/elements.py")
        fingerprint._IMPORTED_AT = time.time()  # The copy was made a moment ago.
        time.sleep(0.05)
        for _ in range(2):
            fingerprint._digest.cache_clear()
            print(fingerprint.fingerprint())
            old = path.stat()
            path.write_text(path.read_text().replace("x * x", "x + x"))
            if os.name == "posix":  # Only there does a file show a change that keeps its time.
                os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    """
    (original, during), (edited, _) = (
        run_python(script, PYTHONPATH=tmp_path).stdout.split() for _ in range(2)
    )
    assert (original, during) == (fingerprint.fingerprint(), "None")
    assert edited not in (original, "None")
