from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def benchmark(run_python, *options, before="", check=True):
    arguments = ["breadth.py", "--tiny", "--effort", "0", *options]
    script = f"import sys; sys.path.insert(0, {str(BENCHMARKS)!r}); sys.argv = {arguments!r}\n"
    return run_python(f"{script}import breadth\n{before}\nbreadth.main()", check=check)


def test_it_reports_each_row_and_the_mean_of_the_main_ones(run_python):
    out = benchmark(run_python, "--odd", "gather", "det batched").stdout
    assert [line[:36].strip() for line in out.splitlines()[-3:]] == [
        "+ det batched 8x8",
        "gather",
        "geometric mean of 1",
    ]


def test_a_wrong_result_fails_the_run(run_python):
    spoil = "import clcore.array as xp; xp.sort = lambda a: a"
    result = benchmark(run_python, "sort rows", before=spoil, check=False)
    assert result.returncode == 1
    assert "sort rows is WRONG: it is off by" in result.stdout
