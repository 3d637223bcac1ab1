"""From an array graph to launches of kernels in op IR. Nothing here needs a device, and nothing is public."""

from clcore.ir import fingerprint
from clcore.schedule import planning, table  # noqa: F401  The table fills graph.OPS, which the others read.

fingerprint.seal(__name__)
