"""Running one study as several processes, on one host or many."""

import json
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

_MESSAGE_BYTES = 1 << 14
_DETECTION_SECONDS = 300


def connect(coordinator: str, *, num_processes: int, process_id: int) -> None:
    """Joins the other processes. Process 0 listens on the coordinator's address, and no other.

    With "auto", JAX reads all three values from the cluster (Cloud TPU, Slurm or Open MPI).
    """
    if not coordinator:
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    devices = None
    if coordinator == "auto":
        coordinator, num_processes, process_id, devices = _detect_cluster()
    jax.distributed.initialize(
        coordinator,
        num_processes,
        process_id,
        local_device_ids=devices,
        coordinator_bind_address=coordinator,
        cluster_detection_method="deactivate",
    )


def _detect_cluster() -> tuple[str, int, int, Sequence[int] | None]:
    """What `jax.distributed.initialize()` would detect, but all GPUs for a host's only process.

    That call would listen on every interface, and JAX has no public way to learn the address first.
    """
    from jax._src.clusters import ClusterEnv

    address, count, index, devices = ClusterEnv.auto_detect_unset_distributed_params(
        None, None, None, None, None, _DETECTION_SECONDS
    )
    if address is None or count is None or index is None:
        raise ValueError(
            "--coordinator=auto found no cluster; pass HOST:PORT, --num_processes and --process_id"
        )
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ:
        alone = os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    else:
        alone = os.environ.get("SLURM_STEP_NUM_NODES") == str(count)
    return address, count, index, None if alone else devices


def is_first() -> bool:
    """Whether this process is the one that writes files and talks to the user."""
    return jax.process_index() == 0


def share(value: Any) -> Any:
    """The first process's value, which is small and fits JSON. Every process must call this."""
    if jax.process_count() == 1:
        return value
    message = np.frombuffer(json.dumps(value).encode().ljust(_MESSAGE_BYTES), np.uint8)
    return json.loads(multihost_utils.broadcast_one_to_all(message).astype(np.uint8).tobytes())
