"""One colour for each label, the same in every output.

They come from Okabe and Ito's palette, which readers with any common colour blindness can tell apart. The lobes'
are from Paul Tol's muted one: greens for the right lung and purples for the left, like the lungs themselves.
"""

Colour = tuple[int, int, int]

_BLUE, _VERMILION, _GREEN, _PURPLE = (86, 180, 233), (213, 94, 0), (0, 158, 115), (204, 121, 167)
_ORANGE, _DARK_BLUE, _YELLOW = (230, 159, 0), (0, 114, 178), (240, 228, 66)

_BY_NAME = {
    "right lung": _GREEN,
    "left lung": _PURPLE,
    "ground-glass": _BLUE,
    "consolidation": _VERMILION,
    "infection": _ORANGE,
    "effusion": _YELLOW,
    "right upper lobe": (68, 170, 153),
    "right middle lobe": (153, 153, 51),
    "right lower lobe": (17, 119, 51),
    "left upper lobe": (204, 102, 119),
    "left lower lobe": (170, 68, 153),
}
_SPARE = (_ORANGE, _DARK_BLUE, _YELLOW, _PURPLE, _BLUE, _VERMILION, _GREEN)

LUNG_OUTLINE, EFFUSION = _GREEN, _YELLOW


def label_colours(labels: dict[int, str]) -> dict[int, Colour]:
    """Known names keep their own colour; the others take the colours that are left, in turn."""
    taken = {_BY_NAME.get(name) for name in labels.values()}
    spare = [colour for colour in _SPARE if colour not in taken]
    unknown = [value for value, name in labels.items() if name not in _BY_NAME]
    return {value: _BY_NAME.get(name) or spare[unknown.index(value) % len(spare)] for value, name in labels.items()}


def css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()
