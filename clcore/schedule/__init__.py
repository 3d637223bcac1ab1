"""From an array graph to launches of kernels in op IR. Nothing here needs a device, and nothing is public."""
