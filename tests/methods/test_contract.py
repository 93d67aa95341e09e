"""What every text method owes the loop, whatever its loss."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import PartitionSpec

from lsl_jax.methods.base import AXIS, Context
from lsl_jax.methods.contrastive import Contrastive
from lsl_jax.methods.mixtext import MixText
from lsl_jax.methods.pcm import Pcm
from lsl_jax.methods.supervised import Supervised
from lsl_jax.methods.uda import Uda
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.encoder import Encoder
from lsl_jax.recipes.finetuning import Batches, Budget
from lsl_jax.recipes.words import as_memory
from lsl_jax.training.devices import make_mesh, shard_rows
from lsl_jax.training.step import gradients
from tests.toy import make_texts

METHODS = {
    "supervised": Supervised,
    "contrastive": Contrastive,
    "uda": partial(Uda, threshold=0.4),
    "mixtext": MixText,
    "pcm by round": Pcm,
    "pcm by step": partial(Pcm, frozen_targets=False, confidence=0.4, match_confidence=0.01),
}


@pytest.fixture(scope="module")
def corpus(tiny_encoder):
    encoder = Encoder.load(tiny_encoder, precision="float32")
    return Corpus.build(encoder, make_texts(40)[0], np.arange(30) % 3, 3)


@pytest.fixture(scope="module", params=METHODS)
def case(request, corpus):
    method = METHODS[request.param](corpus.encoder.network, 3)
    slots, rng = 3 * isinstance(method, Pcm), np.random.default_rng(0)
    batches = Batches(corpus, method, Budget(1, 22, 55), 0, slots)
    targets = rng.dirichlet(np.ones(3), 120).astype("f") if "targets" in method.reads else None
    batch = batches.feed(corpus.pool if method.reads else None, targets)(0)
    params = {"encoder": corpus.encoder.params, "prototypes": rng.normal(size=(3, 32)).astype("f")}
    params |= jax.jit(method.init)(jax.random.key(0))
    memory = as_memory([np.array([5, 6]), np.array([15]), np.array([25, 26, 27])])

    def local(params, batch):
        return gradients(method, params, memory, batch, Context(jax.random.key(1), jnp.array(0.5)))

    def on(devices):
        mesh = make_mesh(jax.devices()[:devices])
        specs = {"in_specs": (PartitionSpec(), PartitionSpec(AXIS)), "out_specs": PartitionSpec()}
        run = jax.jit(jax.shard_map(local, mesh=mesh, check_vma=False, **specs))
        return lambda params, batch: jax.device_get(run(params, shard_rows(batch, mesh)))

    return params, batch, on(1), on(4)


def test_one_device_and_four_give_the_same_gradients(case):
    params, batch, one, four = case
    (grads, metrics), (split_grads, split_metrics) = one(params, batch), four(params, batch)
    assert len(batch.labels) % 4, "the rows should need padding"
    assert all(value > 0 for value in metrics.values())
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-5), split_metrics, metrics)
    jax.tree.map(partial(np.testing.assert_allclose, atol=2e-5), split_grads, grads)


def test_the_gradient_matches_finite_differences(case):
    params, batch, one, _ = case
    if batch.clean is not None:  # A teacher's targets move with the weights, but pass no gradient.
        pool = jax.tree.map(np.zeros_like, batch.clean)
        batch = batch._replace(augmented=pool, clean=pool)
    flat, unravel = ravel_pytree(params)
    gradient = ravel_pytree(one(params, batch)[0])[0]
    step = 1e-3 * gradient / np.linalg.norm(gradient)
    above, below = (one(unravel(flat + s), batch)[1]["loss"] for s in (step, -step))
    assert (above - below) / 2e-3 == pytest.approx(np.linalg.norm(gradient), rel=0.01)


def test_a_batch_of_padding_costs_nothing_and_stays_finite(case):
    params, batch, one, _ = case
    grads, metrics = one(params, jax.tree.map(np.zeros_like, batch))
    assert metrics["loss"] == 0
    assert not ravel_pytree(grads)[0].any()
