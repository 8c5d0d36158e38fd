"""What every kernel has: its operator as `self`, a list of results, pauses, and bad rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamtable.expr.code import Code
from streamtable.state.pauses import PAUSE_CALLS, PAUSE_ROWS

# A kernel hands over its results here, so that no one row or window can pile them up.
PAUSE = f"if len(out) >= {PAUSE_ROWS}: yield"

_MISSES = 8192  # so many candidates may fail between two pauses


@contextmanager
def kernel(code: Code, name: str, parameters: str, out: str = "self.out") -> Iterator[None]:
    """Write a generated method that returns `Work`, and gives its results to the list `out`."""
    with code.function(f"{name}(self, {parameters})"):
        code.prologue(f"out = {out}")
        yield


def write_pause_every(code: Code, turns: int) -> None:
    """Write a pause at every so many turns of a loop, which may give no results to pause for."""
    count = code.hoist("0", "turns")
    code.add(f"if not ({count} := {count} + 1) % {turns}: yield")


def write_pass_unless(code: Code, test: str) -> None:
    """In a loop over one row's many candidates, write the passing over of one that fails."""
    with code.block(f"if not ({test})"):
        write_pause_every(code, PAUSE_CALLS if code.calls_user_code else _MISSES)
        code.add("continue")


def write_out(code: Code, result: str) -> None:
    """Write the giving of one result."""
    code.add(f"out.append({result})")


@contextmanager
def guarded(code: Code, row: str) -> Iterator[None]:
    """Make a failure in the block a bad row, which the code `row` gives as a dict."""
    with code.block("try"):
        yield
    with code.block("except Exception as error"):
        code.add(f"yield self.reject({row}, error)")
