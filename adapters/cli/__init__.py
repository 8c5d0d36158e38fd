"""The `streamtable` command. Each subcommand is the `run` of the module of its name."""

import importlib
from collections.abc import Sequence

from streamtable.adapters.cli.arguments import parser

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    options = parser().parse_args(arguments)
    # Imported only now, so that --help is quick.
    from streamtable.adapters.cli.process import execute

    return execute(lambda: importlib.import_module(f"{__name__}.{options.command}").run(options))
