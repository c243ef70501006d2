"""Dropout for large arrays."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32


class Dropout(nn.Module):
    """Like Flax's, but it hashes each index with two random words. Drawing a word for each is most of a CPU's step."""

    rate: float

    @nn.compact
    def __call__(self, x: Float[Array, "rows width"], train: bool) -> Float[Array, "rows width"]:
        if not train or self.rate == 0:
            return x
        first, second = jax.random.bits(self.make_rng("dropout"), (2,), jnp.uint32)
        indices = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
        kept = _mix(_mix(indices + first) ^ second) >> 8 >= round(self.rate * 2**24)
        return jnp.where(kept, x / (1 - self.rate), 0) if self.rate < 1 else jnp.zeros_like(x)


def _mix(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's last step, in which each input bit flips each output bit about half the time."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
