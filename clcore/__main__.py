"""`python -m clcore` is the `clcore` command."""

import sys

from clcore.cli import main

if __name__ == "__main__":
    sys.exit(main())
