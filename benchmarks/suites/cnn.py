"""The paper's CNN in float32 and bfloat16, beside PyTorch with channels last and fused Adam.

Both use every core, or else the GPU, where both multiply in TensorFloat-32. The rows in
bfloat16 have `half_precision` beside PyTorch's autocast, and need a CPU that multiplies it.
"""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np
import optax
import torch
from flax import nnx
from torch import nn

from benchmarks import timing
from halftone_jax import sharding
from halftone_jax.core import cores
from halftone_jax.models import cnn, training

BATCH, STEPS, INFERENCE_PATCHES = 200, 30, 5120


def comparisons(photos: Path | None) -> Iterator[timing.Comparison]:
    """In a new process, because JAX fixes its CPU devices when it starts."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for half in (False, True) if _has_bfloat16() else (False,):
            yield from pool.submit(_compare, half).result()


def _has_bfloat16() -> bool:
    has = torch.cpu.get_capabilities()
    return not torch.cuda.is_available() and any(has.get(n) for n in ("avx512_bf16", "bf16"))


def _compare(half: bool) -> list[timing.Comparison]:
    devices = max(n for n in range(1, cores.COUNT + 1) if BATCH % n == 0)
    jax.config.update("jax_num_cpu_devices", devices)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    if device == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    random = np.random.default_rng(0)
    patches = random.integers(0, 2, (INFERENCE_PATCHES, 32, 32), dtype=bool)
    batch_at = training.shuffled_batches(
        (patches, random.integers(0, 24, len(patches))), size=BATCH, seed=0
    )

    model = cnn.CNN(half_precision=half, rngs=nnx.Rngs(0))
    reports = training.train(
        model,
        optax.adam(1e-4),
        cnn.cross_entropy,
        batch_at,
        steps=1000 * STEPS,
        report_every=STEPS,
        steps_per_call=STEPS,
    )
    logits = sharding.batched(lambda patches, model: model(patches), size=128)

    peer = torch_network().to(device)
    adam = torch.optim.Adam(peer.parameters(), 1e-4, fused=True)

    def torch_logits(patches: np.ndarray) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=half):
            return peer(2 * torch.from_numpy(patches).to(device)[:, None].float() - 1)

    def torch_train() -> None:
        for pixels, labels in map(batch_at, range(STEPS)):
            adam.zero_grad()
            targets = torch.from_numpy(labels).to(device)
            loss = nn.functional.cross_entropy(torch_logits(pixels), targets)
            loss.backward()
            adam.step()
        loss.item()  # A GPU works in the background.

    @torch.inference_mode()
    def torch_infer() -> None:
        for chunk in np.split(patches, len(patches) // 128):
            torch_logits(chunk).cpu()

    work = "CNN in bfloat16," if half else "CNN"
    return [
        timing.compare(
            f"{work} training, {STEPS} steps of {BATCH}",
            lambda: next(reports),
            {"PyTorch": torch_train},
            rounds=3,
        ),
        timing.compare(
            f"{work} inference, {len(patches):,} patches",
            lambda: logits(patches, model),
            {"PyTorch": torch_infer},
        ),
    ]


def torch_network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in (1, 32), (32, 32), (32, 64):
        layers += [nn.Conv2d(inputs, outputs, 3), nn.ReLU(inplace=True)]
    dense = [nn.Linear(26 * 26 * 64, 128), nn.ReLU(inplace=True), nn.Linear(128, 24)]
    network = nn.Sequential(*layers, _FlattenChannelsLast(), *dense)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class _FlattenChannelsLast(nn.Module):
    """Flattens in the order of memory, which saves a copy."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)
