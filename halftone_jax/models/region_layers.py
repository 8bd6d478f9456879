"""The layers of `region_network`."""

import functools

import jax
from flax import nnx

from halftone_jax.models import region_network
from halftone_jax.models.networks import Head, scaled


class RegionNetwork(nnx.Module):
    """For finding the halftones on a page: `width` channels for each cell, and more further out."""

    def __init__(self, *, width: int, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, rngs=rngs)
        filters, texture, wide = 2 * width - 1, 2 * width // 3, 3 * width // 2

        def convolutions(count: int, width: int) -> nnx.List:
            return nnx.List(
                nnx.Dict(
                    down=linear(3 * width, width),
                    across=linear(3 * width, width, kernel_init=scaled(0.5)),
                )
                for _ in range(count)
            )

        self.textures = nnx.List(
            nnx.Dict(
                filters=nnx.Param(
                    jax.random.normal(rngs(), (region_network.BLOCK**2, filters)) / 8
                ),
                mix=linear(filters + 1, texture),
            )
            for _ in range(3)
        )
        self.merge = linear(5 * texture, width)
        self.near, self.near_again = convolutions(1, width), convolutions(1, width)
        self.to_middle, self.from_middle = (
            linear(4 * width + texture, wide),
            linear(wide, 4 * width),
        )
        self.middle, self.middle_again = convolutions(2, wide), convolutions(1, wide)
        self.to_far, self.from_far = linear(4 * wide, wide), linear(wide, 4 * wide)
        self.far = convolutions(2, wide)
        self.hidden = linear(2 * width, 2 * width)
        outputs = (region_network.CELL // region_network.FINE) ** 2 + 1 + len(region_network.MEDIA)
        self.head = Head(2 * width, outputs, kernel_init=scaled(0.1), rngs=rngs)

    __call__ = region_network.apply
