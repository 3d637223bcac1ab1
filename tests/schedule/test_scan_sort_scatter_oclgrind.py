"""The GPU family of scan, sort, selection and scatter, under a simulator that checks every access."""

import pytest

import clcore as cl
from tests.oclgrind import findings
from tests.schedule import test_scan, test_scatter, test_select, test_sort
from tests.schedule.by_hand import GPU, SMALL_GPU, on_device, ranked, scan, scatter, sort


@pytest.mark.oclgrind
def test_kernels_run_clean(tmp_path):
    assert findings(tmp_path, __name__) == ""


def run_kernels(queue):
    rows = [((3, 1100), 1), ((70, 33), 0)]
    scans = [(GPU, test_scan.exact("int32", "add", *shape), "add", axis) for shape, axis in rows]
    scans.append((SMALL_GPU, test_scan.exact("float32", "add", 1501), "add", 0))
    sorts = [(GPU, test_sort.awkward("float32", 3, 21), False, True)]
    sorts.append((GPU, test_sort.awkward("int8", 4200), False, False))
    sorts.append((SMALL_GPU, test_sort.awkward("uint8", 2, 600), True, False))
    selections = [(machine, *test_select.job("float32", 2, 300)) for machine in (GPU, SMALL_GPU)]
    scatters = [(GPU, *test_scatter.job("int64", "add", 9, 1100))]
    scatters.append((SMALL_GPU, *test_scatter.job("int64", "add", 900, 300)))
    for make, tests, jobs in (
        (scan, test_scan, scans),
        (sort, test_sort, sorts),
        (ranked, test_select, selections),
        (scatter, test_scatter, scatters),
    ):
        for got, job in zip(on_device(queue, [make(*job) for job in jobs]), jobs, strict=True):
            tests.check(got, *job[1:])


if __name__ == "__main__":
    with cl.Context() as context:
        print(context.devices[0].name)
        run_kernels(cl.Queue(context))
