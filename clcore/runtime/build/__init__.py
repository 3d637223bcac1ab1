"""From OpenCL C to a program: its source files, its kernels' signatures and the disk cache."""
