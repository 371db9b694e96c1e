import torch

from lungseg_monai.inference import precision


def test_the_cpu_takes_over_from_a_gpu_that_has_no_kernels(monkeypatch, caplog):
    def no_kernel(*_args, **_options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(precision, "_gpu_works", precision._gpu_works.__wrapped__)  # Leaves the cache as it is.

    assert precision.default_device() == torch.device("cpu")
    (warning,) = caplog.messages
    assert "no kernel image" in warning and "\n" not in warning
