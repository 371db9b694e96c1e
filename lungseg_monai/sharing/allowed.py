"""What a config from elsewhere may name.

A class or function belongs here only if no argument can make it import, evaluate, download, or touch a file. Any
argument that could is listed in ``FIXED_ARGUMENTS``.
"""

import re
from typing import Any

_OURS = {
    "evaluation.entries": ["list_entries"],
    "evaluation.handler": ["ScoreHandler"],
    "evaluation.supported": ["with_supports"],
    "inference.engine": ["SaveMask", "ScanEvaluator", "cases_in"],
    "inference.few_shot_engine": ["SaveFewShot"],
    "inference.few_shot_inferer": ["FewShotInferer"],
    "inference.inferer": ["SlabInferer"],
    "inference.precision": ["default_device"],
    "inference.supports": ["SupportReader"],
    "inference.weights": ["load_weights"],
    "inference.workflow": ["bundle_root", "check_settings", "raw_settings"],
    "networks.blocks.aff": ["AFF"],
    "networks.blocks.cbr": ["CBR"],
    "networks.blocks.fefp": ["FEFP"],
    "networks.blocks.ldc": ["LDC"],
    "networks.blocks.mpp": ["MPP"],
    "networks.blocks.pyconv": ["PyConv"],
    "networks.blocks.rr": ["RR", "Recombination", "SegSE"],
    "networks.blocks.sac": ["SAC"],
    "networks.blocks.ss_conv": ["SSConv"],
    "networks.compact_fss": ["CompactFSSNet"],
    "networks.dbfnet": ["DBFNet"],
    "networks.fss_net": ["FSSNet"],
    "networks.resnet_unet": ["ResNetUNet"],
    "networks.unet_plus_plus": ["UNetPlusPlus"],
    "training.datalist": ["load_datalist"],
    "training.dbf_loss": ["TverskyFocalLoss"],
    "training.episode_engines": ["EpisodeEvaluator", "EpisodeTrainer", "ExportFewShotBundle"],
    "training.episode_loss": ["EpisodeLoss"],
    "training.episode_slices": ["EpisodeSlices"],
    "training.episode_start": ["start_few_shot"],
    "training.episodes": ["Episodes", "UnlabelledEpisodes", "ValidationEpisodes"],
    "training.export": ["ExportBundle"],
    "training.foreground_loss": ["ForegroundLoss"],
    "training.progress": ["Progress"],
    "training.pseudo_labels": ["ProgressiveLabels", "TeacherLabels"],
    "training.ranks": ["join", "leave"],
    "training.resume": ["Resume"],
    "training.slices": ["DrawSampler", "SliceDataset"],
    "training.start": ["start_from"],
    "training.trainer": ["SliceTrainer"],
    "training.validation": ["SliceEvaluator"],
    "transforms.clean_lungs": ["CleanLungsd"],
    "transforms.crop": ["CropSlabsd"],
    "transforms.cut_mix": ["RandCutMixBatchd"],
    "transforms.enhanced_copy": ["AddEnhancedCopyd"],
    "transforms.fill_lung": ["RandFillLungBatchd"],
    "transforms.find_lungs": ["FindLungsd"],
    "transforms.gas": ["RandGasBatchd"],
    "transforms.in_painting": ["RandInPainting", "RandInPaintingd"],
    "transforms.load": ["LoadLabeld", "LoadScand"],
    "transforms.local_shuffle": ["RandLocalShuffle", "RandLocalShuffled"],
    "transforms.on_channels": ["RandOnChannelsd"],
    "transforms.out_painting": ["RandOutPainting", "RandOutPaintingd"],
    "transforms.remap": ["RandRemap", "RandRemapd"],
    "transforms.restore": ["RestoreMaskd"],
    "transforms.scanner": ["RandScannerBatchd"],
    "transforms.smooth": ["SmoothSlabsd"],
    "transforms.supports": ["FollowSupportsd", "LoadSupportsd", "PairSupportsd"],
    "transforms.warp": ["RandWarpBatchd"],
}
_MONAI = {
    "inferers": ["SimpleInferer", "SliceInferer", "SlidingWindowInferer"],
    "losses": ["DiceCELoss", "DiceFocalLoss", "DiceLoss", "FocalLoss", "TverskyLoss"],
    "networks.nets": ["AttentionUnet", "BasicUNet", "DynUNet", "FlexibleUNet", "SegResNet", "UNet"],
    "transforms": [
        *("Activationsd", "AsDiscreted", "Compose", "EnsureTyped", "NormalizeIntensityd", "ScaleIntensityRanged"),
        *("RandAdjustContrastd", "RandFlipd", "RandGaussianNoised", "RandScaleIntensityd", "RandShiftIntensityd"),
    ],
}

TARGETS = {
    *(f"lungseg_monai.{module}.{name}" for module, names in _OURS.items() for name in names),
    *(f"monai.{module}.{name}" for module, names in _MONAI.items() for name in names),
    *(name for names in _MONAI.values() for name in names),
    *("copy.deepcopy", "torch.optim.Adam", "torch.optim.AdamW", "torch.optim.SGD", "torch.utils.data.DataLoader"),
}

# The values that a key may have, the usual one first. None stands for null, and for an argument that is left out.
Fixed = dict[str, list[Any]]

_OWN_WEIGHTS = "$@bundle_root + '/models/model.pt'"

FIXED_SETTINGS: Fixed = {
    "bundle_root": [{"_target_": "lungseg_monai.inference.workflow.bundle_root"}],
    "cache_dir": ["$str(@output_dir) + '/cache'"],
    "dataset_dir": [None],
    "initial_weights": [None, _OWN_WEIGHTS],
    "lungs_bundle": ["lungs"],
    "output_dir": ["out", re.compile(r"runs/\w+")],
    "supports": [None],
    "weights": [_OWN_WEIGHTS],
}

_EXPORT: Fixed = {"bundle_root": ["@bundle_root"], "output_dir": ["@output_dir"]}
_LUNGS = ["@lungs_bundle", "lungs", None]

FIXED_ARGUMENTS: dict[str, Fixed] = {
    "EpisodeSlices": {"cache_dir": ["@cache_dir"]},
    "ExportBundle": _EXPORT,
    "ExportFewShotBundle": _EXPORT,
    "FindLungsd": {"bundle": _LUNGS},
    "FlexibleUNet": {"pretrained": [False, None]},
    "LoadSupportsd": {"supports": ["@supports", None]},
    "Progress": {"log_dir": ["$str(@output_dir) + '/logs'"]},
    "Resume": {"path": ["$str(@output_dir) + '/checkpoint.pt'"]},
    "SaveFewShot": {"output_dir": ["@output_dir"]},
    "SaveMask": {"output_dir": ["@output_dir"], "name": ["mask", re.compile(r"\w+")]},
    "ScoreHandler": {"output_dir": ["@output_dir"]},
    "SliceDataset": {"cache_dir": ["@cache_dir"]},
    "SupportReader": {"lungs_bundle": _LUNGS},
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
