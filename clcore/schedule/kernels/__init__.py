"""The kernels, with a module or a folder for each family, and the schedules that they are built from."""
