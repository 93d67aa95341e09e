"""Unsupervised Data Augmentation (Xie et al., 2020)."""

from dataclasses import dataclass

import jax

from lsl_jax.methods.base import Context, Memory, Params, Terms, masked_mean
from lsl_jax.methods.consistency import divergence, student_rows
from lsl_jax.methods.supervised import Supervised, TextBatch, cross_entropy, split_rows


@dataclass(frozen=True)
class Uda(Supervised):
    """Cross-entropy, plus `KL(softmax(o(text) / T) ‖ softmax(o(copy)))` on confident texts.

    Departures: there is no training signal annealing, the teacher runs without dropout, and the
    unlabeled loss is a mean over the texts that pass.
    """

    threshold: float = 0.8
    temperature: float = 0.4

    reads = ("augmented", "clean")

    def loss(self, params: Params, memory: Memory, batch: TextBatch, context: Context) -> Terms:
        assert batch.clean is not None
        present = batch.clean.texts > 0
        teacher = self.predict(jax.lax.stop_gradient(params), memory, batch.clean).logits
        passed = present & (jax.nn.softmax(teacher).max(-1) >= self.threshold)
        targets = jax.nn.softmax(teacher / self.temperature)

        packed, keys = student_rows(batch, context, self.encoder.prefix_length)
        logits = self.forward(params, memory, packed, row_keys=keys).logits
        labeled, unlabeled = split_rows(logits, len(batch.labels))
        losses = {
            "labeled": cross_entropy(labeled, batch),
            "unlabeled": masked_mean(divergence(targets, unlabeled), passed),
        }
        return Terms(losses, {"pass_rate": masked_mean(passed, present)})
