"""The one place that asks XLA's CPU back end for something experimental."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

TESTED_VERSIONS = ((0, 10), (0, 11))


def as_one_kernel(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Has the CPU compile `loop` whole, where it would dispatch each step op by op.

    Results do not depend on it. Wrap only an innermost loop of elementwise work, slices and
    gathers, and pass it no constants: XLA has aborted on larger programs.
    """
    if jax.default_backend() != "cpu" or jax.__version_info__[:2] not in TESTED_VERSIONS:
        return loop
    return lambda *args: set_xla_metadata(
        jax.jit(loop)(*args), xla_cpu_small_call="true", inlineable="false"
    )
