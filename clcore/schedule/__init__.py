"""From an array graph to launches of kernels in op IR. Nothing here needs a device, and nothing is public."""

from clcore.schedule import table  # noqa: F401  It fills graph.OPS, which the modules below it read.
