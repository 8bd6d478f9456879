"""The one place that asks XLA's CPU back end for something experimental."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

TESTED_VERSIONS = ((0, 10), (0, 11))


def as_one_kernel(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Has the CPU compile `loop` whole, where it would dispatch each step op by op.

    Results do not depend on it. Wrap only an innermost loop of elementwise work, slices and
    gathers, with all its arrays as arguments: XLA has failed to compile larger programs.
    """
    if jax.default_backend() != "cpu" or jax.__version_info__[:2] not in TESTED_VERSIONS:
        return loop

    # XLA aborts the process if such a kernel has an argument that it never reads, as happens when
    # it folds a constant in or simplifies a use away. So hide the constants, and read everything.
    def reading_everything(*args: Any) -> Any:
        return loop(*args), [leaf.ravel()[:1] for leaf in jax.tree.leaves(args)]

    def kernel(*args: Any) -> Any:
        results = jax.jit(reading_everything)(*lax.optimization_barrier(args))
        marked = set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier(marked)[0]

    return kernel
