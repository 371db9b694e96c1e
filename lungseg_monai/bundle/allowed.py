"""What a config from elsewhere may name.

A class or function belongs here only if no argument can make it import, evaluate, download, or touch a file. Any
argument that could is listed in ``FIXED_ARGUMENTS``.
"""

import re
from typing import Any

_OURS = {
    "bundle": """
        InferenceConfig build_network load_weights
    """,
    "datasets": """
        load_datalist
    """,
    "evaluation": """
        ScoreHandler list_entries with_supports
    """,
    "inference": """
        CheckScand FewShotInferer FindLungsd FollowSupportsd LoadSupportsd PairSupportsd SaveAnatomy SaveFewShot
        SaveMask SavePose ScanEvaluator SlabInferer SupportReader TurningInferer VolumeInferer VotePosed cases_in
        FillOutlinesd default_device
    """,
    "networks": """
        ChestNet CompactFSSNet ConvNeXtUNet DBFNet FSSNet LobesNet PoseNet ResNetUNet UNetPlusPlus VolumeUNet
    """,
    "networks.blocks": """
        AFF CBR FEFP LDC MPP PyConv RR Recombination SAC SSConv SegSE
    """,
    "training": """
        DrawOverlays DrawSampler EpisodeEvaluator EpisodeLoss EpisodeSlices EpisodeTrainer Episodes ExportBundle
        ForegroundLoss Muon PoseEvaluator ProgressiveLabels Resume ScanDataset SliceEvaluator SliceTrainer
        TeacherLabels TverskyFocalLoss UnlabelledEpisodes ValidationEpisodes VolumeLoss join leave rank
        start_few_shot start_from
    """,
    "transforms": """
        AddEnhancedCopyd CleanChestd CleanLungsd CropCubed CropSlabsd CropVolumed FillSolidLungd LoadLabeld
        LoadScand RandAcquisitionBatchd RandCutMixBatchd RandFillLungBatchd RandGasBatchd RandGasPocketsBatchd
        RandInPainting RandInPaintingd RandLocalShuffle RandLocalShuffled RandOnChannelsd RandOpacityBatchd
        RandOutPainting RandOutPaintingd RandPartialViewBatchd RandPleuraBatchd RandPoseBatchd RandRemap RandRemapd
        RandScannerBatchd RandTableBatchd RandViewBatchd RandWarpBatchd RestoreChestd RestoreLobesd RestoreMaskd
        SmoothSlabsd
    """,
}
EXPORTS = {package: names.split() for package, names in _OURS.items()}
_MONAI = {
    "handlers": ["StatsHandler", "TensorBoardStatsHandler", "ValidationHandler"],
    "inferers": ["SimpleInferer", "SliceInferer", "SlidingWindowInferer"],
    "losses": ["DiceCELoss", "DiceFocalLoss", "DiceLoss", "FocalLoss", "TverskyLoss"],
    "networks.nets": ["AttentionUnet", "BasicUNet", "DynUNet", "FlexibleUNet", "SegResNet", "UNet"],
    "transforms": [
        *("Activationsd", "AsDiscreted", "Compose", "EnsureTyped", "NormalizeIntensityd", "ScaleIntensityRanged"),
        *("RandAdjustContrastd", "RandFlipd", "RandGaussianNoised", "RandScaleIntensityd", "RandShiftIntensityd"),
    ],
}

TARGETS = {
    *(f"lungseg_monai.{module}.{name}" for module, names in EXPORTS.items() for name in names),
    *(f"monai.{module}.{name}" for module, names in _MONAI.items() for name in names),
    *(name for names in _MONAI.values() for name in names),
    *("torch.optim.Adam", "torch.optim.AdamW", "torch.optim.SGD", "torch.optim.swa_utils.AveragedModel"),
    *("torch.nn.CrossEntropyLoss", "torch.utils.data.DataLoader", "torch.utils.tensorboard.SummaryWriter"),
}

