"""Compile every .pyx file as a module of its own. The metadata is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

JOBS = min(os.cpu_count() or 1, 16)
# Debug information doubles the build time, and -O3 gains nothing on code that mostly calls a driver.
FLAGS = [] if os.name == "nt" else ["-O2", "-g0"]
# These come last on the command line, unlike CFLAGS, so they can undo the above.
FLAGS += os.environ.get("CLCORE_CFLAGS", "").split()

extensions = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
        include_dirs=["include", numpy.get_include()],
        depends=[header.as_posix() for header in Path("include").glob("*.h")],
        extra_compile_args=FLAGS,
    )
    for path in sorted(Path("clcore").rglob("*.pyx"))
]

if __name__ == "__main__":  # Cython's workers may import this file.
    setup(
        ext_modules=cythonize(
            extensions,
            nthreads=JOBS,
            build_dir="build/cython",
            compiler_directives={"language_level": 3, "auto_pickle": False, "annotation_typing": False},
        ),
        options={"build_ext": {"parallel": JOBS}},
    )
