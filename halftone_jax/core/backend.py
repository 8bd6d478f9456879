"""How work is cut up for the back end at hand. No other module knows a cache size or lane count.

A CPU wants steps that fill its vectors and stay in its cache. An accelerator pays microseconds to
start any step, so it wants few and large ones, up to a cap on memory. Results are the same.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax


class Policy(NamedTuple):
    """Sizes for one kind of back end; by default, a CPU."""

    is_cpu: bool = True
    step_bytes: int = 1 << 20  # What one step of a loop may work on.
    call_bytes: int = 1 << 25  # What one compiled call may work on.
    vector: int = 8  # The 32-bit lanes in a vector.
    lanes: int = 128  # The most rows or tiles that a serial algorithm runs side by side.
    least_lanes: int = 48  # XLA unrolls a loop over fewer, and then does not vectorise it.
    scan_width: int = 384  # Up to this width, a full row scan beats a wavefront.
    strip_pixels: int = 900  # With fewer in a row of all images, strips lose too much on flats.
    run_price: int = 6  # A run of all strips costs as much as so many, one after another.
    thread_work: int = 1 << 20  # What is worth a thread, in pixels of Floyd-Steinberg.
    least_step: int = 0  # Work of fewer pixels in each serial step is left to the CPU.
    least_work: int = 0  # Less, in pixels of Floyd-Steinberg, is not worth the way to the device.
    pixel_bytes: int = 0  # The memory to allow for a pixel of a call's input, where it is scarce.

    def per_step(self, item_bytes: int) -> int:
        """How many items of this working size to take at once."""
        return max(1, self.step_bytes // item_bytes)

    def chunk(self, count: int, least: int, item_bytes: int) -> int:
        """The length to cut and pad so many items to: `least`, doubled as far as a step allows."""
        while least < count and 2 * least <= self.per_step(item_bytes):
            least *= 2
        return least


CPU = Policy()
ACCELERATOR = Policy(
    is_cpu=False,
    step_bytes=1 << 29,
    call_bytes=1 << 30,
    vector=32,
    lanes=1 << 20,
    scan_width=0,
    run_price=0,
    least_step=1 << 14,
    least_work=1 << 20,
    pixel_bytes=16,
)

assuming = jax.make_user_context(None)
"""`with assuming(ACCELERATOR):` cuts work up by that policy on any device, as tests need."""


def policy() -> Policy:
    return assuming.value or _default_policy()


@functools.cache
def _default_policy() -> Policy:
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR


def placed(pixels_per_step: int, *inputs: Any) -> contextlib.AbstractContextManager[None]:
    """Keeps a long chain of small steps on the CPU, unless the caller has placed its inputs."""
    stays = pixels_per_step < policy().least_step and not any(
        isinstance(leaf, jax.core.Tracer) or getattr(leaf, "committed", False)
        for leaf in jax.tree.leaves(inputs)
    )
    return on_cpu() if stays else contextlib.nullcontext()


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """This thread's work runs on the CPU, and is cut up for it, even beside an accelerator."""
    with contextlib.ExitStack() as contexts:
        with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may leave the CPU out.
            contexts.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
            contexts.enter_context(assuming(CPU))
        yield


def map_items(function: Callable[..., Any], *arrays: Any, item_bytes: int, alone: bool) -> Any:
    """`vmap(function)(*arrays)`, in steps of the size that suits the back end.

    Args:
        function: Of one item of each array.
        arrays: Items along their first axis.
        item_bytes: The memory that `function` works on.
        alone: Whether one item fills a CPU's vectors, so that a CPU should take them one by one.
    """
    count = len(arrays[0])
    if not count or (alone and policy().is_cpu):
        return lax.map(lambda items: function(*items), arrays)
    starts, length = equal_parts(count, -(-count // policy().per_step(item_bytes)))

    def step(start: jax.Array) -> Any:
        return jax.vmap(function)(*(lax.dynamic_slice_in_dim(a, start, length) for a in arrays))

    steps = lax.map(step, jnp.array(starts))
    return jax.tree.map(lambda s: joined([lax.collapse(s[:-1], 0, 2), s[-1]], count), steps)


def equal_parts(count: int, parts: int) -> tuple[list[int], int]:
    """Their starts and length. The last is moved back to fit, so that all share a compilation."""
    length = -(-count // parts)
    return [min(start, count - length) for start in range(0, count, length)], length


def joined(parts: Any, count: int) -> jax.Array:
    """The results of `equal_parts` end to end, without the items that the last repeats."""
    return jnp.concatenate([*parts[:-1], parts[-1][sum(map(len, parts)) - count :]])
