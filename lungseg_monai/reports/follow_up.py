"""One page on a patient's visits: each lobe's course, the same levels side by side, and the figures."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from lungseg_monai.core.colours import LUNG_OUTLINE, css, label_colours
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing
from lungseg_monai.reports.comparison import BOTH, Visit, course, is_main, row_texts, visit_names
from lungseg_monai.reports.previews import LEVELS, LEVELS_FILE
from lungseg_monai.reports.summary import NOTICE
from lungseg_monai.reports.templating import write_page
from lungseg_monai.reports.wording import MISSING, capital, percent_text

_MARK = "lungseg-monai follow-up"
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 222, 18, 128
_LABEL_WIDTH = 26


def write_follow_up(visits: Sequence[Visit], path: Path) -> None:
    """The page needs no other file. Of what is at ``path`` already, only an earlier such page is replaced."""
    if path.exists() and not (path.is_file() and _is_ours(path)):
        raise InputError(f"{path}: is there already, and is no follow-up page; give the page another name")
    comparison = course(visits)
    days = [visit["days"] for visit in comparison["visits"]]
    rows = [row for row in comparison["changes"] if is_main(row)]
    has_lobes = all(any(key[0].endswith("lobe") for key in visit.figures) for visit in visits)
    shares = [row for row in rows if not row["zone"] and (row["measure"], row["unit"]) == ("infection", "%")]
    with replacing(path) as draft:
        write_page(
            "follow_up.html",
            draft,
            mark=_MARK,
            visits=list(map(_column, visit_names(len(visits)), visits, days, strict=False)),
            warnings=comparison["warnings"],
            plot={"left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM},
            **_charts([row for row in shares if not (has_lobes and row["region"].endswith(" lung"))], days),
            levels=[f"{share:.0%}" for share in LEVELS],
            legend=_legend(visits),
            rows=[
                (row, [text or MISSING for text in row_texts(row)]) for row in rows if not (has_lobes and row["zone"])
            ],
            notice=NOTICE,
        )


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK.encode() in file.read(400)


def _column(name: str, visit: Visit, day: int | None) -> dict[str, Any]:
    """The levels of partial lungs are shares of another height, so they would not be the same as the others'."""
    file, picture, lack = visit.folder / LEVELS_FILE, None, ""
    if visit.partial:
        lack = "The scan holds only part of the lungs, so its levels cannot be matched."
    elif file.is_file():
        picture = f"data:image/jpeg;base64,{b64encode(file.read_bytes()).decode()}"
    else:
        lack = "This result has no pictures of its levels. Segment the scan again to get them."
    title = name if day is None else f"{name}, day {day}"
    return {"title": title, "case": visit.case, "picture": picture, "lack": lack}


def _legend(visits: Sequence[Visit]) -> dict[str, str]:
    legend: dict[str, str] = {}
    for visit in visits:
        names = [key[2] for key in visit.figures if key[:2] == (BOTH, None) and key[3] == "%"]
        labels = dict(enumerate(names[1:] or names, 1))
        legend |= {capital(labels[value]): css(colour) for value, colour in label_colours(labels).items()}
    return legend | {"Lung": css(LUNG_OUTLINE)}


def _charts(rows: Sequence[dict[str, Any]], days: list[int | None]) -> dict[str, Any]:
    """All have one scale. Visits are spaced by their days if each has a day of its own, and else evenly."""
    known = sorted({day for day in days if day is not None})
    places = known if known == days else list(range(1, len(days) + 1))
    across = [_LEFT + (_RIGHT - _LEFT) * (place - places[0]) / (places[-1] - places[0]) for place in places]
    most = max((value for row in rows for value in row["values"] if value is not None), default=0)
    top = next((top for top in (2, 10, 20, 50) if most <= top), 100)
    labelled = [0]
    for index, x in enumerate(across):
        if x - across[labelled[-1]] >= _LABEL_WIDTH and (x == across[-1] or across[-1] - x >= _LABEL_WIDTH):
            labelled.append(index)

    def chart(row: dict[str, Any]) -> dict[str, Any]:
        points = [
            None
            if value is None
            else {
                "x": round(across[index], 1),
                "y": round(_BOTTOM - (_BOTTOM - _TOP) * value / top, 1),
                "label": percent_text(value) * (index in labelled),
            }
            for index, value in enumerate(row["values"])
        ]
        lines = [list(run) for found, run in groupby(points, bool) if found]
        return {"name": row["region"], "lines": lines, "said": ", ".join(map(percent_text, row["values"]))}

    return {
        "charts": list(map(chart, rows)),
        "top": top,
        "axis": "day" if known == days else "visit",
        "ticks": [(round(across[index], 1), places[index]) for index in labelled],
    }
