"""Running one study as several processes, on one host or many."""

import json
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

_MESSAGE_BYTES = 1 << 14


def connect(coordinator: str, *, num_processes: int, process_id: int) -> None:
    """Joins the other processes. Process 0 listens on the coordinator's address, and no other.

    With "auto", JAX reads all three values from the cluster (Cloud TPU, Slurm or Open MPI).
    """
    if coordinator == "auto":
        jax.distributed.initialize()
    elif coordinator:
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            coordinator_bind_address=coordinator,
            cluster_detection_method="deactivate",
        )


def is_first() -> bool:
    """Whether this process is the one that writes files and talks to the user."""
    return jax.process_index() == 0


def share(value: Any) -> Any:
    """The first process's value, which is small and fits JSON. Every process must call this."""
    if jax.process_count() == 1:
        return value
    message = np.frombuffer(json.dumps(value).encode().ljust(_MESSAGE_BYTES), np.uint8)
    return json.loads(multihost_utils.broadcast_one_to_all(message).astype(np.uint8).tobytes())
