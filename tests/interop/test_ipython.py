"""The cell magic, in a real IPython shell."""

from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/interop.md").read_text("utf-8")
DOCUMENTED_CELL = PAGE[PAGE.index("%%opencl") :].partition("```")[0]

NOTEBOOK = '''
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()

def run(cell):
    shell.run_cell(cell).raise_error()

run("%load_ext clcore")
run("import clcore as cl, clcore.array as xp; a = xp.asarray([1, 2], dtype='int32'); mine = cl.Context()")
run("""%%opencl -D FACTOR=3 -cl-mad-enable
kernel void scale(global int *data) { data[get_global_id(0)] *= FACTOR; }
kernel void bump(global int *data, int by) { data[get_global_id(0)] += by; }
""")
run("scale(a.queue, 2, None, a); bump(a.queue, 1, None, a, 10); assert a.tolist() == [13, 6]")
run("%%opencl --context mine --program built\\nkernel void other() {}")
run("assert other.context == mine and built.kernel_names == ('other',)")
for bad in ["\\nkernel void broken() {\\n    oops;\\n}", " --context\\nx", " --program 1\\nx"]:
    assert not shell.run_cell("%%opencl" + bad).success
assert "broken" not in shell.user_ns
run(DOCUMENTED_CELL)
run("a = xp.ones(2, 'float32'); scale(a.queue, a.size, None, a); assert a.tolist() == [3, 3]")
'''


def test_a_cell_defines_its_kernels_or_shows_what_is_wrong(run_python, tmp_path):
    result = run_python(f"{DOCUMENTED_CELL = }\n{NOTEBOOK}", IPYTHONDIR=tmp_path)
    assert ":3:5: " in result.stderr
    assert "undeclared identifier 'oops'" in result.stderr
    assert "usage: %%opencl [--context EXPRESSION]" in result.stderr
    assert "--program takes the name of a variable" in result.stderr
    assert "Traceback" not in result.stdout + result.stderr
