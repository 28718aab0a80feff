"""The benchmark's speed-ups as a bar chart."""

from html import escape

LEFT, UNIT, ROW, MOST = 330, 70, 20, 6


def chart(groups):
    """An SVG of {heading: [(label, speed-up)]}. Bars end at MOST."""
    parts = [
        '<text x="8" y="20" font-weight="bold">Speed against the fastest peer, one core</text>'
    ]
    y = 30
    for heading, bars in groups.items():
        y += ROW + 4
        parts.append(f'<text x="8" y="{y}" font-weight="bold">{escape(heading)}</text>')
        for label, ratio in bars:
            y += ROW
            width = min(ratio, MOST) * UNIT
            parts += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(label)}</text>',
                f'<rect x="{LEFT}" y="{y - 12}" width="{width:.0f}" height="15" fill="#3572a5"/>',
                f'<text x="{LEFT + width + 5:.0f}" y="{y}">{ratio:.1f}x</text>',
            ]
    for ratio in (1, 2):
        x = LEFT + ratio * UNIT
        parts.insert(0, f'<path d="M{x} 58V{y + 8}" stroke="#999"/>')
        parts.append(f'<text x="{x}" y="{y + 22}" text-anchor="middle">{ratio}x</text>')
    size = f'width="{LEFT + MOST * UNIT + 50}" height="{y + 32}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
