"""MONAI Label's folder of scans, which checks each submitted label and files it for the models that it teaches."""

import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.datastore.local import LocalDatastore

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.core.scan import Scan
from lungseg_monai.evaluation.case import values_in
from lungseg_monai.label_app.choice import TRAINED
from lungseg_monai.label_app.dicom_folders import as_one_file, holds_dicom
from lungseg_monai.label_app.mask_files import temporary_mask
from lungseg_monai.label_app.paths import check_tag
from lungseg_monai.label_app.segments import is_binary, segment_names, split_by_names, tag_by_shape
from lungseg_monai.label_app.served import Served
from lungseg_monai.label_app.volume_names import Viewer, possible_ids, remembered, scan_digest
from lungseg_monai.scans.masks import read_mask

FINAL = "final"
PATTERNS = ("*.nii.gz", "*.nii", "*.nrrd", "*.mha", "*.png", "*.jpg", "*.jpeg")
logger = logging.getLogger(__name__)


class Studies(LocalDatastore):
    """``labels/final`` holds what was submitted, and ``labels/<a model's tag>`` what that model learns from.

    Background tasks are other processes with their own copy of the index, so it is read again before each change.
    """

    def __init__(self, folder: str, models: Sequence[Served]) -> None:
        self.models = [model for model in models if model.labels]
        self.classes = {model.tag: model.labels for model in self.models}
        self.folder = Path(folder)
        super().__init__(folder, extensions=PATTERNS)

    def _list_files(self, path: str, patterns: Sequence[str]) -> dict[str, str]:
        """With DICOM folders, and without hidden files, such as the ``._`` twin that macOS leaves beside each scan."""
        names = list(super()._list_files(path, patterns))
        if Path(path) == self.folder:
            taken = {"labels", TRAINED, *self.list_images(), *(self._to_id(name)[0] for name in names)}
            others = (name for name in os.listdir(path) if name not in taken and not name.startswith("."))
            names += [name for name in others if holds_dicom(self.folder / name)]
        return {name: name for name in names if not name.startswith(".")}

    def _to_id(self, file: str) -> tuple[str, str]:
        return (file, "") if (self.folder / file).is_dir() else super()._to_id(file)

    def viewer(self, client: object) -> AbstractContextManager[Viewer]:
        return remembered(self.folder / TRAINED / ".server" / "viewers.json", client)

    def read(self, image_id: str) -> Scan:
        return self.models[0].read(self.scan_path(image_id))

    def viewable(self, image_id: str) -> Path:
        """The scan as one file."""
        path = Path(self.scan_path(image_id))
        return as_one_file(path, self.models[0].read) if path.is_dir() else path

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        """3D Slicer opens ``path`` if it can, and otherwise downloads the scan as ``name``."""
        info = super().get_image_info(image_id)
        if os.path.isdir(info.get("path", "")):
            file = self.viewable(image_id)
            info |= {"path": str(file), "name": file.name}
        return info

    def remove_image(self, image_id: str) -> None:
        if os.path.isdir(self.scan_path(image_id)):
            raise InputError(f"{image_id}: is a DICOM folder, which the server never deletes; move it away yourself.")
        super().remove_image(image_id)

    def scan_path(self, image_id: str) -> str:
        if not (path := self.get_image_uri(image_id)):
            raise InputError(f"{image_id}: is no scan in the studies folder; give a file's name without its extension.")
        return path

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        """``image_id`` is only the viewer's name for it. No scan is replaced, and none is stored twice under a name."""
        digest = scan_digest(self.models[0].read(image_filename))
        taken = {image.casefold(): image for image in self.list_images()}
        for own in possible_ids(image_id, digest):
            if own.casefold() not in taken:
                super().add_image(own, image_filename, image_info)
                break
            if self._has_digest(own := taken[own.casefold()], digest):
                break
        else:
            raise InputError(f"{own}: the studies folder has another scan of that name; rename that file.")
        if "client_id" in image_info:
            with self.viewer(image_info["client_id"]) as viewer:
                viewer.uploaded(image_id, own, digest)
        return own

    def _has_digest(self, image_id: str, digest: str) -> bool:
        try:
            return scan_digest(self.read(image_id)) == digest
        except InputError:
            return False

    def _fits(self, label: str, image_id: str) -> bool:
        try:
            read_mask(label, self.read(image_id))
        except InputError:
            return False
        return True

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if "client_id" not in label_info:
            return self._submit(image_id, label_filename, label_tag, label_info)
        with self.viewer(label_info["client_id"]) as viewer:
            if label_info.get("label_info"):  # as from 3D Slicer
                viewer.place_label(
                    image_id,
                    fits=lambda image: self._fits(label_filename, image),
                    is_labelled=lambda image: bool(self.get_label_uri(image, FINAL)),
                )
            label_id = self._submit(viewer.scan_of(image_id), label_filename, label_tag, label_info)
            viewer.moved_on()
        return label_id

    def _submit(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        self.scan_path(image_id)
        check_tag(label_tag)
        if label_tag == FINAL or label_tag in self.classes:
            tags = self._file_for_models(image_id, label_filename, label_tag, label_info)
            label_tag, label_info = FINAL, label_info | {"trains": [m.name for m in self.models if m.tag in tags]}
        return self._save(image_id, label_filename, label_tag, label_info)

    def remove_label(self, label_id: str, label_tag: str) -> None:
        """A final label takes with it what was made from it."""
        for tag in [*self.classes, FINAL] if label_tag == FINAL else [label_tag]:
            super().remove_label(label_id, tag)

    def labelled(self, tag: str) -> dict[str, Path]:
        """The label files with that tag, by scan."""
        return {image: Path(path) for image in sorted(self.list_images()) if (path := self.get_label_uri(image, tag))}

    def unfiled(self) -> dict[str, Path]:
        """The labels that were copied into ``labels/final``, or submitted to another app."""
        return {
            image: path
            for image, path in self.labelled(FINAL).items()
            if "trains" not in self.get_label_info(image, FINAL)
            and self.classes.keys().isdisjoint(self.get_labels_by_image_id(image))
        }

    def file_the_rest(self) -> None:
        for image, path in self.unfiled().items():
            try:
                self._file_for_models(image, str(path), FINAL, self.get_label_info(image, FINAL))
            except InputError as error:
                logger.warning("Not used for training: %s", error)

    def _file_for_models(self, image_id: str, path: str, tag: str, info: dict[str, Any]) -> set[str]:
        scan = self.read(image_id)
        masks = self._split(scan, path, tag, info.get("label_info"))
        for own_tag, mask in masks.items():
            file = temporary_mask(mask, scan.grid, self.classes[own_tag])
            self._save(image_id, file, own_tag, {})
            os.unlink(file)
        return set(masks)

    def _split(self, scan: Scan, path: str, tag: str, label_info: Any) -> dict[str, np.ndarray]:
        shown = f"The label of {scan.name}"
        if label_info and path.endswith(".seg.nrrd"):
            raise InputError(f"{shown}: a .seg.nrrd file does not follow label_info; send .nii.gz or .nrrd.")
        label = read_mask(path, scan)
        if label_info:
            classes = self.classes if tag == FINAL else {tag: self.classes[tag]}
            return split_by_names(label, segment_names(label_info, values_in(label), shown), classes)
        if tag == FINAL:
            case = open_bundle("lungs", self.models[0].device).run({"image": scan})
            tag = tag_by_shape(label, scan.grid.take(case["mask"], case["scan"].grid), shown)
        if stray := values_in(label) - {*self.classes[tag], UNKNOWN_CLASS}:
            raise InputError(
                f"{shown}: holds the values {sorted(stray)}, but {tag} has {self.classes[tag]}; use those."
            )
        return {tag: label * np.uint8(UNKNOWN_CLASS) if is_binary(label, tag) else label}

    def _save(self, image_id: str, path: str, tag: str, info: dict[str, Any]) -> str:
        self.refresh()
        before = self.get_label_uri(image_id, tag)
        label_id = super().save_label(image_id, path, tag, info)
        if before and before != self.get_label_uri(image_id, tag):  # It had another extension.
            os.unlink(before)
        return label_id
