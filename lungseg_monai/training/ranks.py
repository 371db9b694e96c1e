"""What training needs to know of its fellow processes under torchrun."""

import os

import torch
import torch.distributed as dist


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def join() -> torch.device:
    """Joins torchrun's process group, and returns this process's device."""
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group(dist.get_default_backend_for_device(device))
    return device


def leave() -> None:
    dist.barrier()
    dist.destroy_process_group()


def agree(value: float, device: torch.device) -> float:
    """The first process's ``value``, so that clocks that differ cannot make the processes part ways."""
    if not dist.is_initialized():
        return value
    shared = torch.tensor(value, dtype=torch.float64, device=device)
    dist.broadcast(shared, src=0)
    return shared.item()
