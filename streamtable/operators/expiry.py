"""The `ttl` of state that no window ever closes."""

from collections.abc import Iterable
from typing import Any, ClassVar

from streamtable.codegen.scope import Scope
from streamtable.operators.accumulators import AggregatingT, Aggregator
from streamtable.operators.base import Work


class Expiring(Aggregator[AggregatingT]):
    """An aggregator that forgets a group once it has had no row for `ttl`, if that is set.

    Attributes:
        expires: The last instant of each group's life.
    """

    STATE: ClassVar[tuple[str, ...]] = ("expires",)
    ADVICE = "Each key is kept for ever: pass ttl= to group_by, or use a time window."
    ttl: int | None

    def setup(self) -> None:
        super().setup()
        self.expires: dict[Any, int] = {}

    def forget(self, key: Any) -> None:
        """Drop a group's state."""
        raise NotImplementedError

    def write_expire(self, key: str, row: Scope) -> None:
        """Write the forgetting of the row's group, if its own time or watermark is past it."""
        if self.ttl is not None:
            now = f"max({row.time}, {row.mark_or_start})"
            self.code.add(f"if self.expires.get({key}, {now}) < {now}: self.forget({key})")

    def write_renew(self, key: str, row: Scope) -> None:
        """Write the extending of the group's life, once the row can no longer fail."""
        if self.ttl is not None:
            self.code.add(f"self.renew({key}, max({row.time}, {row.mark_or_start}))")

    def renew(self, key: Any, now: int) -> None:
        """Let a group live for `ttl` from now. Its timer is set again when it fires too soon."""
        until, before = now + (self.ttl or 0), self.expires.get(key)
        if before is None:
            self.timers.set(until + 1, key)
        if before is None or until > before:
            self.expires[key] = until

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        for key in keys:
            if self.expires[key] < time:
                del self.expires[key]
                self.forget(key)
            else:
                self.timers.set(self.expires[key] + 1, key)
        yield from ()

    def holds_results(self) -> bool:
        return False
