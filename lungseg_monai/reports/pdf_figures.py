"""The PDF's pictures and charts, as reportlab flowables."""

from io import BytesIO

from reportlab.lib.utils import ImageReader
from reportlab.platypus import Flowable

from lungseg_monai.reports.chart import FONT_SIZE, WIDTH, Chart
from lungseg_monai.reports.views import View, jpeg

INK = "#1b2430"


class Picture(Flowable):
    """A view as large as fits the given box, with its sides marked; ``ends`` are the letters for top and bottom."""

    def __init__(self, view: View, *, width: float, height: float, ends: str, overlay: bool = True) -> None:
        super().__init__()
        scale = min(width / view.grey.width, height / view.grey.height)
        self.width, self.height = scale * view.grey.width, scale * view.grey.height
        self._jpeg, self._ends = view.blended_jpeg if overlay else jpeg(view.grey, quality=85), ends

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


class Drawing(Flowable):
    def __init__(self, chart: Chart) -> None:
        super().__init__()
        self._chart, self.width, self.height = chart, WIDTH, chart.height

    def draw(self) -> None:
        canvas = self.canv
        for x, top, width, height, colour in self._chart.boxes:
            canvas.setFillColor(colour)
            canvas.rect(x, self.height - top - height, width, height, stroke=0, fill=1)
        for points, colour, dashed in self._chart.lines:
            canvas.setStrokeColor(colour)
            canvas.setDash([3, 1.5] if dashed else [])
            path = canvas.beginPath()
            for number, (x, y) in enumerate(points):
                (path.lineTo if number else path.moveTo)(x, self.height - y)
            canvas.drawPath(path)
        canvas.setFillColor(INK)
        canvas.setFont("Helvetica", FONT_SIZE)
        pens = {"start": canvas.drawString, "middle": canvas.drawCentredString, "end": canvas.drawRightString}
        for x, middle, text, anchor in self._chart.labels:
            pens[anchor](x, self.height - middle - 0.35 * FONT_SIZE, text)
