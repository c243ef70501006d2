"""TensorBoard logging from a callback, with early stopping. It needs `pip install tensorboardX`."""

from collections.abc import Mapping

import optax
from tensorboardX import SummaryWriter

import gin_jax


def log_epoch(metrics: Mapping[str, float]) -> None:
    for name in ("train_loss", "validation_loss", "validation_accuracy"):
        writer.add_scalar(name, metrics[name], metrics["epoch"])


with SummaryWriter("runs/tensorboard") as writer:
    result = gin_jax.fit(
        gin_jax.GIN(3, rounds=1, width=16),
        gin_jax.load("generated"),
        optimizer=optax.adamw(optax.cosine_decay_schedule(0.01, 300)),
        validation=0.2,
        callbacks=[log_epoch, gin_jax.EarlyStopping(wait_epochs=10)],
    )
print(f"validation accuracy {result.history[result.best_epoch - 1]['validation_accuracy']:.2f}")
