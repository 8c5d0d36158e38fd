"""`python -m streamtable` is the `streamtable` command."""

import sys

from streamtable.adapters.cli import main

if __name__ == "__main__":
    sys.exit(main())
