"""Makes the stages of a job, and the queues between them."""

from collections.abc import Sequence

from streamtable.plan import flow, joins
from streamtable.plan.base import Node
from streamtable.runtime.awaiting_stages import CallStage, LookupStage
from streamtable.runtime.eager_stage import EagerStage
from streamtable.runtime.graph import build_graph
from streamtable.runtime.member_stage import MemberStage
from streamtable.runtime.operator_stage import OperatorStage
from streamtable.runtime.sink_stage import SinkStage
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Queue, Shared, Stage
from streamtable.runtime.table_stage import TableStage

_STAGES: dict[type[Node], type[Stage]] = {
    flow.Scan: SourceStage,
    flow.Output: SinkStage,
    flow.AsyncCall: CallStage,
    flow.AsyncMap: CallStage,
    joins.Lookup: LookupStage,
}


def connect_stages(
    outputs: Sequence[flow.Output], shared: Shared
) -> tuple[list[Stage], list[Stage]]:
    """Return a stage for each vertex, and the stages that each need a task."""
    stages: list[Stage] = []
    options = shared.options
    for vertex in build_graph(outputs, options.shows_bad_rows, options.checkpoint is not None):
        if vertex.stepped:
            stages.append(MemberStage(vertex, shared))
            continue
        kind = _STAGES.get(type(vertex.node))
        stage = (kind or (EagerStage if EagerStage.suits(vertex) else OperatorStage))(
            vertex, shared
        )
        for before in vertex.inputs:
            queue = Queue(stages[before.number - 1], stage, shared.options.queue_size)
            queue.writer.outputs.append(queue)
            stage.inputs.append(queue)
        stages.append(stage)
    workers = [stage for stage in stages if not isinstance(stage, MemberStage)]
    if len(workers) < len(stages):
        workers.append(TableStage(stages, shared))
    return stages, workers
