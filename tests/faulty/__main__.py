import os
import subprocess
import sys
import tempfile

from tests import faulty

kind, command = ("gpu", sys.argv[2:]) if sys.argv[1:2] == ["--gpu"] else ("cpu", sys.argv[1:])
if not command:
    sys.exit(faulty.__doc__)
with tempfile.TemporaryDirectory() as folder:
    sys.exit(
        subprocess.run(command, env={**os.environ, **faulty.build(folder), "FAULTY_DEVICE": kind}).returncode
    )
