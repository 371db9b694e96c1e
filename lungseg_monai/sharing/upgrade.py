"""A bundle or an overlay of an earlier format, written out in today's."""

import shutil
from dataclasses import replace
from pathlib import Path

from lungseg_monai.bundle.formats import FORMAT, current_bytes, is_old, read_metadata, upgraded_file
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.bundle.manifest import MANIFEST, Manifest
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum, drafting, replacing


def upgrade(source: str | Path, output: str | Path | None = None) -> str:
    """Upgrades a bundle or an overlay file, and returns a sentence that says what was done.

    Args:
        output: a new folder or file. Without one the source is changed, and what it held is kept beside it.
    """
    source, output = Path(source), Path(output) if output else None
    if output and output.exists():
        raise InputError(f"{output}: is there already; choose another name.")
    if source.suffix.lower() in (".json", ".yaml", ".yml") and source.is_file():
        return _upgrade_overlay(source, output)
    root = find_bundle(source, trust=True)
    read_metadata(root)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        if output.resolve().is_relative_to(root):
            raise InputError(f"{output}: lies in the bundle; choose a folder outside it.")
        with drafting(output.parent) as drafts:
            _upgrade_folder(shutil.copytree(root, drafts / "new", symlinks=True), drafts / "old")
            (drafts / "new").rename(output)
        return f"Wrote {output}, in bundle format {FORMAT}."
    if not is_old(root):
        return f"{source} is in bundle format {FORMAT} already."
    if source.is_file():
        raise InputError(f"{source}: MONAI's commands need a folder; name a new one with -o.")
    # A packed bundle may hold no file that its manifest does not list.
    kept = _unused(
        root.with_name(f"{root.name}.format-1") if (root / MANIFEST).is_file() else root / "configs.format-1"
    )
    _upgrade_folder(root, kept)
    return f"{source} is now in bundle format {FORMAT}. Its old configs are in {kept}."


def _unused(path: Path) -> Path:
    if path.exists():
        raise InputError(f"{path}: is where the old version would be kept; move it away.")
    return path


def _upgrade_overlay(source: Path, output: Path | None) -> str:
    content = upgraded_file(source)
    if output is None and content.splitlines() == source.read_bytes().splitlines():
        return f"{source} needs no change."
    kept = None if output else shutil.copyfile(source, _unused(source.with_name(f"{source.name}.format-1")))
    with replacing(output or source) as partial:
        partial.write_bytes(content)
    return f"Wrote {output or source}." + (f" Its old content is in {kept}." if kept else "")


def _upgrade_folder(root: Path, kept: Path) -> None:
    configs = root / "configs"
    contents = {file.name: current_bytes(root, file) for file in configs.iterdir() if file.is_file()}
    with drafting(root) as drafts:
        draft = shutil.copytree(configs, drafts / "configs")
        for name, content in contents.items():
            (draft / name).write_bytes(content)
        configs.rename(kept)
        draft.rename(configs)
    if (root / MANIFEST).is_file():
        manifest = Manifest.load(root, str(root))
        replace(manifest, files={name: checksum(root / name) for name in manifest.files}).save(root)
