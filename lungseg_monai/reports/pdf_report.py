"""``report.pdf``: the summary and the main figures on the first page, the pictures and the rest after it."""

from pathlib import Path
from typing import Any

from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Flowable, KeepTogether, Paragraph, SimpleDocTemplate, Spacer, Table

from lungseg_monai.reports import tables
from lungseg_monai.reports.chart import Chart, apex_to_base, histogram
from lungseg_monai.reports.page import TITLE, Page
from lungseg_monai.reports.pdf_figures import INK, Drawing, Picture
from lungseg_monai.reports.pdf_text import markup
from lungseg_monai.reports.summary import NOTICE, SOFTWARE

_MARGIN = 36
_WIDTH = A4[0] - 2 * _MARGIN - 12  # The page's frame has 6 points of padding.
_GREY, _PALE, _RULE = "#55606e", "#f4f6f8", "#d5dbe1"
_LONGEST_TEXT = 600

_BODY = ParagraphStyle("body", fontName="Helvetica", fontSize=8.5, leading=11, textColor=INK)
_NOTE = _BODY.clone("note", fontSize=7.5, leading=9.5, textColor=_GREY)
_BOLD = _BODY.clone("bold", fontName="Helvetica-Bold")
_COLUMN = _BOLD.clone("column", alignment=2, fontSize=8, leading=9)
_SUMMARY = _BOLD.clone("summary", fontSize=10, leading=13, spaceBefore=6, spaceAfter=4)
_TITLE = _BOLD.clone("title", fontSize=16, leading=22)
_FIGURE = _BOLD.clone("figure", fontSize=15, leading=19)
_HEADING = _BOLD.clone("heading", fontSize=10, leading=13, spaceBefore=10, spaceAfter=3)
_FLUSH = [("LEFTPADDING", (0, 0), (-1, -1), 0), ("VALIGN", (0, 0), (-1, -1), "TOP")]


def write_pdf(page: Page, path: Path) -> None:
    rl_config.useA85 = 0  # Encoding pictures as ASCII takes longer than all the rest.
    story = [_text(TITLE, _TITLE), _identity(page), _text(page.report["summary"], _SUMMARY), *_warnings(page)]
    story += [
        *map(_figures, page.main_tables),
        _text(" ".join(page.report["notes"]), _NOTE),
        Spacer(0, 8),
        _tiles(page),
    ]
    story += [*_pictures(page), *_density(page), *map(_figures, page.further_tables), _details(page)]
    who = " · ".join(f"{name} {value[:60]}" for name, value in page.identity.items() if name not in ("Age", "Sex"))

    def footer(canvas: Any, document: Any) -> None:
        top = _MARGIN + 12
        for words in (f"{who} · Page {document.page}", NOTICE):
            line = _text(words, _NOTE)
            top -= line.wrap(_WIDTH, _MARGIN)[1]
            line.drawOn(canvas, _MARGIN + 6, top)

    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin"), _MARGIN) | {"bottomMargin": _MARGIN + 10}
    document = SimpleDocTemplate(str(path), pagesize=A4, title=TITLE, author=SOFTWARE, invariant=True, **margins)
    document.build(story, onFirstPage=footer, onLaterPages=footer)


