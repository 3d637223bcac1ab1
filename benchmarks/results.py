"""Writes the array benchmarks' results as JSON, as Markdown tables and as charts."""

import json

from harness import show

# A peer keeps its colour whichever others are present.
_COLOURS = {
    "unfused": "#b8a000",
    "copy": "#999999",
    "NumPy": "#0072b2",
    "numexpr": "#56b4e9",
    "PyTorch": "#d55e00",
    "torch.compile": "#e69f00",
    "CuPy": "#009e73",
    "PyOpenCL": "#cc79a7",
    "CLBlast": "#6a3d9a",
    "tinygrad": "#222222",
}


def write(folder, run):
    """Write the files and return their paths. A row of `run` has clcore's entry and then its peers'."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"arrays.{suffix}" for suffix in ("json", "md", "svg")]
    paths[0].write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")
    paths[1].write_text(markdown(run), encoding="utf-8")
    try:
        chart(run).savefig(paths[2])
    except ImportError as error:
        print(f"No chart: {error}")
        paths.pop()
    return paths


def title(row):
    return f"{row['workload']} {'x'.join(map(str, row['size']))}"


def _heading(run):
    return f"{run['device']}, driver {run['driver']}{', portable kernels' * run['portable']}"


def _peers(run):
    return [name for name in _COLOURS if any(name in row["entries"] for row in run["rows"])]


def _cell(entry):
    if entry is None or "failure" in entry:
        return "" if entry is None else "fails"
    text = show(entry["seconds"]) + (f" ({entry['speedup']:.2f}x)" if "speedup" in entry else "")
    if "timed_once" in entry:
        text += ", once"
    if not entry["is_accurate"]:
        text += f", error {entry['error']:.0e}"
    return text + (f" **misses {entry['needed']:.3g}x**" if entry.get("holds") is False else "")


def _first_cell(entry):
    return show(entry["first_seconds"]) if entry and "first_seconds" in entry else _cell(entry)


def markdown(run):
    def table(cell):
        names = ["clcore", *_peers(run)]
        lines = [["", *names], ["---"] * (len(names) + 1)]
        lines += [[title(row), *(cell(row["entries"].get(name)) for name in names)] for row in run["rows"]]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    parts = [
        f"# {_heading(run)}",
        ", ".join(f"{name} {version}" for name, version in run["versions"].items()) + ".",
        f"Steady state{', after tuning' * run['tuned']}: the median time, and in brackets how many times "
        "as fast clcore is. A copy is scaled to the bytes that the row must move. An error is shown where it "
        "is above what clcore is held to. A peer that is very slow is timed once.",
        table(_cell),
        "First call, with clcore's disk cache empty and every other cache as it was:",
        table(_first_cell),
    ]
    if run["left_out"]:
        parts += ["Left out:", "\n".join(f"- {what}: {why}" for what, why in run["left_out"].items())]
    return "\n\n".join(parts) + "\n"


def chart(run):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.8 + 0.28 * len(run["rows"])), layout="constrained")
    axes = figure.subplots()
    for number, name in enumerate(_COLOURS):
        entries = [(row["entries"].get(name, {}), at) for at, row in enumerate(run["rows"])]
        if points := [(entry["speedup"], at) for entry, at in entries if "speedup" in entry]:
            style = {"color": _COLOURS[name], "marker": "x|osD^vP*X"[number], "zorder": 3}
            axes.scatter(*zip(*points, strict=True), label=name, **style)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(run["rows"])), [title(row) for row in run["rows"]])
    axes.set_ylim(max(len(run["rows"]), 1) - 0.5, -0.5)
    axes.set_xlabel("The peer's time over clcore's: right of the line, clcore is faster")
    axes.grid(color="#e5e5e5")
    figure.suptitle(_heading(run), fontsize="medium")
    if axes.collections:
        figure.legend(loc="outside lower center", ncols=len(_COLOURS), frameon=False, columnspacing=0.8)
    return figure


def npbench_chart(run):
    """Each program's speed beside each peer, from the slowest up, and its share of ops on the host."""
    from matplotlib.figure import Figure

    def ratio(row, peer):
        return row[peer]["seconds"] / row["clcore"]["seconds"]

    finished = [(name, row) for name, row in run["rows"].items() if "clcore" in row]
    names, rows = zip(*sorted(finished, key=lambda pair: ratio(pair[1], "NumPy")), strict=True)
    figure = Figure(figsize=(9, 1.6 + 0.19 * len(rows)), layout="constrained")
    speeds, shares = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    for peer, marker in (("NumPy", "o"), ("CuPy", "D")):
        if points := [(ratio(row, peer), at) for at, row in enumerate(rows) if peer in row]:
            speeds.scatter(
                *zip(*points, strict=True), 22, _COLOURS[peer], marker=marker, label=peer, zorder=3
            )
    speeds.axvline(1, color="black", linewidth=1)
    speeds.set(xscale="log", ylim=(-0.7, len(rows) - 0.3), xlabel="Right of the line, clcore is faster")
    speeds.xaxis.set_major_formatter("{x:g}x")
    speeds.set_yticks(range(len(rows)), names, fontsize="small")
    speeds.grid(color="#e5e5e5")
    speeds.legend(loc="lower right", title="Beside")
    counts = [(row["clcore"]["host_ops"], row["clcore"]["device_ops"]) for row in rows]
    shares.barh(
        range(len(rows)), [100 * host / max(host + device, 1) for host, device in counts], color="#999999"
    )
    shares.set(xlim=(0, 100), xlabel="Ops on the host, %")
    figure.suptitle(f"NPBench, preset {run['preset']}: {run['device']}", fontsize="medium")
    return figure
