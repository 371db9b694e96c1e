"""A mask's label names and colours, in the files from which 3D Slicer and ITK-SNAP load them."""

from pathlib import Path

from lungseg_monai.reports.colours import label_colours


def write_label_tables(stem: Path, labels: dict[int, str]) -> None:
    """Write ``stem.slicer.ctbl`` and ``stem.itksnap.txt``."""
    slicer = ["# Color table: value name R G B A", "0 background 0 0 0 0"]
    snap = ["# ITK-SNAP label descriptions: value R G B opacity visible mesh name", '0 0 0 0 0 0 0 "Clear Label"']
    for value, (red, green, blue) in label_colours(labels).items():
        words = labels[value].replace('"', "'").split()
        slicer.append(f"{value} {'_'.join(words)} {red} {green} {blue} 255")
        snap.append(f'{value} {red} {green} {blue} 1 1 1 "{" ".join(words)}"')
    for suffix, lines in ((".slicer.ctbl", slicer), (".itksnap.txt", snap)):
        stem.with_name(stem.name + suffix).write_text("\n".join(lines) + "\n", encoding="utf-8")
