"""The estimator for a few labeled texts and many unlabeled ones."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from lsl_jax.data.tables.frames import as_names
from lsl_jax.errors import InputError, check_integer
from lsl_jax.estimators.base import Classes
from lsl_jax.estimators.inputs.few_label import (
    Examples,
    as_sample,
    gather_examples,
    name_words,
    row_ids,
)
from lsl_jax.estimators.inputs.labels import class_array, class_priors, label_format
from lsl_jax.estimators.inputs.pipelines import through_pipeline
from lsl_jax.estimators.inputs.texts import as_texts
from lsl_jax.estimators.settings.few_label import checked_recipe, multi_label_recipe
from lsl_jax.estimators.text_classifier import TextClassifier
from lsl_jax.methods.supervised import Supervised
from lsl_jax.recipes.corpus import Corpus
from lsl_jax.recipes.encoder import ENGLISH, Encoder, default_encoder
from lsl_jax.recipes.few_label import PAPER_ENCODERS, PAPER_POOL_PER_CLASS
from lsl_jax.recipes.few_label.effort import effort_of
from lsl_jax.recipes.few_label.encoder_choice import LABELS_TO_CHOOSE_BY, RIVAL, best_encoder
from lsl_jax.recipes.few_label.explain import Matching, match
from lsl_jax.recipes.few_label.findings import novelty_of, pool_findings, with_outputs
from lsl_jax.recipes.few_label.predictor import FewLabelPredictor
from lsl_jax.recipes.few_label.suggest import suggest
from lsl_jax.recipes.few_label.word_mining import spell
from lsl_jax.recipes.finetuning import Options
from lsl_jax.recipes.maps import pool_map
from lsl_jax.training.progress import note, showing

if TYPE_CHECKING:
    from lsl_jax.report.page import Section

_EXAMPLES = 6


class FewLabelClassifier(TextClassifier):
    """A text classifier that learns from a few labeled texts and a pool of unlabeled ones.

    A setting that the method would ignore is an error. None leaves the choice to the method.
    PCM is by Xu, Liu and Abbasnejad (2022); each method object names its own paper.

    >>> texts = ["The striker scored twice", "Simmer the sauce", "Chop an onion", "We won the cup"]
    >>> model = FewLabelClassifier().fit(texts, ["sport", "cooking", None, None])
    >>> model.predict(["Bake it for an hour"]).tolist()
    ['cooking']

    Args:
        method: `auto`, `pcm`, `supervised`, `uda`, `mixtext`, `fixmatch` or `freematch`; one of
            PCM's ablations, `pcm-k-way`, `pcm-matching`, `pcm-fixed-words` and `dcdl`; or a method
            object, such as `FixMatch(threshold=0.9)` or your own subclass of `Supervised`.
        encoder: A Hugging Face name or a folder. By default, one for the texts' language.
        prefix: Goes before every text. By default the encoder's own, such as E5's `query: `.
        effort: For `auto`: `quick` never fine-tunes, and `thorough` adds PCM to `normal`.
        class_words: Class names, or a mapping from each class to words that describe it. A class
            given here needs no labeled text.
        class_prior: The pool's class proportions, as a mapping or in the order of `classes_`.
        gate: When PCM labels the pool: once a `round`, or at every `step` as in the paper.
        preset: `paper` takes the settings of PCM's authors, which need an accelerator.
        steps: The number of updates.
        batch_size: The mean number of texts in a step, labeled and unlabeled.
        learning_rate: The encoder's peak rate.
        temperature: Below 1, it sharpens the targets of unlabeled texts.
        accumulation: Train on a step's texts in this many parts, to save memory.
        max_length: The most tokens to read of a text, which keeps its start and its end.
        max_pool: The size of the random sample to take from a larger pool.
        precision: `float32` or `bfloat16` matrix products, or `auto` for the faster. `int8` is
            coarser, and on a CPU faster still.
        text_columns: The columns of a table to read as one text. By default `text`.
        missing_labels: Labels such as `NA` or -1 that mean "no label".
        label_separator: Parts a text's several labels in one cell, as `#` does in `a#b`.
        verbatim_labels: Take each other label as a class, even if it looks like a missing-value
            mark, a list, an amount or a misspelling.
        verbose: Show progress on standard error.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        thresholds_: If a text may have several labels, the probability from which it gets each.
            Otherwise None.
        class_words_: `{"first": {class: words}, "final": {class: words}}`, or None if the fit had
            no class slots.
        suspect_labels_: The labels that look wrong, likeliest first: a DataFrame of the `row` in
            `texts`, its `label`, a `suggested` one, and the `confidence` in that.
            None unless the method is `auto`.
        history_: The losses and the gate's pass rate, every few steps.
        summary_: The encoder's name, the numbers of texts used and cut, and what the fit found.
    """

    kind = "few-label"
    classes_: Classes
    history_: list[Any]
    _words: Any
    _suspects: Any

    def __init__(
        self,
        *,
        method: str | Supervised = "auto",
        encoder: str | os.PathLike[str] | None = None,
        prefix: str | None = None,
        effort: str | None = None,
        class_words: Any = None,
        class_prior: Any = None,
        gate: str | None = None,
        preset: str | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        temperature: float | None = None,
        accumulation: int | None = None,
        max_length: int | None = None,
        max_pool: int | None = None,
        precision: str = "auto",
        text_columns: str | Sequence[str] | None = None,
        missing_labels: Any = None,
        label_separator: str | None = None,
        verbatim_labels: bool = False,
        seed: int = 0,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.encoder = encoder
        self.prefix = prefix
        self.effort = effort
        self.class_words = class_words
        self.class_prior = class_prior
        self.gate = gate
        self.preset = preset
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.temperature = temperature
        self.accumulation = accumulation
        self.max_length = max_length
        self.max_pool = max_pool
        self.precision = precision
        self.text_columns = text_columns
        self.missing_labels = missing_labels
        self.label_separator = label_separator
        self.verbatim_labels = verbatim_labels
        self.seed = seed
        self.verbose = verbose

    def fit(
        self,
        texts: Any,
        labels: Any = None,
        unlabeled: Any = None,
        *,
        augmented: Any = None,
        unlabeled_augmented: Any = None,
        sampled: Any = None,
    ) -> Self:
        """Learn from `texts` and the `unlabeled` pool. A text whose label is None joins the pool.

        To give a text several labels, pass a list for each text, or a matrix of 0 and 1.
        `augmented` and `unlabeled_augmented` hold a paraphrase of each of `texts` and `unlabeled`,
        or a DataFrame of several. A pool text with none gets token noise.

        If some texts were picked for being hard, `sampled` says of each of `texts` whether it was
        picked at random. Only those then count in `auto`'s estimate of its accuracy.
        """
        recipe = checked_recipe(self.get_params())
        form = label_format(self.get_params())
        unlabeled = through_pipeline("unlabeled", unlabeled, texts)
        table, (texts, columns) = texts, self._name_columns(texts, labels)
        examples = gather_examples(
            texts,
            labels,
            None if unlabeled is None else as_texts(unlabeled, "unlabeled", columns["text"]),
            augmented,
            unlabeled_augmented,
            self.class_words,
            form,
            self.seed,
        )
        classes, labeled = examples.classes, len(examples.labels)
        sample = None if sampled is None else as_sample(sampled, texts)[examples.rows]
        recipe = multi_label_recipe(self.get_params()) if examples.labels.ndim == 2 else recipe
        priors = None if self.class_prior is None else class_priors(self.class_prior, classes)
        given = {f.name: getattr(self, f.name) for f in fields(Options) if f.name != "priors"}
        options = Options(**given, priors=priors)
        if recipe.pool == "required" and len(examples.texts) == labeled:
            raise InputError(
                f"Method {self.method!r} needs unlabeled texts; give some, or use method 'auto'."
            )
        usual = effort_of(self.effort).max_pool
        most = self.max_pool or (PAPER_POOL_PER_CLASS * len(classes) if self.preset else usual)
        with showing(self.verbose):
            encoder = replace(self._chosen(examples), accumulation=self.accumulation or 1)
            if recipe.pool_size:
                pool = examples.texts[labeled:]
                most = min(most, recipe.pool_size(encoder, pool, len(classes), options))
            used = labeled + most * (recipe.pool != "unused")
            corpus = Corpus.build(
                encoder,
                examples.texts[:used],
                examples.labels,
                len(classes),
                [column[:used] for column in examples.copies],
                examples.words,
                examples.names,
                examples.stand_ins,
            )
            corpus = replace(corpus, catch_alls=examples.catch_alls, sample=sample)
            summary = _summarize(examples, corpus)
            fitted = with_outputs(corpus, recipe.fit(corpus, options))
            model = FewLabelPredictor.from_fit(corpus, fitted)
            novelty = novelty_of(corpus, fitted, lambda x: np.asarray(model.outputs(x).vectors))
            summary |= {"map": pool_map(corpus, fitted)} | pool_findings(corpus, fitted, novelty)
        self.predictor_, self._novelty = model, novelty
        self.classes_, self.file_columns_ = class_array(classes), columns
        self.history_ = list(fitted.history)
        self.summary_ = summary | (fitted.findings or {})
        self._words = fitted.words and [spell(corpus, memory) for memory in fitted.words]
        suspects: Any = [[int(examples.rows[i]), *rest] for i, *rest in fitted.suspects or []]
        self._suspects = None if fitted.suspects is None else suspects
        self.summary_["suspect_ids"] = row_ids(table, [x for x, *_ in suspects], columns["text"])
        return self

    def _chosen(self, examples: Examples) -> Encoder:
        """The encoder to fit. `auto` tries a rival to the English default, if it has the labels."""
        encoder = self._pretrained(examples.texts)
        self._declare(examples.hashes, encoder)
        free = self.method == "auto" and self.encoder is None and self.prefix is None
        if not (free and encoder.name == ENGLISH and len(examples.rows) >= LABELS_TO_CHOOSE_BY):
            return encoder
        rival = Encoder.load(RIVAL, self.max_length, self.precision)
        self._declare(examples.hashes, rival)
        return best_encoder([encoder, rival], examples.texts, examples.labels)

    def _pretrained(self, texts: pd.Series) -> Encoder:
        name = self.encoder
        if name is None:
            names = PAPER_ENCODERS if self.preset else effort_of(self.effort).encoders
            name = default_encoder(texts, *names)
        return Encoder.load(name, self.max_length, self.precision, self.prefix)

    @property
    def class_words_(self) -> dict[str, dict[Any, list[str]]] | None:
        classes = self.classes_.tolist()
        lists = [dict(zip(classes, words, strict=True)) for words in self._words or []]
        return {"first": lists[0], "final": lists[1]} if lists else None

    @property
    def suspect_labels_(self) -> pd.DataFrame | None:
        if self._suspects is None:
            return None
        table = pd.DataFrame(self._suspects, columns=["row", "label", "suggested", "confidence"])
        for name in ("label", "suggested"):
            table[name] = [self.classes_[np.array(x, int), ...].tolist() for x in table[name]]
        return table.astype({"row": int, "confidence": float})

    def written_suspects(self) -> pd.DataFrame | None:
        """`suspect_labels_`, with the labels as a file holds them."""
        if (table := self.suspect_labels_) is None:
            return None
        return table.assign(**{name: self.as_cells(table[name]) for name in ("label", "suggested")})

    def suggest(self, pool: Any, count: int = 20, labeled: Any = ()) -> np.ndarray:
        """The places in `pool` of the texts most worth labeling next, the best first.

        This also works before `fit`. The picks keep away from the `labeled` texts.
        """
        check_integer("count", count, 1)
        columns = getattr(self, "file_columns_", {}).get("text") or as_names(self.text_columns)
        pool, labeled = (as_texts(x, "pool", columns or ["text"]) for x in (pool, labeled))
        with showing(self.verbose):
            model = self.predictor_ if hasattr(self, "predictor_") else self._pretrained(pool)
            return suggest(model, pool, labeled, count, self.seed)

    def explain(self, text: str) -> Matching:
        """One prediction, with each token's attention to the likeliest classes."""
        probabilities, model = self.predict_proba([text])[0], self.predictor_
        classes = self.classes_.tolist()
        words = self._words[1] if self._words else [name_words(label) for label in classes]
        return match(model.encoder, as_texts([text], "text")[0], classes, words, probabilities)

    def _sections(self, results: dict[str, Any] | None, texts: Any) -> "list[Section]":
        """Any `texts` are those of the fit, and then any of its pool."""
        from lsl_jax.report.examples import shaded_examples
        from lsl_jax.report.few_label import FewLabelReport, suspects_table

        texts = self._as_texts([] if texts is None else texts)
        pairs = [(text, None) for text in texts[:: len(texts) // _EXAMPLES + 1]]
        pairs = results["details"]["examples"] if results else pairs
        pairs, classes = [pair for pair in pairs if pair[0]], self.classes_.tolist()
        examples = shaded_examples(pairs, self.predict_proba, classes, self.thresholds_)
        suspects, ids = self.written_suspects(), self.summary_.get("suspect_ids")
        return FewLabelReport(
            self.summary_,
            self.history_,
            classes,
            self.class_words_,
            {} if suspects is None else suspects_table(suspects, ids, texts),
            examples,
            results,
            {}
            if self.thresholds_ is None
            else dict(zip(classes, self.thresholds_.tolist(), strict=True)),
        ).sections()


def _summarize(examples: Examples, corpus: Corpus) -> dict[str, Any]:
    """What the fit has to work with. It is shown as well as returned."""
    encoder, labeled = corpus.encoder, len(examples.labels) - examples.stand_ins
    pool = len(examples.texts) - len(examples.labels)
    note(f"{labeled:,} labeled texts in {corpus.classes} classes, and {pool:,} distinct unlabeled.")
    note(f"Encoder: {encoder.name}")
    if corpus.truncated:
        note(f"{corpus.truncated:,} texts over {encoder.max_length} tokens lose their middle.")
    return {
        "encoder": encoder.name,
        "labeled": labeled,
        "unlabeled": pool,
        "pool": len(corpus.pool),
        "truncated": corpus.truncated,
        "data_hashes": examples.hashes,
        "empty_is_unlabeled": examples.empty_is_unlabeled,
    }
