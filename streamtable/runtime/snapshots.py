"""An operator's state as bytes. The tags, their order of parts and `STATE` names are the format."""

from operator import attrgetter
from typing import Any

from streamtable.operators.base import Operator
from streamtable.operators.process import Machine, Process
from streamtable.operators.sessions import Session
from streamtable.operators.slider import Slider
from streamtable.state.codec import Codec, Kind, UnstorableError
from streamtable.types.errors import PlanError

_ADVICE = (
    "Keep state in numbers, text, bytes, Decimals, times, tuples, lists, sets, deques and dicts. "
    "A class for process can leave attributes out with __getstate__."
)


def save(operator: Operator[Any]) -> bytes:
    """Return the state of an operator that is at rest."""
    return _dumps(operator, operator.snapshot())


def load(operator: Operator[Any], data: bytes) -> None:
    """Give a new operator the state that `save` returned."""
    operator.restore(_codec(operator).loads(data))


def check_storable(operator: Operator[Any]) -> None:
    """Refuse, before any row is read, user code whose fresh state could not be stored."""
    _dumps(operator, operator.sample_states())


def _dumps(operator: Operator[Any], state: object) -> bytes:
    try:
        return _codec(operator).dumps(state)
    except UnstorableError as error:
        raise PlanError(
            f"A checkpoint cannot store the state of {operator.node.place}, which holds {error}. "
            + _ADVICE
        ) from None


def _codec(operator: Any) -> Codec:
    kinds: dict[type, Kind] = {
        Slider: Kind("slider", Slider.snapshot, lambda parts: Slider.restored(operator, *parts)),
        Session: Kind(
            "session", attrgetter("start", "end", "state", "serial"), lambda p: Session(*p)
        ),
    }
    if isinstance(operator, Process):
        kinds[Machine] = Kind(
            "machine", Machine.snapshot, lambda p: Machine.restored(operator.node.cls(), *p)
        )
    return Codec(kinds)
