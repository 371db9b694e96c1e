"""Any text as reportlab paragraph markup, with each character in a font that has it."""

import unicodedata
from functools import cache
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

from reportlab.pdfbase import pdfmetrics

DEJAVU = str(Path(__file__).with_name("templates") / "DejaVuSans.ttf")
_WIDE_FONTS = {"STSong-Light": "gbk", "HeiseiMin-W3": "cp932", "HYSMyeongJo-Medium": "cp949"}
"""The PDF reader supplies these. Each has the characters of an encoding."""


def markup(text: str) -> str:
    """Characters that no font has, and right-to-left ones, which would come out reversed, show as U+FFFD."""
    characters = map(_in_font, unicodedata.normalize("NFC", " ".join(text.split())))
    runs = []
    for font, group in groupby(characters, key=lambda pair: pair[0]):
        run = escape("".join(character for _, character in group), quote=False)
        runs.append(f'<font name="{font}">{run}</font>' if font else run)
    return "".join(runs)


def _in_font(character: str) -> tuple[str, str]:
    """The font, which is empty for the paragraph's own Helvetica, and the character to set in it."""
    if character.isprintable() and unicodedata.bidirectional(character) not in ("R", "AL"):
        if character.encode("cp1252", "ignore") or character == "−":  # reportlab takes the minus from Symbol.
            return "", character
        if ord(character) in _dejavu().face.charToGlyph:
            return _dejavu().fontName, character
        for name, encoding in _WIDE_FONTS.items():
            if character.encode(encoding, "ignore"):
                return _wide_font(name), character
    return _dejavu().fontName, "\ufffd"


@cache
def _dejavu() -> Any:
    from reportlab.pdfbase.ttfonts import TTFont

    font = TTFont("DejaVuSans", DEJAVU)
    pdfmetrics.registerFont(font)
    return font


@cache
def _wide_font(name: str) -> str:
    from reportlab.pdfbase.cidfonts import UnicodeCIDFont

    pdfmetrics.registerFont(UnicodeCIDFont(name))
    return name
