"""Every check on a packed bundle, on the machine that will run it."""

from collections.abc import Iterator
from pathlib import Path

from lungseg_monai.bundle.locate import find_bundle, model_info
from lungseg_monai.bundle.manifest import CARD, LICENCE, MANIFEST, Manifest
from lungseg_monai.core.errors import InputError
from lungseg_monai.sharing.checks import checked_metadata


def verify(bundle: str | Path, *, trust: bool = False, device: str | None = None) -> Iterator[tuple[str, str]]:
    """Gives each check's name and finding as it passes, and raises ``InputError`` at the first that does not."""
    shown = str(bundle)
    root = find_bundle(bundle, trust=trust)
    if not (root / MANIFEST).is_file():
        raise InputError(f"{shown}: has no checksums or self-test; give a zip that `lungseg pack` wrote.")
    manifest, info = Manifest.load(root, shown), model_info(root)
    if added := manifest.added_file(root):
        raise InputError(f"{shown}: {added!a} was added after packing; remove it, or give the zip as it was packed.")
    metadata = checked_metadata(root, shown)
    yield "model", f"{info.name} {info.version}: {metadata['task']}"
    yield "checksums", f"all {len(manifest.files)} files match, and none was added"
    yield "versions", "this machine has " + ", ".join(f"{name}{wanted}" for name, wanted in manifest.requires.items())
    safe = "name only classes known to be safe, and the bundle holds no code"
    yield "configs", "NOT CHECKED, nor is any code in the bundle, as --trust was given" if trust else safe

    from lungseg_monai.bundle.loaded import Bundle
    from lungseg_monai.sharing.self_test import run_self_test, runs_in_int8

    loaded = Bundle(root, device)
    yield "weights", f"fit the network; SHA-256 {info.sha256}"
    difference = run_self_test(loaded, shown)
    if not difference.is_tolerable():
        raise InputError(
            f"{shown}: fails its self-test on {loaded.parts['device']} ({difference}); do not use it here "
            f"until it passes, with another --device or with the versions that packed it: {manifest.made_with}."
        )
    precision = ", in int8" if runs_in_int8(loaded) else ""
    yield "self-test", f"passed on {loaded.parts['device']}{precision}: {difference}"
    if "lungs_bundle" in loaded.parser and model_info(find_bundle("chest")).sha256 != manifest.lungs_sha256:
        yield "note", "the lungs model here is not the one that its maker had, so volumes may differ from theirs"
    yield "read", f"{root / CARD} and {root / LICENCE}"
