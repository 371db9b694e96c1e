"""A bundle becomes one zip that another machine can check and run."""

import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lungseg_monai.bundle.archive import check_size, write_zip
from lungseg_monai.bundle.formats import current_bytes
from lungseg_monai.bundle.locate import OWN_CODE, check_inside, find_bundle, model_info
from lungseg_monai.bundle.manifest import CALIBRATION, CARD, LICENCE, ONNX, WEIGHTS, Manifest, is_packable
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing
from lungseg_monai.sharing.checks import check_text, checked_metadata

# Nothing else is packed: training leaves prepared slices, sample pictures and checkpoints in the same folder.
_TEXT = ("configs/*.json", "configs/logging.conf", CARD, "docs/data_license*", LICENCE)


def pack(bundle: str | Path, output: str | Path, *, trust: bool = False) -> Manifest:
    """Writes a bundle's configs, weights, model card and licence, with an ONNX network, a self-test and a manifest.

    Args:
        trust: also pack a bundle that runs code of its own, with its ``scripts``. Its users will need ``trust`` too.
    """
    output, shown = Path(output), str(bundle)
    _check_output(output, Path(bundle))
    root = find_bundle(bundle, trust=trust)
    metadata, info = checked_metadata(root, shown), model_info(root)
    if not (root / LICENCE).is_file():
        raise InputError(f"{shown}: has no {LICENCE}; add that file, with the terms of the weights and their data.")
    patterns = (*_TEXT, OWN_CODE) if trust else _TEXT
    files = (path for pattern in patterns for path in root.glob(pattern) if path.is_file())
    names = sorted(path.relative_to(root).as_posix() for path in files if not path.name.startswith("."))
    if odd := [name for name in names if not is_packable(name)]:
        raise InputError(f"{shown}: {odd[0]} cannot be packed; name it with ASCII letters, digits, _, - and dots.")
    models = [WEIGHTS, CALIBRATION] if (root / CALIBRATION).is_file() else [WEIGHTS]
    check_inside(root, [*names, *models], shown)
    check_text(root, names, shown)

    from lungseg_monai.bundle.loaded import Bundle
    from lungseg_monai.sharing.onnx_file import onnx_file
    from lungseg_monai.sharing.self_test import write_self_test

    loaded = Bundle(root, "cpu")  # so that a fault is reported by its own file, and not by the copy's
    with TemporaryDirectory() as drafts:
        # Not the bare name: `--bundle infection` is the shipped model, even beside a folder of that name.
        draft = Path(drafts, f"{info.name}-{info.version}")
        for name in [*names, *models]:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(current_bytes(root, root / name))
        if CARD not in names:
            (draft / CARD).parent.mkdir(exist_ok=True)
            (draft / CARD).write_text(_brief_card(metadata), encoding="utf-8")
        _drop_file_name(draft / WEIGHTS)
        if exported := onnx_file(loaded):
            (draft / ONNX).write_bytes(exported)
        write_self_test(draft)
        manifest = Manifest.describe(draft, model_info(find_bundle("chest")).sha256)
        manifest.save(draft)
        with replacing(output) as partial:
            write_zip(draft, partial)
            with zipfile.ZipFile(partial) as archive:
                check_size(archive.infolist(), shown)
    return manifest


def _brief_card(metadata: dict[str, Any]) -> str:
    """The model card of a bundle that has none, as after ``python -m monai.bundle run training``."""
    classes = metadata["network_data_format"]["outputs"]["pred"]["channel_def"]
    figures = [f"{name} {value}" for name, value in metadata.get("eval_metrics", {}).items()]
    paragraphs = [
        f"# {metadata['name']} {metadata['version']}",
        f"{metadata['task']}. {metadata['intended_use']}",
        "Classes: " + ", ".join(f"{value} {name}" for value, name in classes.items()) + ".",
        "Figures at the end of its training: " + (", ".join(figures) or "none were recorded") + ".",
        "`lungseg pack` wrote this card from the metadata, as the bundle had none. "
        "Ask its maker what data it learned from and where it fails. Its terms are in LICENSE.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _check_output(output: Path, source: Path) -> None:
    if output.suffix.lower() != ".zip" or output.is_dir():
        raise InputError(f"{output}: is no name for the packed bundle; give a file's name that ends in .zip.")
    if not output.exists():
        return
    if source.exists() and output.samefile(source):
        raise InputError(f"{output}: is the bundle that is being packed; choose another name.")
    try:
        with zipfile.ZipFile(output) as archive:
            packed = any(name.endswith(f"/{WEIGHTS}") for name in archive.namelist())
    except zipfile.BadZipFile:
        packed = False
    if not packed and output.stat().st_size:
        raise InputError(f"{output}: is there already, and is no packed bundle; choose another name.")


def _drop_file_name(weights: Path) -> None:
    """``torch.save`` keeps the name of the file that it wrote. Weights without one keep their bytes and checksum."""
    import torch

    from lungseg_monai.bundle.weights import read_tensors

    with zipfile.ZipFile(weights) as archive:
        if all(name.startswith("archive/") for name in archive.namelist()):
            return
    tensors = read_tensors(weights)
    with weights.open("wb") as stream:
        torch.save(tensors, stream)