LAUNCH = {"_target_": "lungseg_monai.bundle.Launch", "metadata": "@_meta_"}
ROOT = "$@launch.root"
BUILD_NETWORK = {"_target_": "lungseg_monai.bundle.build_network", "model": "@model", "settings": "@model_settings"}


def from_model(name: str) -> str:
    """How a train config refers to a setting of the inference config."""
    return f"$@model['{name}']"


# The values that a key may have, the usual one first. None stands for null, and for an argument that is left out.
Fixed = dict[str, list[Any]]

_OWN_WEIGHTS = "$@bundle_root + '/models/model.pt'"
OWN_CALIBRATION = "$@bundle_root + '/models/int8.json'"

FIXED_SETTINGS: Fixed = {
    "bundle_root": [ROOT],
    "cache_dir": ["$str(@output_dir) + '/cache'"],
    "dataset_dir": [None],
    "initial_weights": [None, _OWN_WEIGHTS],
    "launch": [LAUNCH],
    "lungs_bundle": [None, "lungs"],
    "output_dir": ["out", re.compile(r"runs/\w+")],
    "supports": [None],
    "weights": [_OWN_WEIGHTS],
}

_CHECKPOINT = "$str(@output_dir) + '/checkpoint.pt'"
_LUNGS = ["@lungs_bundle", "lungs", None]

FIXED_ARGUMENTS: dict[str, Fixed] = {
    "EpisodeSlices": {"cache_dir": ["@cache_dir"]},
    "ExportBundle": {"launch": ["@launch"], "bundle_root": ["@bundle_root"], "output_dir": ["@output_dir"]},
    "FindLungsd": {"bundle": _LUNGS},
    "FlexibleUNet": {"pretrained": [False, None]},
    "InferenceConfig": {
        "bundle_root": ["@bundle_root"],
        "metadata": ["@_meta_"],
        "checkpoint": [None, _CHECKPOINT],
        "shipped": [None, re.compile(r"\w+")],
    },
    "LoadSupportsd": {"supports": ["@supports", None]},
    "Resume": {"path": [_CHECKPOINT]},
    "SaveAnatomy": {"output_dir": ["@output_dir"], "bundle_root": ["@bundle_root"]},
    "SaveFewShot": {"output_dir": ["@output_dir"]},
    "SaveMask": {"output_dir": ["@output_dir"], "name": ["mask", re.compile(r"\w+")]},
    "SavePose": {"output_dir": ["@output_dir"]},
    "ScanDataset": {"cache_dir": ["@cache_dir"]},
    "ScoreHandler": {"output_dir": ["@output_dir"]},
    "SlabInferer": {"calibration": [OWN_CALIBRATION, None]},
    "SummaryWriter": {"log_dir": ["$str(@output_dir) + '/logs'"]},
    "SupportReader": {"lungs_bundle": _LUNGS},
    "TensorBoardStatsHandler": {"summary_writer": ["@writer"], "log_dir": [None]},
    "VolumeInferer": {"calibration": [OWN_CALIBRATION, None]},
    "cases_in": {"inputs": ["@dataset_dir"]},
    "list_entries": {"dataset_dir": ["@dataset_dir"]},
    "load_datalist": {"dataset_dir": ["@dataset_dir"], "_mode_": [None, "callable"]},
    "load_weights": {"path": ["@weights", _OWN_WEIGHTS]},
    "start_few_shot": {"weights": ["@initial_weights", None]},
    "start_from": {"weights": ["@initial_weights", None]},
    "with_supports": {"cases": ["@dataset"], "pool": ["@pool"], "reader": ["@support_reader"]},
}

# Python's logging evaluates a handler's `class`, `args` and `kwargs`.
LOGGING_LINE = re.compile(
    r"|[#;].*|\[\w+\]|(format|datefmt) *=.*|(keys|level|handlers|qualname|propagate|formatter) *=[\w., ]*"
    r"|class *= *StreamHandler|args *= *\(sys\.std(out|err),\)"
)
