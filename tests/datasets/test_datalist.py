import json
from pathlib import Path

import pydicom
import pytest

from lungseg_monai.core.errors import InputError
from lungseg_monai.datasets.datalist import load_datalist

_A = '{"image": "images/a.png", "label": "labels/a.png"}'


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def pairs(root, names):
    return make(root, *(f"{folder}/{name}.png" for name in names for folder in ("images", "labels")))


def images(entries):
    return sorted(Path(entry["image"]).name for entry in entries)


def test_folders_are_matched_by_name_whatever_the_format(tmp_path):
    make(tmp_path, "images/a.1.nii.gz", "labels/a.1.seg.nrrd", "lungs/a.1.nii", "images/b/1", "labels/b.dcm")
    make(tmp_path, "images/.DS_Store", "labels/Thumbs.db", "unlabelled/c.mhd", "unlabelled/c.raw")
    first, second = load_datalist(tmp_path, "all")
    assert first == {
        "image": str(tmp_path / "images/a.1.nii.gz"),
        "label": str(tmp_path / "labels/a.1.seg.nrrd"),
        "lungs": str(tmp_path / "lungs/a.1.nii"),
        "patient": "a.1",
    }
    assert second == {"image": str(tmp_path / "images/b"), "label": str(tmp_path / "labels/b.dcm"), "patient": "b"}
    assert images(load_datalist(tmp_path, "unlabelled")) == ["c.mhd"]
    assert len(load_datalist(tmp_path, "training")) == len(load_datalist(tmp_path, "validation")) == 1


def test_lung_masks_can_be_the_labels(tmp_path):
    make(tmp_path, "images/a.png", "lungs/a.png")
    assert load_datalist(tmp_path, "all", label="lungs")[0]["label"] == str(tmp_path / "lungs/a.png")


def test_every_fault_is_reported_in_one_line(tmp_path):
    make(pairs(tmp_path, "ab"), "images/c.png", "images/d.png", "labels/e.png", "lungs/f.png", "labels/a.nii")
    with pytest.raises(InputError) as error:
        load_datalist(tmp_path, "training")
    assert "\n" not in str(error.value)
    for name in ("images/c.png", "images/d.png", "labels/e.png", "lungs/f.png", "a.nii"):
        assert name in str(error.value)


@pytest.mark.parametrize("seed", range(5))
def test_no_patient_is_on_both_sides(tmp_path, seed):
    make(pairs(tmp_path, range(30)), *(f"unlabelled/{n}.png" for n in range(30, 40)))
    rows = "".join(f"{n}.png, p{n % 10}\r\n" for n in range(40))
    (tmp_path / "patients.csv").write_text("Name,Patient\r\n" + rows, encoding="utf-8-sig")
    training, validation, unlabelled = (
        load_datalist(tmp_path, section, seed=seed) for section in ("training", "validation", "unlabelled")
    )
    assert (len(training), len(validation), len(unlabelled)) == (24, 6, 8)
    assert not {entry["patient"] for entry in training + unlabelled} & {entry["patient"] for entry in validation}


def test_dicom_scans_of_one_patient_stay_together_and_the_id_is_hidden(tmp_path):
    for name, patient in [("a", "SECRET1"), ("b", "SECRET1"), ("c", "SECRET2")]:
        make(tmp_path, f"images/{name}/0.txt", f"labels/{name}.nii.gz")
        header = pydicom.Dataset()
        header.PatientID, header.SOPClassUID, header.SOPInstanceUID = patient, pydicom.uid.CTImageStorage, "1.2"
        header.save_as(tmp_path / "images" / name / "1", implicit_vr=True, enforce_file_format=True)
    a, b, c = (entry["patient"] for entry in load_datalist(tmp_path, "all"))
    assert a == b != c
    assert "SECRET" not in a + c


def test_decathlon_lists_keep_their_sections_and_keys(tmp_path):
    make(tmp_path, *(f"{name}.png" for name in "abcdl"))
    content = {
        "training": [{"image": "./a.png", "label": "l.png", "patient": 0, "weight": 2}],
        "validation": [{"image": "b.png", "label": "l.png"}],
        "test": ["c.png"],
        "unlabelled": ["d.png"],
    }
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    assert load_datalist(tmp_path, "training") == [
        {"image": str(tmp_path / "a.png"), "label": str(tmp_path / "l.png"), "patient": "0", "weight": 2}
    ]
    assert images(load_datalist(tmp_path / "dataset.json", "all")) == ["a.png", "b.png"]
    assert images(load_datalist(tmp_path, "unlabelled")) == ["d.png"]
    (tmp_path / "b.png").unlink()
    with pytest.raises(InputError, match="b.png does not exist"):
        load_datalist(tmp_path, "training")


def test_nnunet_layout(tmp_path):
    make(tmp_path, "imagesTr/a_0000.nii.gz", "labelsTr/a.nii.gz", "imagesTs/b_0000.nii.gz", "labelsTs/b.nii.gz")
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "CT"}, "numTraining": 1}')
    assert images(load_datalist(tmp_path, "training", validation_fraction=0)) == ["a_0000.nii.gz"]
    assert images(load_datalist(tmp_path, "test")) == ["b_0000.nii.gz"]


