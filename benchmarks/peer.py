"""The COVID-19-20 challenge's baseline, from MONAI's parts and with random weights: the peer for speed.

python benchmarks/peer.py DICOM_SERIES OUT

It reads through ITK, which the `test` extra installs.
"""

import sys
import time

import torch
from monai import transforms
from monai.inferers import SlidingWindowInferer
from monai.networks.nets import BasicUNet


def main(scan: str, output: str) -> None:
    torch.manual_seed(0)
    network = BasicUNet(spatial_dims=3, in_channels=1, out_channels=2, features=(32, 32, 64, 128, 256, 32)).eval()
    inferer = SlidingWindowInferer((192, 192, 16), sw_batch_size=2, overlap=0.5, mode="gaussian")
    prepare = transforms.Compose(
        [
            transforms.LoadImaged("image", reader="ITKReader", ensure_channel_first=True),
            transforms.Orientationd("image", axcodes="LPS", labels=(("L", "R"), ("P", "A"), ("I", "S"))),
            transforms.Spacingd("image", pixdim=(1.25, 1.25, 5.0), mode="bilinear", dtype=torch.float32),
            transforms.ScaleIntensityRanged("image", a_min=-1000, a_max=500, b_min=0, b_max=1, clip=True),
        ]
    )
    finish = transforms.Compose(
        [
            transforms.AsDiscreted("mask", argmax=True),
            transforms.Invertd("mask", prepare, orig_keys="image", nearest_interp=True),
            transforms.SaveImaged("mask", output_dir=output, output_dtype="uint8", resample=False, print_log=False),
        ]
    )
    has_bf16 = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()

    start = time.perf_counter()
    case = prepare({"image": scan})
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=has_bf16):
        logits = inferer(case["image"][None], network)
    finish(case | {"mask": logits[0].float()})
    print(f"the scan took {time.perf_counter() - start:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
