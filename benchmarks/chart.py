"""A bar chart as SVG. It has a background of its own, so it reads on a dark page too."""

from html import escape

_WIDTH, _LEFT, _RIGHT, _TOP, _PITCH = 760, 290, 80, 52, 30
_OURS, _OTHERS, _INK = "#1f6feb", "#a8b1bb", "#1f2328"


def bars(title, values, *, ours):
    """One bar for each label in `values`, the longest first. The labels in `ours` stand out."""
    height, scale = _TOP + _PITCH * len(values) + 12, (_WIDTH - _LEFT - _RIGHT) / max(values.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="14" fill="{_INK}">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="20" y="30" font-size="15" font-weight="600">{escape(title)}</text>',
    ]
    for place, label in enumerate(sorted(values, key=values.get, reverse=True)):
        top, length = _TOP + _PITCH * place, values[label] * scale
        colour, weight = (_OURS, 600) if label in ours else (_OTHERS, 400)
        parts += [
            f'<text x="{_LEFT - 10}" y="{top + 15}" text-anchor="end" font-weight="{weight}">{escape(label)}</text>',
            f'<rect x="{_LEFT}" y="{top}" width="{length:.1f}" height="20" rx="2" fill="{colour}"/>',
            f'<text x="{_LEFT + length + 8:.1f}" y="{top + 15}" font-weight="{weight}">{values[label]:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
