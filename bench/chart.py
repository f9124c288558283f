"""Stockade's lead over each peer, as an SVG bar chart on a logarithmic scale."""

import math
from collections.abc import Iterable
from html import escape

from bench.row import SUBJECT
from bench.runner import Result
from bench.table import figure, lead

_WIDTH, _LINE, _TOP = 900, 17, 56
_LABELS_END, _LEVEL = 250, 360  # Where the peers' names end, and where 1× stands.
_DOUBLING = 54  # Pixels.
_TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100, 500]
_STYLE = """<style>
text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 } .page { fill: #fff }
line { stroke: #d1d9e0 } .target { stroke: #1f2328; stroke-width: 2 }
.ahead { fill: #2f81f7 } .behind { fill: #db6d28 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .page { fill: #0d1117 } line { stroke: #3d444d } .target { stroke: #f0f6fc }
}
</style>"""


def _x(ratio: float) -> int:
    return round(min(max(_LEVEL + _DOUBLING * math.log2(max(ratio, 1e-3)), _LABELS_END + 8), _WIDTH - 52))


def _text(x: int, y: int, content: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(content)}</text>'


def _bar(y: int, peer: str, ratio: float, target: float | None) -> list[str]:
    left, right = sorted([_LEVEL, _x(ratio)])
    shapes = [_text(_LABELS_END, y, peer, 'text-anchor="end"'),
              f'<rect x="{left}" y="{y - 10}" width="{max(right - left, 1)}" height="12" '
              f'class="{"ahead" if ratio >= 1 else "behind"}"/>',
              _text(max(right, _x(target or 1)) + 6, y, f"{figure(ratio)}×")]
    if target:
        shapes.append(f'<line x1="{_x(target)}" x2="{_x(target)}" y1="{y - 12}" y2="{y + 4}" class="target"/>')
    return shapes


def svg_chart(results: Iterable[Result]) -> str:
    shapes, y = [], _TOP
    for result in results:
        leads = {name: ratio for name in result["figures"]
                 if not name.startswith((SUBJECT, "Floor")) and (ratio := lead(result, name)) is not None}
        if leads:
            shapes.append(_text(12, y := y + _LINE + 5, f"{result['title']} ({result['unit']})", 'class="title"'))
        for name, ratio in leads.items():
            shapes += _bar(y := y + _LINE, name, ratio, result["targets"].get(name))
    grid = [f'<line x1="{_x(tick)}" x2="{_x(tick)}" y1="{_TOP}" y2="{y + 8}"/>'
            + _text(_x(tick), _TOP - 6, f"{tick:g}×", 'text-anchor="middle"') for tick in _TICKS]
    heading = "How many times better Stockade is than each peer. An upright mark is the target."
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + 20}" role="img">',
                      f"<title>{heading}</title>", _STYLE, '<rect width="100%" height="100%" class="page"/>',
                      _text(12, 22, heading, 'class="title"'), *grid, *shapes, "</svg>", ""])
