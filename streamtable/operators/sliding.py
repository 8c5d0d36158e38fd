"""Writes the usual case of a `Slider`'s methods into a kernel that slides it for every row."""

from streamtable.codegen.accumulators import Accumulators
from streamtable.expr.code import tuple_of
from streamtable.state.pauses import LONGEST_TUPLE


def write_slide(totals: Accumulators, label: str, span: int) -> None:
    """Write the pushing of the slots on `slider`, which then has `span`, and its total into them.

    The label is not below any that the slider has.
    """
    code, owner, slots = totals.code, totals.code.bind(totals, "totals"), totals.slots
    code.add(f"up_to = {label} - {code.bind(span, 'span')}")
    if totals.new_bags():
        code.add(f"slider.evict({owner}, up_to)\nslider.push({owner}, {label}, {slots})")
        code.add(f"{slots} = slider.total({owner})")
        return
    stride = totals.stride
    code.add("queue, first, older = slider.panes, slider.first, slider.older")
    code.add(f"queue += {tuple_of([label, *totals.variables])}")
    with code.block("if type(queue) is tuple"):
        code.add(f"slider.panes = queue if len(queue) <= {LONGEST_TUPLE * stride} else list(queue)")
    code.add(f"while queue[first] <= up_to: first += {stride}\nslider.first = first")
    code.add(f"if first > len(older): first, older = 0, slider.make_older({owner}, -{stride})")
    with code.block("if slider.newer is not None"):
        totals.write_merge("slider.newer")
    code.add(f"slider.newer = {slots}")
    with code.block("if first < len(older)"):
        totals.write_merge(totals.pane_in("older", "first"))
