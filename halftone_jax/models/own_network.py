"""A user's Flax module in the place of the paper's CNN."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx
from flax.core import FrozenDict
from jaxtyping import Array, Float

from halftone_jax.core import jax_pixels


class OwnNetwork(nnx.Module):
    """Gives a module the interface of `CNN`.

    Args:
        build: Called as `build(classes, rngs=rngs)`. Its module maps float32 patches
            [n, side, side, 1], from 0 to 1, to logits [n, classes].
        classes: How many there are.
        name: What the user calls it.
        patch_size: The side of the input.
        rngs: For the initial weights, and for dropout.
        **shape: Further arguments of `CNN`. `build` gets those that it has a parameter for, and
            likewise `patch_size`.
    """

    uses_winograd = False

    def __init__(
        self,
        build: Callable[..., nnx.Module],
        classes: int,
        *,
        name: str,
        patch_size: int,
        rngs: nnx.Rngs,
        **shape: Any,
    ) -> None:
        shape = {key: tuple(v) if isinstance(v, list) else v for key, v in shape.items()}
        shape["patch_size"] = self.patch_size = patch_size
        signature = inspect.signature(build)
        options = {key: value for key, value in shape.items() if key in signature.parameters}
        try:
            signature.bind(classes, **options, rngs=rngs)
        except TypeError as error:
            raise ValueError(
                f"{name} must take the arguments (classes, *, rngs): {error}"
            ) from None
        self.settings: Any = nnx.static(FrozenDict(shape, classes=classes, name=name))
        self.module = build(classes, **options, rngs=rngs)
        if not isinstance(self.module, nnx.Module):
            raise ValueError(f"{name} must be a module of flax.nnx")

    def __call__(self, patches: jax_pixels.Image) -> Float[Array, "*b classes"]:
        gray = jax_pixels.to_unit(patches).reshape(-1, self.patch_size, self.patch_size, 1)
        logits: jax.Array = self.module(gray)  # type: ignore[operator]
        if logits.shape != (expected := (len(gray), self.settings["classes"])):
            raise ValueError(
                f"{self.settings['name']} must return logits of shape {expected} for patches of "
                f"shape {gray.shape}, and returned {logits.shape}"
            )
        return logits.reshape(*patches.shape[:-2], -1)
