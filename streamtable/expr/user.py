"""Functions and aggregates that users write."""

import copy
import functools
import inspect
from collections.abc import Callable, MutableMapping, MutableSequence, MutableSet
from types import CoroutineType
from typing import Any, Never, overload

from streamtable.expr import tree
from streamtable.expr.expression import Expr, aggregate, argument, call
from streamtable.expr.folds import Fold
from streamtable.types.callables import signature_of
from streamtable.types.durations import Duration, optional_duration
from streamtable.types.errors import PlanError, brief, whole_number
from streamtable.types.snapshots import PLAIN, refuse_awaitable, result_of

_DEFAULT_CONCURRENCY = 16


class UDF:
    """A function of one row's values. Subclass it with `eval`, then call an instance on columns.

    `eval` sees nulls as None, and a row for which it raises is a bad row. It may be `async`:
    calls then overlap, and rows keep their order. The options can be set as class attributes
    or passed to the constructor.

    Attributes:
        concurrency: The most calls of an async `eval` that run at once.
        timeout: How long such a call may take before its row is a bad row.
    """

    concurrency: int = _DEFAULT_CONCURRENCY
    timeout: Duration | None = None
    eval: Callable[..., Any]

    def __init__(
        self, *mistaken: Never, concurrency: int | None = None, timeout: Duration | None = None
    ) -> None:
        _refuse_columns(self, mistaken)
        if concurrency is not None:
            self.concurrency = concurrency
        if timeout is not None:
            self.timeout = timeout

    def __call__(self, *args: Any) -> Expr:
        """Apply the function to expressions and constants."""
        name = getattr(self, "__name__", type(self).__name__)
        _require_methods(self, "eval")
        _check_arguments(name, self.eval, args)
        function = tree.Function(
            name if name.isidentifier() else "udf",
            self.eval,
            strict=False,
            total=False,
            pure=False,
            concurrency=self._concurrency(),
        )
        return call(function, *args)

    def _concurrency(self) -> tree.Concurrency | None:
        if is_async(self.eval):
            timeout = optional_duration(self.timeout, "timeout")
            return tree.Concurrency(whole_number(self.concurrency, "concurrency"), timeout)
        if self.timeout is not None:
            raise PlanError("A plain function cannot be interrupted: timeout= needs `async def`.")
        return None


@overload
def udf(
    function: Callable[..., Any], /, *, concurrency: int = ..., timeout: Duration | None = ...
) -> UDF: ...
@overload
def udf(
    *, concurrency: int = ..., timeout: Duration | None = ...
) -> Callable[[Callable[..., Any]], UDF]: ...
def udf(
    function: Callable[..., Any] | None = None,
    /,
    *,
    concurrency: int = _DEFAULT_CONCURRENCY,
    timeout: Duration | None = None,
) -> UDF | Callable[[Callable[..., Any]], UDF]:
    """Make a `UDF` of a plain or async function: `@udf`, or `@udf(concurrency=8, timeout="2s")`."""

    def wrap(function: Callable[..., Any]) -> UDF:
        if not callable(function):
            raise PlanError(f"st.udf takes a function, not {brief(function)}.")
        wrapped = UDF(concurrency=concurrency, timeout=timeout)
        functools.update_wrapper(wrapped, function, updated=())
        wrapped.eval = function
        wrapped._concurrency()  # so that wrong options are refused here
        return wrapped

    return wrap if function is None else wrap(function)


class Aggregate:
    """An aggregate of your own. Subclass it, then call an instance on columns.

    Define `create()` for a group's first state, `add(state, *values)` for each row without
    nulls, and `result(state)`. Sliding, session and rolling windows also need
    `merge(state, newer)`. `add` and `merge` return the new state, or change `state` in place
    and return None. On an updating table, `remove(state, *values)` undoes `add` in the same way;
    without it, a group that loses a row is computed anew.
    """

    create: Callable[..., Any]
    add: Callable[..., Any]
    result: Callable[..., Any]
    merge: Callable[..., Any]
    remove: Callable[..., Any]

    def __init__(self, *mistaken: Never) -> None:
        _refuse_columns(self, mistaken)

    def __call__(self, *args: Any, where: Expr | None = None) -> Expr:
        """Apply the aggregate to expressions."""
        _require_methods(self, "create", "add", "result")
        name = type(self).__name__
        _check_arguments(name, functools.partial(self.add, None), args)
        for method in ("create", "add", "merge", "remove", "result"):
            if hasattr(self, method) and is_async(getattr(self, method)):
                raise PlanError(
                    f"{name}.{method} cannot await. Do the async part before it, with an @st.udf "
                    "in with_columns."
                )
        states = _BoxedStates(self)
        fold = Fold(
            name.lower(),
            start={"box": None},
            add="{box} = {states}.add({box}, {x})",
            merge="{box} = {states}.merge({box}, {newer_box})" if hasattr(self, "merge") else None,
            result="{states}.result({box})",
            returns=object,
            helpers={"states": states},
            user_state=self.create,
        )
        return aggregate(fold, *args, where=where)


class _BoxedStates:
    """Keeps a user's state in a 1-tuple, so that None can mean that there is none yet."""

    def __init__(self, definition: Aggregate) -> None:
        self.definition, self._name = definition, type(definition).__name__

    def add(self, box: tuple[Any] | None, *values: Any) -> tuple[Any]:
        return self._update(self.definition.add, box, *values)

    def remove(self, box: tuple[Any] | None, *values: Any) -> tuple[Any]:
        return self._update(self.definition.remove, box, *values)

    def merge(self, *boxes: tuple[Any] | None) -> tuple[Any] | None:
        # Into a fresh state, because a pane is merged into many windows.
        merged = None
        for (state,) in filter(None, boxes):
            merged = self._update(self.definition.merge, merged, state)
        return merged

    def result(self, box: tuple[Any] | None) -> Any:
        result = self.definition.result(self._open(box))
        # It may be the state itself, which later rows will change, and which is all its own.
        if isinstance(result, MutableSequence | MutableMapping | MutableSet):
            return copy.deepcopy(result)
        return result if type(result) in PLAIN else result_of(result, self._name)

    def _open(self, box: tuple[Any] | None) -> Any:
        return self.definition.create() if box is None else box[0]

    def _update(self, method: Callable[..., Any], box: tuple[Any] | None, *args: Any) -> tuple[Any]:
        state = self._open(box)
        updated = method(state, *args)
        if type(updated) is CoroutineType:
            refuse_awaitable(updated, self._name)
        return (state if updated is None else updated,)


def is_async(function: Callable[..., Any]) -> bool:
    """Tell whether calling `function` gives something to await or to iterate asynchronously."""
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, inspect.unwrap(function), type(function).__call__)
    )


def _refuse_columns(instance: object, args: tuple[object, ...]) -> None:
    if args:
        name = type(instance).__name__
        raise PlanError(f'Make an instance of {name} first, then call that: {name}()(col("a")).')


def _require_methods(instance: object, *names: str) -> None:
    for name in names:
        if not callable(getattr(instance, name, None)):
            raise PlanError(f"{type(instance).__name__} needs a method named {name}.")


def _check_arguments(name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    if args:
        argument(args[0], name)
    try:
        signature_of(function).bind(*args)
    except TypeError as error:
        raise PlanError(f"{name} cannot be called with {len(args)} arguments: {error}.") from None
    except ValueError:  # a built-in function with no signature to check
        pass
