"""find_bundle on zips."""

import json
import random
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from lungseg_monai.bundle import archive
from lungseg_monai.bundle.locate import find_bundle, model_info
from lungseg_monai.core.errors import InputError
from tests.sharing.zips import contents, resealed, write


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_zip_is_unpacked_once_into_a_private_cache(packed, trained, cache):
    with ThreadPoolExecutor(4) as pool:
        (root,) = set(pool.map(find_bundle, [packed] * 4))
    assert list(cache.iterdir()) == [root] and cache.stat().st_mode & 0o077 == 0
    assert files_in(root) == contents(packed)
    assert model_info(root) == model_info(trained)
    before = (root / "models/model.pt").stat()
    assert (find_bundle(packed) / "models/model.pt").stat().st_ino == before.st_ino


def test_finding_a_zip_needs_no_torch(packed):
    code = "import sys; from lungseg_monai.bundle.locate import *; find_bundle(sys.argv[1]); print(*sys.modules)"
    assert not {"torch", "monai"} & set(
        subprocess.check_output([sys.executable, "-c", code, packed], text=True).split()
    )


def test_a_damaged_cache_is_mended(packed):
    (find_bundle(packed) / "models/model.pt").write_bytes(b"cut")
    assert files_in(find_bundle(packed)) == contents(packed)


def test_a_cache_that_cannot_be_written_is_one_line(packed, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="cannot be unpacked into .*give its folder"):
        find_bundle(packed)


@pytest.mark.parametrize("prefix", ["", "Modèle (1)/inner/"])
def test_zipped_again_on_a_desktop_it_is_the_same(packed, tmp_path, prefix):
    path = write(tmp_path / "again.ZIP", contents(packed) | {".DS_Store": b"", "configs/": b""}, prefix)
    with zipfile.ZipFile(path, "a") as again:
        again.writestr("__MACOSX/._manifest.json", b"")
    assert files_in(find_bundle(path)) == contents(packed)


def test_an_unpacked_folder_is_held_to_its_checksums(packed, tmp_path):
    shutil.unpack_archive(packed, tmp_path / "unpacked")
    (root,) = (tmp_path / "unpacked").iterdir()
    assert find_bundle(root) == root
    config = root / "configs/inference.json"
    config.write_text(config.read_text() + "\n")
    with pytest.raises(InputError, match="configs/inference.json is missing or fails its checksum"):
        find_bundle(root, trust=True)
    (root / "manifest.json").unlink()
    assert find_bundle(root) == root


def without(files, name):
    return {key: content for key, content in files.items() if key != name}


def needing(files, package, wanted):
    return resealed(files, requires=json.loads(files["manifest.json"])["requires"] | {package: wanted})


CHANGES = {
    "models/model.pt is missing or fails its checksum": lambda files: files | {"models/model.pt": b"other"},
    "LICENSE is missing or fails": lambda files: without(files, "LICENSE"),
    "has no LICENSE": lambda files: resealed(without(files, "LICENSE")),
    "extra.json' was added after packing": lambda files: files | {"configs/extra.json": b"{}"},
    "outside' was added after packing": lambda files: files | {"../../outside": b""},
    "lists 'docs/../../outside'": lambda files: resealed(files | {"docs/../../outside": b""}),
    "lists 'docs.*outside'": lambda files: resealed(files | {"docs\\..\\outside": b""}),
    "lists 'nibabel.py'": lambda files: resealed(files | {"nibabel.py": b""}),
    "is not one bundle that `lungseg pack` wrote": lambda files: without(files, "manifest.json"),
    "manifest.json is damaged": lambda files: files | {"manifest.json": b"[]"},
    "manifest.json is damaged; copy": lambda files: needing(files, "monai", "any"),
    "is not of pack format 1": lambda files: resealed(files, format=2, news=1),
    "needs lungseg-monai>=99, but": lambda files: needing(files, "lungseg-monai", ">=99"),
    "needs monai<1, but": lambda files: needing(files, "monai", "<1"),
    "1000 files": lambda files: files | {f"docs/{number}": b"" for number in range(1000)},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_a_changed_zip_is_refused_even_with_trust_and_leaves_nothing(packed, tmp_path, cause):
    path = write(tmp_path / "changed.zip", CHANGES[cause](contents(packed)))
    with pytest.raises(InputError, match=f"changed.zip: .*{cause}"):
        find_bundle(path, trust=True)
    assert list(files_in(tmp_path)) == ["changed.zip"]


def test_right_checksums_do_not_excuse_code(packed, tmp_path):
    path = write(tmp_path / "code.zip", resealed(contents(packed) | {"configs/extra.json": b'{\n"x": "$import json"}'}))
    for _ in ("new", "cached"):
        with pytest.raises(InputError, match="code.zip: configs/extra.json, line 2: .*--trust"):
            find_bundle(path)
        assert (find_bundle(path, trust=True) / "configs/extra.json").exists()


def test_size_is_judged_from_headers(packed, bundle, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(archive, "LARGEST_BUNDLE", 2**21)
    large = {"docs/large": bytes(2**21 + 1)}
    with pytest.raises(InputError, match="more than 2 MB"):
        find_bundle(write(tmp_path / "large.zip", resealed(contents(packed) | large), compression=zipfile.ZIP_DEFLATED))
    with pytest.raises(InputError, match="not compressed with deflate"):
        find_bundle(write(tmp_path / "other.zip", contents(packed), compression=zipfile.ZIP_BZIP2))
    assert not cache.exists()
    write(bundle / "models/model.pt", large, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match="model.pt: holds more than 2 MB"):
        find_bundle(bundle)


def test_any_damage_gives_the_same_files_or_one_line(packed, tmp_path):
    whole, expected, draw, refused = packed.read_bytes(), contents(packed), random.Random(0), 0
    for number in range(90):
        damaged = bytearray(whole)
        if number % 10:  # mostly in the directory at the end, where a byte says most
            damaged[-draw.randrange(1, 1200 if number % 3 else len(whole))] ^= draw.randrange(1, 256)
        else:
            del damaged[draw.randrange(len(whole)) :]
        (tmp_path / "damaged.zip").write_bytes(damaged)
        try:
            assert files_in(find_bundle(tmp_path / "damaged.zip")) == expected
        except InputError as error:
            assert "damaged.zip: " in str(error) and "\n" not in str(error)
            refused += 1
    assert refused > 25