def test_the_benchmark_keeps_its_test_slices_out_of_training(data):
    sizes = [len(load_datalist(data / "medseg", section)) for section in ("training", "validation", "test", "all")]
    assert sizes == [45, 5, 48, 100]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "", "fewer than two patients"),
        ("dataset.json", "{", "not valid JSON"),
        ("dataset.json", '{"training": [{"image": "images/a.png"}]}', 'needs one path as "label"'),
        ("patients.csv", "name,person\na,1", 'no "patient" column'),
        ("patients.csv", "name,patient,split\na,1,test\na.png,1,train", "lists a twice"),
        ("patients.csv", "name,patient,split\na,1,trian", "has the split 'trian'"),
        ("dataset.json", '{"train": [], "held": [{"image": "images/a.png"}]}', 'the list "held"'),
        ("dataset.json", f'{{"train": [{_A}], "test": [{_A}]}}', "both training and test"),
        ("dataset.json", f'{{"train": [{_A}], "test": ["./images/a.png"]}}', "both training and test"),
        ("dataset.json", f'{{"train": [{_A}], "val": [{_A}]}}', "both training and validation"),
        ("patients.csv", "name,patient\nb,1", "lacks a"),
    ],
)
def test_refusals(tmp_path, name, text, message):
    (pairs(tmp_path, "a") / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_datalist(tmp_path, "training")


def split(root):
    return [
        [(Path(entry["image"]).stem, entry["patient"]) for entry in load_datalist(root, section)]
        for section in ("training", "validation", "test")
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "text",
    [
        "name,patient,split\n001,Müller,train\n002,b,val\nJosé,c,test",
        "Patient list,,\n\nName,Patient ID,Split\r\n1,Müller,Training\r\n2,b,valid\r\n,,\r\nJosé,c,Testing\r\n",
        ",split,patient,study\n1,TEST,c,José\n2,train,Müller,001\n3,Validation,b,002.png",
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, text, delimiter, encoding):
    (pairs(tmp_path, ["001", "002", "José"]) / "patients.csv").write_bytes(
        text.replace(",", delimiter).encode(encoding)
    )
    assert split(tmp_path) == [[("001", "Müller")], [("002", "b")], [("José", "c")]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_other_spellings_of_a_datalists_sections(tmp_path, encoding):
    content = {
        key: [{"image": f"images/{name}.png", "label": f"labels/{name}.png"}]
        for key, name in zip(["train", "val", "Testing"], "abé", strict=True)
    }
    (pairs(tmp_path, "abé") / "dataset.json").write_text(json.dumps(content, ensure_ascii=False), encoding=encoding)
    assert split(tmp_path) == [[("a", "a")], [("b", "b")], [("é", "é")]]


def test_a_copy_of_a_training_scan_is_no_test_case_but_a_namesake_is(tmp_path):
    make(tmp_path, "imagesTr/a_0000.nii", "labelsTr/a.nii", "imagesTs/a_0000.nii", "labelsTs/a.nii")
    with pytest.raises(InputError, match="both training and test"):
        load_datalist(tmp_path, "test")
    (tmp_path / "imagesTs/a_0000.nii").write_text("another scan")
    assert len(load_datalist(tmp_path, "test")) == 1


def listed(root, **sections):
    """A Decathlon datalist, in which a name's first letter is its patient."""
    pairs(root, [name for names in sections.values() for name in names])
    content = {
        section: [
            {"image": f"images/{name}.png", "patient": name[0]}
            | ({} if section == "unlabelled" else {"label": f"labels/{name}.png"})
            | ({"weight": 0.1} if section == "training" else {})
            for name in names
        ]
        for section, names in sections.items()
    }
    (root / "dataset.json").write_text(json.dumps(content))
    return root


def test_folds_hold_out_each_patient_once_with_their_unlabelled_scans(tmp_path):
    listed(
        tmp_path, training=["a1", "a2", "a3", "b1", "b2", "c", "d", "e"], validation="f", test="g", unlabelled=["a9"]
    )
    held_out = []
    for fold in (1, 2, 3):
        training, validation, unlabelled = (
            load_datalist(tmp_path, section, folds=3, fold=fold) for section in ("training", "validation", "unlabelled")
        )
        assert (len(training), len(validation)) == (6, 3)
        assert {entry["patient"] for entry in validation}.isdisjoint(
            entry["patient"] for entry in training + unlabelled
        )
        assert len(unlabelled) == ("a1.png" in images(training))
        assert {entry["weight"] for entry in training} == {0.1}  # or f would be drawn ten times as often
        held_out += validation
    assert images(held_out) == [f"{name}.png" for name in ("a1", "a2", "a3", "b1", "b2", "c", "d", "e", "f")]


@pytest.mark.parametrize(("folds", "fold"), [(2, 0), (2, 3), (1, 1), (2, None), (None, 1), ("2", 1), (3, 1)])
def test_a_fold_that_cannot_exist_is_refused(tmp_path, folds, fold):
    with pytest.raises(InputError, match="folds"):
        load_datalist(pairs(tmp_path, "ab"), "training", folds=folds, fold=fold)
