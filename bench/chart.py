"""A bar chart of speed-ups, as SVG."""

import math
from xml.sax.saxutils import escape

LABEL_WIDTH, PLOT_WIDTH, ROW_HEIGHT, TOP, MARGIN = 210, 520, 20, 40, 50


def bar_chart(title: str, speedups: dict[str, float]) -> str:
    ticks = math.ceil(max(speedups.values()))
    scale, bottom = PLOT_WIDTH / ticks, TOP + ROW_HEIGHT * len(speedups)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL_WIDTH + PLOT_WIDTH + MARGIN}" '
        f'height="{bottom + 30}" font-family="Helvetica, Arial, sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="22" font-size="14" font-weight="bold">{escape(title)}</text>',
    ]
    for tick in range(ticks + 1):
        x = LABEL_WIDTH + tick * scale
        parts.append(f'<path d="M{x:.0f} {TOP - 4}V{bottom + 2}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x:.0f}" y="{bottom + 18}" text-anchor="middle">{tick}x</text>')
    for row, (name, speedup) in enumerate(sorted(speedups.items(), key=lambda item: -item[1])):
        y, width = TOP + row * ROW_HEIGHT, speedup * scale
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{width:.0f}" height="15" fill="#3572b0" opacity="0.85"/>',
            f'<text x="{LABEL_WIDTH + width + 5:.0f}" y="{y + 12}">{speedup:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