def _text(text: str, style: ParagraphStyle = _BODY) -> Paragraph:
    return Paragraph(markup(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"), style)


def _identity(page: Page) -> Paragraph:
    """Running text, since columns would break a long ID in two."""
    fields = (
        f'<font color="{_GREY}">{name.replace(" ", "&nbsp;")}</font>&nbsp;<b>{markup(value[:_LONGEST_TEXT])}</b>'
        for name, value in page.identity.items()
    )
    return Paragraph("&nbsp;&nbsp;&nbsp; ".join(fields), _BODY)


def _warnings(page: Page) -> list[Flowable]:
    rows = [[_text(warning)] for warning in page.warnings]
    style = [("BACKGROUND", (0, 0), (-1, -1), "#fff4dc"), ("BOX", (0, 0), (-1, -1), 0.6, "#b36b00")]
    return [Spacer(0, 4), Table(rows, colWidths=_WIDTH, style=style), Spacer(0, 4)] if rows else []


def _tiles(page: Page) -> Table:
    tiles = page.tiles
    across = len(tiles) if len(tiles) <= 4 else 3
    cells = [[_text(t.name, _BOLD), _text(t.figure, _FIGURE), *(_text(n, _NOTE) for n in t.notes)] for t in tiles]
    style: list[tuple[Any, ...]] = [("VALIGN", (0, 0), (-1, -1), "TOP")]
    for number, tile in enumerate(tiles):
        cell = (number % across, number // across)
        colour = page.colours.get(tile.finding, INK)
        style += [("BACKGROUND", cell, cell, _PALE), ("LINEABOVE", cell, cell, 2.5, colour, "butt")]
    style += [("LINEBEFORE", (1, 0), (-1, -1), 6, "#ffffff"), ("LEFTPADDING", (0, 0), (-1, -1), 9)]
    return Table(_rows(cells, across), colWidths=_WIDTH / across, style=style)


def _figures(table: tables.Table) -> Flowable:
    groups, rows = table.groups, table.rows
    names: list[Any] = [""]
    style: list[tuple[Any, ...]] = [
        ("FONT", (0, 0), (-1, -1), "Helvetica", 8.5, 9),
        ("TEXTCOLOR", (0, 0), (-1, -1), INK),
        ("TEXTCOLOR", (0, 1), (-1, 1), _GREY),
        ("ALIGN", (1, 0), (-1, -1), "RIGHT"),
        *((padding, (0, 0), (-1, -1), 2) for padding in ("TOPPADDING", "BOTTOMPADDING")),
    ]
    for name, units in groups:
        style.append(("SPAN", (len(names), 0), (len(names) + len(units) - 1, 0)))
        names += [_text(name, _COLUMN)] + [""] * (len(units) - 1)
    for row, (region, _) in enumerate(rows, 2):
        whole = ((0, row), (-1, row))
        if region.is_part:
            style.append(("LEFTPADDING", (0, row), (0, row), 16))
        else:
            style += [("FONTNAME", *whole, "Helvetica-Bold"), ("BACKGROUND", *whole, _PALE)]
            style.append(("LINEABOVE", *whole, 0.5, _RULE))
    data = [names, ["", *(unit for _, units in groups for unit in units)], *([row.name, *cells] for row, cells in rows)]
    widths = [90] + [(_WIDTH - 90) / (len(names) - 1)] * (len(names) - 1)
    return _section(table.title, Table(data, colWidths=widths, style=style), Spacer(0, 3), _text(table.note, _NOTE))


def _pictures(page: Page) -> list[Flowable]:
    half, by_height = _WIDTH / 2, apex_to_base(page)
    if page.coronal is None or by_height is None:
        view = page.views.axial(0)
        pair = [Picture(view, width=half - 6, height=300, ends="AP", overlay=overlay) for overlay in (False, True)]
        return [_section("The slice", Table([pair], colWidths=half, style=_FLUSH), _legend(page))]
    coronal = Picture(page.coronal, width=half - 6, height=by_height.height, ends="HF")
    heights = [[coronal, _text("Dashes part the zones." * page.shows_zones, _NOTE), _legend(page)], _drawn(by_height)]
    sections = [_section("Coronal view, and by height", Table([heights], colWidths=half, style=_FLUSH))]
    keys = [
        [Picture(view, width=half - 6, height=200, ends="AP"), _text(page.caption(index), _NOTE)]
        for index, view in page.key_slices.items()
    ]
    if keys:
        grid = Table(_rows(keys, 2), colWidths=half, style=_FLUSH)
        sections.append(_section("Key slices: the most affected, from the top down", grid, _legend(page)))
    return sections


def _density(page: Page) -> list[Flowable]:
    chart = histogram(page)
    if page.density_table is None or chart is None:
        return []
    return [_figures(page.density_table), _section(chart.title, *_drawn(chart))]


def _drawn(chart: Chart) -> list[Flowable]:
    return [Drawing(chart), _text(chart.note, _NOTE)]


def _legend(page: Page) -> Paragraph:
    swatches = (f'<font backColor="{colour}">{"&nbsp;" * 4}</font>' for colour in page.legend.values())
    entries = (f"{swatch} {markup(name)}" for swatch, name in zip(swatches, page.legend, strict=True))
    return Paragraph(("&nbsp;" * 6).join(entries), _BODY)


def _details(page: Page) -> Flowable:
    rows = [[_text(name, _NOTE), _text(value, _NOTE)] for name, value in [*page.details(), ("Method", page.method())]]
    tight = [(padding, (0, 0), (-1, -1), 0.5) for padding in ("TOPPADDING", "BOTTOMPADDING")]
    return _section("Source and models", Table(rows, colWidths=[100, _WIDTH - 100], style=_FLUSH + tight))


def _section(heading: str, *content: Flowable) -> KeepTogether:
    return KeepTogether([_text(heading, _HEADING), *content])


def _rows(cells: list[Any], across: int) -> list[list[Any]]:
    return [(cells[start : start + across] + [""] * across)[:across] for start in range(0, len(cells), across)]
