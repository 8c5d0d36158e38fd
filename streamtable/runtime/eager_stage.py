"""The stage that, while it is idle, takes a batch in the writer's own turn.

Changing tasks for each batch would cost a tenth of a simple query.
"""

from contextvars import copy_context
from itertools import chain, islice

from streamtable.runtime.graph import Vertex
from streamtable.runtime.operator_stage import OperatorStage
from streamtable.state.pauses import Work
from streamtable.types.batch import Batch
from streamtable.types.timestamps import END


class EagerStage(OperatorStage):
    """Begins on a batch at once. Its own task takes over if there is anything to wait for."""

    _begun: Work | None = None

    @staticmethod
    def suits(vertex: Vertex) -> bool:
        """Tell whether it reads just one source."""
        return len(vertex.inputs) == 1 and not vertex.inputs[0].inputs

    async def work(self) -> None:
        self._context = copy_context()  # a writer's own may have another precision of decimals
        await super().work()

    def takes_at_once(self, batch: Batch) -> bool:
        if self.done or not self.at_rest or batch.error is not None or batch.watermark == END:
            return False
        operator = self.operator
        if operator.code.calls_user_code:  # which may be slow
            return False
        self.note_start(0, batch)
        work = operator.process(0, batch)
        try:
            pauses = self._context.run(tuple, islice(work, 1))
        except Exception as error:
            pauses, work = (None,), _raising(error)
        needs_task = pauses or self.has_reports or operator.ended
        if needs_task or len(operator.out) > self.batch_size or not self.delivers_at_once():
            self._begun = chain(pauses, work)
            self.bell.set()
        return True

    def delivers_at_once(self) -> bool:
        """End a batch and pass its results on, if that needs no wait, and tell whether it has."""
        if len(self.outputs) != 1 or self.outputs[0].tickets:
            return False
        self.note_end()
        self.send_at_once(self.results(self.operator.take_out()))
        return True

    async def sleep(self) -> None:
        await super().sleep()
        if (work := self._begun) is not None:
            self._begun = None
            await self.drive(0, work)


def _raising(error: Exception) -> Work:
    raise error
    yield
