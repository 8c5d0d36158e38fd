"""Writes figures into docs/performance.md: Markdown tables, and a chart."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name: str, text: str) -> None:
    """Replace what stands between the page's markers of this name."""
    page = DOCS / "performance.md"
    between = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    updated, found = between.subn(lambda _: text + "\n", page.read_text(), count=1)
    assert found == 1, name
    page.write_text(updated)


def chart(panels: Mapping[str, Sequence[tuple[str, float]]]) -> None:
    """Draw a panel of bars for each workload: millions of rows a second, by engine."""
    top = max(rate for bars in panels.values() for _, rate in bars)
    height = 40 + 22 * max(map(len, panels.values()))
    parts = []
    for number, (workload, bars) in enumerate(panels.items()):
        x, y = 20 + number % 3 * 290, 64 + number // 3 * height
        parts.append(f'<text x="{x}" y="{y}" font-weight="bold">{workload}</text>')
        for row, (engine, rate) in enumerate(sorted(bars, key=lambda bar: -bar[1]), 1):
            line, width = y + 22 * row, max(rate / top * 130, 1)
            colour = "#2563eb" if engine == "streamtable" else "#b6bcc6"
            parts += [
                f'<text x="{x + 100}" y="{line}" text-anchor="end">{engine}</text>',
                f'<rect x="{x + 106}" y="{line - 12}" '
                f'width="{width:.1f}" height="15" fill="{colour}"/>',
                f'<text x="{x + 111 + width:.1f}" y="{line}">{rate:.2f}</text>',
            ]
    size = f'viewBox="0 0 900 {50 + -(-len(panels) // 3) * height}"'
    (DOCS / "images/performance.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" '
        'fill="#1f2328">\n<rect width="100%" height="100%" fill="white"/>\n'
        '<text x="20" y="28" font-size="15">Millions of rows a second, from JSON Lines</text>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
