"""The plain containers of state, which store, size and release themselves."""

from typing import Any, Generic, TypeVar

from streamtable.state.contents import UNCOUNTED, Content

T = TypeVar("T")


class Container:
    """A piece of an operator's state.

    Attributes:
        stored: Checkpoints hold it.
    """

    content = UNCOUNTED
    stored = True

    def dump(self) -> Any:
        """Return what a checkpoint is to hold. It need not be a copy."""
        raise NotImplementedError

    def load(self, stored: Any) -> None:
        """Take over what `dump` gave."""
        raise NotImplementedError

    def size(self) -> int:
        """Return the number of rows and accumulators in it."""
        return 0

    def release(self) -> int:
        """Drop for good whatever the garbage collector could not, and return its size."""
        return 0


class Cell(Container, Generic[T]):
    """One value."""

    def __init__(self, data: T, content: Content = UNCOUNTED) -> None:
        self.data, self.content = data, content

    def dump(self) -> Any:
        return self.data

    def load(self, stored: Any) -> None:
        self.data = stored

    def size(self) -> int:
        return self.content.size([self.data])


class Cache(Cell[T]):
    """A value that is fetched again after a restart. It counts towards the limit on state."""

    stored = False


class KeyedTable(Cell[dict[Any, T]]):
    """A value for each key. `data` is a plain dict, so kernels pay nothing for the container."""

    def __init__(self, content: Content) -> None:
        super().__init__({}, content)

    def size(self) -> int:
        return self.content.size(self.data.values())

    def release(self) -> int:
        # A user's value in a struct that the collector cannot see into may refer back to the job.
        configs = (getattr(cls, "__struct_config__", None) for cls in self.content.kinds)
        if all(config is None or config.gc for config in configs):
            return 0
        size = self.size()
        self.data.clear()
        return size
