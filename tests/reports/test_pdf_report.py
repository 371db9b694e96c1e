import subprocess
from dataclasses import replace

import numpy as np

from lungseg_monai.reports.pdf_text import markup
from lungseg_monai.reports.write import write_results
from tests.reports.phantom import picture, program, segmentation, with_anatomy


def text_of(result, folder, **options):
    write_results(result, folder, **options)
    command = [program("pdftotext"), "-layout", "-enc", "UTF-8", folder / "report.pdf", "-"]
    return " ".join(subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.split())


def test_the_pdf_gives_the_figures_and_the_notice(tmp_path):
    text = text_of(with_anatomy(segmentation()), tmp_path, case="Jo")
    assert "Both lungs 600 42 7.0 30 5.0 12 2.0" in text
    assert "Lower zone 80 12 15.0 0 0.0 12 15.0" in text
    assert "Both lungs 5/25 600" in text and "Upper lobe 3/5 120 30 25.0" in text
    assert "Left lung −828 0.0 95.0 5.0 0.0" in text and "right 40, left 8" in text
    assert "Opacities fill 7.0%" in text and "any cause" in text
    assert text.count("Not a medical device") == text.count("Case Jo · Page") > 1
    assert "infection 1.2.3" in text


def test_any_name_stays_text(tmp_path):
    text = text_of(picture(), tmp_path, case="Zoe\u0308 <b>&amp; Иван Nguyễn 王 김 علي \udcff")
    assert "Zoë <b>&amp; Иван" in text
    assert "Partial lungs" in text


def test_each_script_gets_a_font_that_has_it():
    assert markup("é") == "é"
    assert markup("Ж王김ע") == (
        '<font name="DejaVuSans">Ж</font><font name="STSong-Light">王</font>'
        '<font name="HYSMyeongJo-Medium">김</font><font name="DejaVuSans">\ufffd</font>'
    )


def test_long_texts_and_many_classes_fit(tmp_path):
    result = segmentation(labels={value: f"class number {value}" for value in range(1, 9)}, crop=np.s_[:9])
    scan = replace(result.scan, warnings=tuple(f"warning {number} " + "x" * 5000 for number in range(30)))
    text = text_of(replace(result, scan=scan), tmp_path, case="y" * 300)
    assert "warning 29" in text
    assert "Class number 8" in text
