"""A new layer against GIN-0, on the same folds."""

import flax.linen as nn
import jax
import optax

import gin_jax
from gin_jax.nn import BatchNorm, Hop, segment_sum


class GatedConv(nn.Module):
    width: int

    @nn.compact
    def __call__(self, h: jax.Array, hop: Hop, train: bool) -> jax.Array:
        gate = nn.sigmoid(nn.Dense(self.width)(hop.centres(h)))
        messages = nn.Dense(self.width)(segment_sum(h, hop.edges))
        # hop.weights keeps padding out of the statistics.
        return BatchNorm()(gate * messages, hop.weights, train, relu=True)


graphs = gin_jax.load("generated")
options = {"optimizer": optax.adam(0.01), "cv": 3, "epochs": 25, "seed": 0}
baseline = gin_jax.cross_validate(gin_jax.GIN(3, rounds=1, width=16), graphs, **options)
gated = gin_jax.cross_validate(gin_jax.GNN(3, rounds=1, width=16, layer=GatedConv), graphs, **options)

difference = gin_jax.compare(gated, baseline)
print(f"gated minus gin-0: {difference.mean:+.3f} ± {difference.margin:.3f}")
print(f"gated accuracy {gated.scores.mean():.2f}")
