"""The encoder and `predict` beside ONNX Runtime in int8, the fastest common way to serve on a CPU.

    python -m benchmarks.encoder

Both sides tokenize, and read up to 256 tokens of a text. The peer gets texts sorted by length, and
the best of three batch sizes with and without its transformer optimizer. Run it on an idle machine.
"""

import tempfile
import warnings
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from sklearn.preprocessing import normalize
from transformers import AutoModel

from benchmarks.timing import CORES, warm_seconds
from experiments.draws import load_draw
from experiments.experiment import Experiment, grid
from experiments.runner import main
from experiments.sources import text_files
from lsl_jax import FewLabelClassifier
from lsl_jax.recipes.encoder import ENGLISH
from lsl_jax.recipes.prediction import PaddedTexts

TIMED_TEXTS = {"ag_news": 400, "sst2": 800, "imdb": 100}
"""About 20,000 tokens each."""
SCORED_TEXTS, BATCH_SIZES = 1000, (1, 4, 16)


class Tokenwise(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModel.from_pretrained(ENGLISH, attn_implementation="eager")

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids, attention_mask).last_hidden_state


@cache
def peer_graphs(folder):
    """The encoder's files in int8: as exported, and with its attention and norms fused."""
    plain, fused = Path(folder, "plain.onnx"), Path(folder, "fused.onnx")
    example, names = torch.ones(2, 9, dtype=torch.long).tril(7), list(PaddedTexts._fields)
    axes = {name: {0: "rows", 1: "length"} for name in names}
    options = {"input_names": names, "dynamic_axes": axes, "opset_version": 17, "dynamo": False}
    torch.onnx.export(module := Tokenwise().eval(), (example, example.clone()), plain, **options)
    sizes = module.model.config.num_attention_heads, module.model.config.hidden_size
    optimize_model(str(plain), "bert", *sizes).save_model_to_file(str(fused))
    options = {"per_channel": True, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
    for path in (plain, fused):
        quantize_dynamic(path, path, ["MatMul", "Attention"], **options)
    return plain, fused


def peer_vectors(session, encoder, texts, size):
    padded = PaddedTexts.of(tokens := encoder.tokenize(texts))
    vectors, order = np.empty((len(texts), encoder.width), "f"), np.argsort(tokens.lengths)
    for start in range(0, len(texts), size):
        rows = order[start : start + size]
        ids, mask = (x[rows, : tokens.lengths[rows[-1]]].astype(np.int64) for x in padded)
        [hidden] = session.run(None, PaddedTexts(ids, mask)._asdict())
        vectors[rows] = (mask[:, None].astype("f") @ hidden)[:, 0]
    return normalize(vectors)


def best_peer(folder, encoder, texts):
    """The fastest setting on a quarter of the texts, as a function of texts."""
    options, trials = onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = CORES
    for path in peer_graphs(folder):
        session = onnxruntime.InferenceSession(path, options)
        trials += [partial(peer_vectors, session, encoder, size=size) for size in BATCH_SIZES]
    return min(trials, key=lambda trial: warm_seconds(partial(trial, texts[::4]), 1))


def changed(model, **parts):
    model = copy(model)
    model.predictor_ = replace(model.predictor_, **parts)
    return model


def measure(data, folder):
    labeled, pool, test = load_draw(data, 10, 0)
    model = FewLabelClassifier(encoder=ENGLISH).fit(labeled.text, labeled.label, pool)
    encoder, texts = model.text_encoder, test.text[: TIMED_TEXTS[data]].tolist()
    coarse, head = (
        changed(model, encoder=replace(encoder, precision="int8")),
        model.predictor_.word_head,
    )
    whole = changed(model, word_head=head and head._replace(lead=np.inf))
    peer = best_peer(folder, encoder, texts)
    sides = {"onnx": peer, "encoder": encoder.embed, "predict": model.predict}
    sides |= {"int8_encoder": coarse.text_encoder.embed, "int8_predict": coarse.predict}
    results = {
        f"{name}_texts_per_s": round(len(texts) / warm_seconds(partial(side, texts)))
        for name, side in sides.items()
    }
    for name in ("onnx", "int8_encoder"):
        pair = (normalize(sides[side](texts[:64])) for side in (name, "encoder"))
        results[f"{name}_cosine"] = round(float(np.vecdot(*pair).mean()), 4)
    for name, scored in {"whole": whole, "predict": model, "int8_predict": coarse}.items():
        accuracy = scored.score(test.text[:SCORED_TEXTS], test.label[:SCORED_TEXTS])
        results[f"{name}_accuracy"] = round(100 * accuracy, 1)
    return results | {"jax": jax.__version__}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        cells, run = grid(data=TIMED_TEXTS), partial(measure, folder=name)
        table = Experiment("encoder_speed", cells, run, files=text_files, timed=True)
        main(__doc__, {"encoder": table})
