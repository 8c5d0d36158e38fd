"""How tables and job statistics look in a notebook. All text from users is escaped."""

from collections.abc import Sequence
from html import escape

from streamtable.expr.checking import Columns
from streamtable.runtime.graph import Vertex

# Without these classes, Jupyter would typeset whatever stands between two dollar signs.
NOT_MATHS = "tex2jax_ignore mathjax_ignore"

# Styles are inline, as notebooks drop style sheets, and translucent, to suit any theme.
_CODE = "font-family:var(--jp-code-font-family,monospace);font-size:12px;overflow-wrap:anywhere"
_BOX = f"{_CODE};max-width:560px;padding:5px 10px;border-radius:6px;border:1px solid"
_SOURCE = f"{_BOX} rgba(31,168,124,.7);background-color:rgba(31,168,124,.12)"
_OPERATOR = f"{_BOX} rgba(59,130,246,.7);background-color:rgba(59,130,246,.12)"
_PLAIN = f"{_BOX} rgba(128,128,128,.5)"
_STEP = f"{_CODE};max-width:560px;padding:1px 10px;text-align:center"
_DOWN = "display:flex;flex-direction:column;align-items:center;justify-content:flex-end"
_LINE = "1px solid rgba(128,128,128,.7)"
_WIRE = f'<div style="height:9px;border-left:{_LINE}"></div>'
_ARROW = '<div style="font-size:8px;line-height:7px;color:gray">&#9660;</div>'
_COUNT_COLUMNS = range(1, 6)


def table_html(columns: Columns, stages: Sequence[Vertex]) -> str:
    """Show a table's columns beside the stages that would compute it."""
    if columns is None:
        listing = "<p><i>Open columns: any may be named.</i></p>"
    else:
        types = [
            [name, "any" if kind is object else kind.__name__] for name, kind in columns.items()
        ]
        listing = _grid([["column", "type"], *types])
    return (
        f'<div class="{NOT_MATHS}" style="display:flex;flex-wrap:wrap;align-items:flex-start">'
        f'<div style="margin-right:40px">{listing}</div>{_diagram(stages)}</div>'
    )


def stats_html(summary: str, table: Sequence[Sequence[str]]) -> str:
    """Show a job's totals above a table, whose first row is its heading."""
    return f'<div class="{NOT_MATHS}"><p>{escape(summary)}</p>{_grid(table, _COUNT_COLUMNS)}</div>'


def _grid(table: Sequence[Sequence[str]], to_the_right: Sequence[int] = ()) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ("right" if at in to_the_right else "left" for at in range(len(cells)))
        written = (
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>"

    body = "".join(row(cells, "td") for cells in table[1:])
    return (
        f'<table style="margin-left:0;table-layout:auto"><thead>{row(table[0], "th")}</thead>'
        f"<tbody>{body}</tbody></table>"
    )


def _diagram(stages: Sequence[Vertex]) -> str:
    """Draw each stage below its inputs. One that feeds several is drawn once, then referred to."""
    unplaced: dict[int, str] = {}
    for stage in stages:
        branches = []
        ports = stage.operator.ports if stage.operator else []
        for before, port in zip(stage.inputs, ports, strict=True):
            above = unplaced.pop(before.number, None) or _box(f"from {before.number}", _PLAIN)
            steps = "".join(_WIRE + _box(str(step), _STEP) for step in port.steps)
            branches.append(above + steps + _WIRE)
        style = _PLAIN if stage is stages[-1] else _OPERATOR if branches else _SOURCE
        unplaced[stage.number] = _merge(branches) + _box(f"{stage.number}. {stage.title}", style)
    return f'<div style="{_DOWN};margin:4px 0">{"".join(unplaced.values())}</div>'


def _merge(branches: list[str]) -> str:
    if len(branches) < 2:
        return "".join(branch + _ARROW for branch in branches)
    columns = []
    for at, branch in enumerate(branches):
        # Each branch draws its own part of the bar that joins them.
        left, right = 50 * (at == 0), 50 * (at == len(branches) - 1)
        bar = f"align-self:stretch;margin:0 {right}% 0 {left}%;border-top:{_LINE}"
        columns.append(
            f'<div style="{_DOWN}"><div style="{_DOWN};padding:0 8px">{branch}</div>'
            f'<div style="{bar}"></div></div>'
        )
    return f'<div style="display:flex">{"".join(columns)}</div>{_WIRE}{_ARROW}'


def _box(text: str, style: str) -> str:
    return f'<div style="{style}">{escape(text)}</div>'
