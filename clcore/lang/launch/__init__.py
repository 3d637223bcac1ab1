"""What surrounds a kernel: its arguments, its errors and its results."""
