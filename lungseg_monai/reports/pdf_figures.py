"""The PDF's pictures and chart, as reportlab flowables."""

from io import BytesIO

from reportlab.lib.utils import ImageReader
from reportlab.platypus import Flowable

from lungseg_monai.reports.chart import WIDTH, Chart
from lungseg_monai.reports.views import View

INK = "#1b2430"


class Picture(Flowable):
    """A view as large as fits the given box, with its sides marked; ``ends`` are the letters for top and bottom."""

    def __init__(self, view: View, *, width: float, height: float, ends: str, overlay: bool = True) -> None:
        super().__init__()
        scale = min(width / view.grey.width, height / view.grey.height)
        self.width, self.height = scale * view.grey.width, scale * view.grey.height
        self._jpeg, self._ends = view.blended_jpeg() if overlay else view.jpeg(), ends

    def draw(self) -> None:
        canvas, width, height = self.canv, self.width, self.height
        canvas.drawImage(ImageReader(BytesIO(self._jpeg)), 0, 0, width, height)
        canvas.setFont("Helvetica-Bold", 7.5)
        places = ((5, height / 2), (width - 5, height / 2), (width / 2, height - 5), (width / 2, 5))
        for letter, (x, y) in zip("RL" + self._ends, places, strict=True):
            canvas.setFillGray(0)
            canvas.rect(x - 5, y - 5, 10, 10, stroke=0, fill=1)
            canvas.setFillGray(1)
            canvas.drawCentredString(x, y - 2.7, letter)


class Bars(Flowable):
    def __init__(self, chart: Chart, *, height: float) -> None:
        super().__init__()
        self._chart, self.width, self.height = chart, WIDTH, height

    def draw(self) -> None:
        canvas, scale = self.canv, self.height
        for x, top, width, height, colour in self._chart.boxes:
            canvas.setFillColor(colour)
            canvas.rect(x, scale * (1 - top - height), width, scale * height, stroke=0, fill=1)
        canvas.setFillColor(INK)
        canvas.setFont("Helvetica", 6.5)
        for x, middle, text, anchor in self._chart.labels:
            (canvas.drawString if anchor == "start" else canvas.drawRightString)(x, scale * (1 - middle) - 2.3, text)
        canvas.setFont("Helvetica-Bold", 7.5)
        canvas.drawString(0, scale / 2 - 2.7, "R")
        canvas.drawRightString(WIDTH, scale / 2 - 2.7, "L")
