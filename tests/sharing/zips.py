"""Packed bundles, changed after the fact."""

import hashlib
import json
import zipfile


def contents(path):
    """A packed bundle's files, by their paths inside its folder."""
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def write(path, files, prefix="model/", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(prefix + name, content)
    return path


def resealed(files, **fields):
    """The same files with a manifest that matches them."""
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items() if name != "manifest.json"}
    return files | {"manifest.json": json.dumps(json.loads(files["manifest.json"]) | {"files": sums} | fields).encode()}
