"""Compile every .pyx file as a module of its own. The metadata is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

JOBS = min(os.cpu_count() or 1, 16)
# Cython's support code is compiled once, as this module, and not again for each .pyx file.
SUPPORT = "clcore._cython_support"
# No launch or array operation spends its time in these modules, and -O1 compiles them sooner.
COLD = {"device", "image", "pinned", "platform", "program", "shutdown"}


def extension(name: str, sources: list[str]) -> Extension:
    # Debug information doubles the build time, and -O3 gains nothing on code that mostly calls a driver.
    level = "-O1" if name.rpartition(".")[2] in COLD else "-O2"
    # Cython leaves some unused functions behind when its support code is shared.
    flags = [] if os.name == "nt" else [level, "-g0", "-Wno-unused-function"]
    return Extension(
        name,
        sources,
        include_dirs=["include", numpy.get_include()],
        depends=[header.as_posix() for header in Path("include").glob("*.h")],
        # These come last on the command line, unlike CFLAGS, so they can undo the above.
        extra_compile_args=flags + os.environ.get("CLCORE_CFLAGS", "").split(),
    )


extensions = [extension(SUPPORT, [])] + [
    extension(".".join(path.with_suffix("").parts), [path.as_posix()])
    for path in sorted(Path("clcore").rglob("*.pyx"))
]

if __name__ == "__main__":  # Cython's workers may import this file.
    setup(
        ext_modules=cythonize(
            extensions,
            nthreads=JOBS,
            build_dir="build/cython",
            compiler_directives={"language_level": 3, "auto_pickle": False, "annotation_typing": False},
            shared_utility_qualified_name=SUPPORT,
            shared_utility_features_disabled=["MemoryView"],  # No module has a typed memoryview.
        ),
        options={"build_ext": {"parallel": JOBS}},
    )
