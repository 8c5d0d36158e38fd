"""Cuts a plan into stages, and gives each its operator and the layout of its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from streamtable.codegen.progress import Port
from streamtable.codegen.scope import Layout
from streamtable.expr.checking import Columns
from streamtable.expr.simplify import folded_parts
from streamtable.operators.base import Operator, operator_for
from streamtable.operators.columnar import ColumnarTimeWindow
from streamtable.operators.fill import Fill
from streamtable.operators.lanes import Lanes
from streamtable.operators.runs import IntoLanes, Merger, OutOfLanes, Splitter
from streamtable.operators.tables.base import TableOperator
from streamtable.operators.time_window import TimeWindow
from streamtable.operators.undated import Undated
from streamtable.plan import flow, groups, tables
from streamtable.plan.base import WHOLE_ROWS, Node, Usage, names_listed, upstream_first, usages_of
from streamtable.plan.clocks import clocks_of, in_lanes, lane_terms
from streamtable.plan.names import names_of
from streamtable.plan.nested import parts_read
from streamtable.plan.readers import key_columns
from streamtable.plan.regions import (
    deferred_among,
    is_remembered,
    only_totalled,
    stepped_together,
    touches_table,
    why_row_by_row,
)
from streamtable.plan.steps import ArrivalTime, EventTime, Step
from streamtable.runtime.laning import for_lanes

_MOST_NESTED_LOOPS = 4  # Python compiles at most 20 nested blocks


@dataclass(eq=False)
class Vertex:
    """One stage of a job, before it runs.

    Attributes:
        usage: What later stages read of its rows.
        operator: None for a source.
        finite: All its sources have an end.
        exclusive: It and everything before it feed one stage only, so pausing it stops no other.
        stepped: It is one of those that run together, for the job's updating tables.
        deferred: Among those, it runs between steps.
        name: The user's, from `named`.
    """

    number: int
    node: Node
    inputs: list["Vertex"]
    usage: Usage
    output: Layout
    operator: Operator[Any] | None
    finite: bool
    exclusive: bool
    stepped: bool
    deferred: bool
    name: str | None

    @property
    def label(self) -> str:
        """What `stats` calls it."""
        return self.name or str(self.node)

    @property
    def title(self) -> str:
        """Its name in a description of the job."""
        if not isinstance(self.node, Step) or isinstance(
            self.operator, Undated | Splitter | Merger
        ):
            return str(self.node)
        return "steps" if self.stepped else "shared steps"

    @property
    def nodes(self) -> list[Node]:
        """All that it runs: the steps that are chained into it, and its own."""
        ports = self.operator.ports if self.operator else ()
        return [*(step for port in ports for step in port.steps), self.node]


# The stage that a node's rows come from, and the steps that are still to be applied.
Feed: TypeAlias = tuple[Vertex, tuple[Step, ...]]


def build_graph(
    roots: Sequence[Node], whole_rows: bool = False, checkpointed: bool = False
) -> list[Vertex]:
    """Return the stages for a plan, each after its inputs.

    Args:
        whole_rows: Have sources read even the columns that nothing uses, for `on_error` to see.
        checkpointed: The job takes checkpoints, from which another query may go on.
    """
    nodes = upstream_first(roots)
    readers: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for source in node.inputs:
            readers[source].append(node)
    alone = {node for node in nodes if isinstance(node, EventTime) and node.stands_alone}
    # Rows that wait for a first time may turn out to be bad.
    usages = usages_of(nodes, {n: WHOLE_ROWS for n in alone if whole_rows and n.missing})
    together, laned = stepped_together(nodes), in_lanes(nodes)
    in_runs = {source for node in laned for source in node.inputs if clocks_of(source)}
    deferred = deferred_among([node for node in nodes if node in together])
    deferred |= together & (alone | laned)
    ranked = upstream_first(node for node in nodes if isinstance(node, groups.Top))
    anonymous = set() if checkpointed else only_totalled(nodes)  # a new reader would need the ids
    names = names_of(nodes)
    vertices: list[Vertex] = []
    ends: dict[Node, Feed] = {}
    merged: dict[Node, Feed] = {}

    def feed_of(node: Node, side: int) -> Feed:
        """Return an input of a node, in runs if and only if the node takes those."""
        source = node.inputs[side]
        if node in laned and source not in in_runs:
            read = node.needs(usages[node])[side]
            split = IntoLanes(source, {}, True, lane_terms(node, side, read))
            return _add_step(vertices, split, ends[source], read, source in together)
        if node not in laned and source in in_runs and source not in merged:
            merge, read = OutOfLanes(source, {}, True), usages[source]
            merged[source] = _add_step(vertices, merge, ends[source], read, source in together)
        return ends[source] if node in laned else merged.get(source, ends[source])

    for node in nodes:
        feeds = [feed_of(node, side) for side in range(len(node.inputs))]
        shapes = [source.shape for source in node.inputs]
        if isinstance(node, Step):
            [(before, steps)] = feeds
            feeds, shapes = [(before, (*steps, node))], [node.shape]
            # What comes before a deferred stage must fail while its step can still be undone.
            chained = len(readers[node]) == 1 and readers[node][0] not in deferred
            if chained and node not in alone and _can_be_chained(feeds[0][1], readers[node][0]):
                ends[node] = feeds[0]
                continue
        inputs = [before for before, _ in feeds]
        if isinstance(node, flow.Scan) and (whole_rows or node.whole_rows):
            usages[node] |= WHOLE_ROWS
        if isinstance(node, tables.Edited) and checkpointed:  # a changed query may read the others
            usages[node] |= WHOLE_ROWS
        output = _layout(node, usages[node], node in anonymous)
        if isinstance(node, flow.Scan):
            output = replace(output, picks=parts_read(node, readers, usages))
        if not (node in laned or {node, *readers[node]} & together):
            if isinstance(node, flow.Limit) and _only_passes_on(*feeds[0], output):
                output = inputs[0].output  # so that it need only cut batches
            elif not output.timed and _goes_out_as_dicts(node, readers[node]):
                output = replace(output, as_dicts=True)
        operator = None
        if inputs:
            ports = [
                Port(before.output, steps, shape, Layout(_used(shape.columns, needed)))
                for (before, steps), shape, needed in zip(
                    feeds, shapes, node.needs(usages[node]), strict=True
                )
            ]
            operator = operator_for(node, ports, output, checkpointed)
        if isinstance(operator, TimeWindow | Fill):
            operator.in_key_order = node in ranked
        if operator is not None and (node in laned or node in in_runs):
            upstream = {vertex.node: vertex.operator for vertex in vertices}
            operator = for_lanes(operator, upstream, gives_runs=node in in_runs)
            output = replace(output, in_runs=node in in_runs)
        finite = all(v.finite for v in inputs) if inputs else not node.shape.live
        exclusive = len(readers[node]) <= 1 and node not in together
        exclusive &= all(v.exclusive for v in inputs)
        vertex = Vertex(
            len(vertices) + 1,
            node,
            inputs,
            usages[node],
            output,
            operator,
            finite,
            exclusive,
            node in together,
            node in deferred,
            names.get(node),
        )
        vertices.append(vertex)
        ends[node] = vertex, ()
    return vertices


def _add_step(vertices: list[Vertex], step: Step, feed: Feed, usage: Usage, stepped: bool) -> Feed:
    """Add a stage for a step that leads into or out of lanes, and that no user has written."""
    (before, steps), layout = feed, _layout(step, usage, anonymous=False)
    port = Port(before.output, steps, step.shape, layout)
    operator = operator_for(step, [port], layout, checkpointed=False)
    output = replace(layout, in_runs=isinstance(step, IntoLanes))
    flags = before.finite, False, stepped, stepped
    vertices.append(
        Vertex(len(vertices) + 1, step, [before], usage, output, operator, *flags, None)
    )
    return vertices[-1], ()


def reached_from(start: Vertex, among: Sequence[Vertex]) -> list[Vertex]:
    """Return those of some stages, which are in order, that the rows of `start` get to."""
    reached = [start]
    for vertex in among:
        if any(before in reached for before in vertex.inputs):
            reached.append(vertex)
    return reached[1:]


def why_each_row(stepped: Sequence[Vertex], skipping: bool) -> str | None:
    """Return why these stages cannot take a batch as one step, if they cannot."""
    nodes = [node for vertex in stepped for node in vertex.nodes]
    deferred = {node for vertex in stepped if vertex.deferred for node in vertex.nodes}
    return why_row_by_row(nodes, deferred, skipping)


def _can_be_chained(steps: Sequence[Step], reader: Node) -> bool:
    """Tell whether steps can run in the loop of the one node that reads them."""
    loops = sum(step.splits_rows for step in steps)
    if is_remembered(reader) or is_remembered(steps[-1]):
        return False
    if touches_table(reader) and not isinstance(reader, Step):
        # A table must hear the watermark before the row, and needs its rows in parts.
        timed = (s for s in steps if isinstance(s, EventTime | ArrivalTime))
        return not loops and all(step.shape.updating for step in timed)
    return loops < _MOST_NESTED_LOOPS


def _layout(node: Node, usage: Usage, anonymous: bool) -> Layout:
    columns = node.shape.columns
    if isinstance(node, flow.Scan):
        return Layout(_used(columns, usage), from_source=True)
    if isinstance(node, flow.Output):
        return Layout(columns)
    if node.shape.updating:
        return Layout(_used(columns, usage), identified=True, anonymous=anonymous)
    return Layout(_used(columns, usage), usage.time and node.shape.timed)


def _only_passes_on(before: Vertex, steps: Sequence[Step], output: Layout) -> bool:
    return not steps and before.output.columns == output.columns


def _goes_out_as_dicts(node: Node, readers: Sequence[Node]) -> bool:
    """Tell whether a step gives a result for each row, which its only reader wants as a dict."""
    is_for_each_row = isinstance(node, groups.Running | groups.Rolling) and node.shape.columns
    match readers:
        case [flow.Output(tuples=False)]:
            return bool(is_for_each_row)
    return False


def _used(columns: Columns, usage: Usage) -> Columns:
    if columns is None or usage.whole:
        return columns
    return {name: kind for name, kind in columns.items() if name in usage.names}


def explain(vertices: list[Vertex], code: bool) -> str:
    """Describe stages: each with its inputs, and the steps that are chained into its loop."""
    lines = []
    for vertex in vertices:
        own = vertex.node
        lines.append(f"{vertex.number}. {vertex.title}")
        columns = vertex.output.columns
        if vertex.operator is None:
            read = sorted(vertex.usage.names) if columns is None else list(columns)
            if not vertex.usage.whole and read != list(own.shape.columns or [None]):
                lines.append(f"     reads only: {names_listed(read) or 'the number of rows'}")
            continue
        for before, port in zip(vertex.inputs, vertex.operator.ports, strict=True):
            lines.append(f"     from {before.number}")
            lines += [f"       | {step}" for step in port.steps]
        lines += [f"     {line}" for line in _as_table(vertex)]
        lines += ["     runs apart for each value of per="] * isinstance(vertex.operator, Lanes)
        lines += [f"     {line}" for line in dict.fromkeys(_savings(vertex.operator))]
        if code:
            listing = vertex.operator.code.listing().splitlines()
            lines += ["", *(f"     {line}".rstrip() for line in listing), ""]
    if together := [vertex for vertex in vertices if vertex.stepped]:
        reason = why_each_row(together, skipping=False)
        how = "a batch as one step" if reason is None else f"each row as a step, as {reason}"
        numbers = ", ".join(str(vertex.number) for vertex in together)
        lines.append(f"Stages {numbers} run as one, and take {how}.")
    return "\n".join(lines).rstrip()


def _as_table(vertex: Vertex) -> Iterator[str]:
    """Say whether a stage gives an updating table, and what it keeps for one."""
    if vertex.node.shape.updating:
        key = key_columns(vertex.node)
        by = "with no key" if key is None else f"by {names_listed(key)}" if key else "with one row"
        yield f"updating, {by}"
    if is_remembered(vertex.node):
        yield "keeps what it gave for each row"
    elif isinstance(vertex.operator, TableOperator) and vertex.operator.keeps:
        yield f"keeps {vertex.operator.keeps}"


def _savings(operator: Operator[Any]) -> Iterator[str]:
    """Say what work an operator is spared."""
    for term in operator.code.compiled:
        yield from (f"folds {part} to {constant}" for part, constant in folded_parts(term))
    yield from (f"computes once: {term}" for term in operator.code.shared)
    if isinstance(operator, ColumnarTimeWindow):
        yield "takes large batches as Arrow columns"
