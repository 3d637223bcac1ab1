import json
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def benchmark(run_python, folder, *options, before="", check=True):
    arguments = ["arrays.py", "--sizes", "tiny", "--effort", "0", "--out", str(folder), *options]
    script = f"import sys; sys.path.insert(0, {str(BENCHMARKS)!r}); sys.argv = {arguments!r}\n"
    return run_python(f"{script}import arrays\n{before}\narrays.main()", check=check)


def test_it_writes_a_table_its_figures_and_a_chart(run_python, tmp_path, device):
    benchmark(run_python, tmp_path, "--rows", "chain", "heat", "--peers", "copy", "NumPy", "CuPy")
    run = json.loads((tmp_path / "arrays.json").read_text())
    assert run["device"] == device.name
    assert [row["workload"] for row in run["rows"]] == ["chain", "heat"]
    entries = run["rows"][0]["entries"]
    assert 0 < entries["clcore"]["error"] < 1e-6
    assert entries["copy"]["speedup"] == entries["copy"]["seconds"] / entries["clcore"]["seconds"]
    assert {*entries, *run["left_out"]} == {"clcore", "copy", "NumPy", "CuPy"}
    assert "| heat 33x65 |" in (tmp_path / "arrays.md").read_text()
    assert "chain 33x65" in (tmp_path / "arrays.svg").read_text()


def test_a_wrong_result_ends_the_run(run_python, tmp_path):
    spoil = "import clcore.array as xp; xp.ascontiguousarray = lambda a: a * 1.001"
    spoil += "; arrays.results.write = lambda *_: []"
    result = benchmark(run_python, tmp_path, "--rows", "transpose", "--peers", before=spoil, check=False)
    assert result.returncode == 1
    assert "transpose at (33, 65) is wrong" in result.stderr
