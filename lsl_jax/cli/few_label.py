"""The commands of the few-label job."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from lsl_jax.cli.common import (
    Accumulation,
    EncoderName,
    Encoding,
    File,
    LabelColumn,
    Quiet,
    Seed,
    TextColumn,
    load_kind,
    numbers,
    write_csv,
)
from lsl_jax.cli.training import Outcome
from lsl_jax.errors import InputError
from lsl_jax.report.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from lsl_jax import FewLabelClassifier

Classes = Annotated[
    list[str] | None,
    Option("--class", help="A class, as NAME or NAME=WORD,WORD. Repeat it for each class."),
]


def parse_classes(values: list[str] | None) -> dict[str, list[str]] | None:
    parts = [value.partition("=") for value in values or []]
    return {name: words.split(",") for name, _, words in parts} or None


def _optional_labels(table: "pd.DataFrame", name: str) -> Any:
    """The labels of a file that need not have any; a column chosen by name must exist."""
    from lsl_jax.data.names import find_column, fold

    if name == "label" and name not in map(fold, table.columns):
        return None
    return table[find_column(table, name, "--label-column")]


def print_class_words(model: "FewLabelClassifier", classes: int = 20, words: int = 8) -> None:
    for when, lists in (model.class_words_ or {}).items():
        print(f"Class words, {when}:")
        for label, found in list(lists.items())[:classes]:
            print(printable(f"  {label}: {', '.join(found[:words])}"))


def train_few_label(
    file: File,
    unlabeled: Annotated[Path | None, Option(help="A file of more unlabeled texts.")] = None,
    method: Annotated[
        str,
        Option(
            help="auto, pcm, supervised, uda or mixtext; or an ablation: pcm-k-way, pcm-matching, "
            "pcm-fixed-words or dcdl."
        ),
    ] = "auto",
    encoder: EncoderName = None,
    effort: Annotated[str | None, Option(help="For auto: quick, normal or thorough.")] = None,
    classes: Classes = None,
    class_prior: Annotated[
        list[str] | None, Option(help="A class's share of the pool, as NAME=SHARE. Repeat it.")
    ] = None,
    text_column: TextColumn = "text",
    label_column: LabelColumn = "label",
    augmented_column: Annotated[
        list[str] | None, Option(help="A column of paraphrases of the pool. May be repeated.")
    ] = None,
    gate: Annotated[str | None, Option(help="PCM labels the pool each round or step.")] = None,
    preset: Annotated[str | None, Option(help="paper: the settings of PCM's authors.")] = None,
    steps: Annotated[int | None, Option(help="The number of updates.")] = None,
    batch_size: Annotated[int | None, Option(help="The mean number of texts in a step.")] = None,
    learning_rate: Annotated[float | None, Option(help="The encoder's peak rate.")] = None,
    temperature: Annotated[float | None, Option(help="Sharpens the pool's targets.")] = None,
    accumulation: Accumulation = None,
    max_length: Annotated[int | None, Option(help="The most tokens to read of a text.")] = None,
    max_pool: Annotated[int | None, Option(help="Sample a larger pool down to this.")] = None,
    precision: Annotated[str, Option(help="auto, float32 or bfloat16.")] = "auto",
    seed: Seed = 0,
    encoding: Encoding = None,
    verbose: bool = True,
) -> Outcome:
    """Fit a text classifier on a few labels. Rows with an empty label are the unlabeled pool."""
    from lsl_jax.data.files.reading import read_table
    from lsl_jax.data.names import find_column, fold

    table = read_table(file, encoding)
    texts = table[find_column(table, text_column, "--text-column")]
    labels = (
        _optional_labels(table, label_column)
        if classes
        else table[find_column(table, label_column, "--label-column")]
    )
    pool = None if unlabeled is None else read_table(unlabeled, encoding)

    def copies(source: "pd.DataFrame", required: bool) -> Any:
        names = [n for n in augmented_column or [] if required or fold(n) in map(fold, source)]
        return (
            source[[find_column(source, n, "--augmented-column") for n in names]] if names else None
        )

    arguments = {"augmented": copies(table, required=pool is None)}
    if pool is not None:
        arguments["unlabeled"] = pool[find_column(pool, text_column, "--text-column")]
        arguments["unlabeled_augmented"] = copies(pool, required=True)

    from lsl_jax import FewLabelClassifier

    model = FewLabelClassifier(
        method=method,
        encoder=encoder,
        effort=effort,
        class_words=parse_classes(classes),
        class_prior=numbers(class_prior, "--class-prior", "sport=0.3") or None,
        gate=gate,
        preset=preset,
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        temperature=temperature,
        accumulation=accumulation,
        max_length=max_length,
        max_pool=max_pool,
        precision=precision,
        seed=seed,
        verbose=verbose,
    )
    return Outcome(
        model.fit(texts, labels, **arguments), print_class_words, arguments.get("unlabeled", texts)
    )


def suggest(
    file: File,
    count: Annotated[int, Option(help="How many rows to pick.")] = 20,
    model: Annotated[Path | None, Option(help="A model trained on the labels so far.")] = None,
    encoder: EncoderName = None,
    text_column: TextColumn = "text",
    label_column: LabelColumn = "label",
    seed: Seed = 0,
    encoding: Encoding = None,
    quiet: Quiet = False,
) -> None:
    """Print the unlabeled rows most worth labeling next, as CSV with their row numbers."""
    import pandas as pd

    from lsl_jax import FewLabelClassifier
    from lsl_jax.data.files.reading import read_table
    from lsl_jax.data.names import find_column
    from lsl_jax.estimators.texts import missing

    if model and encoder:
        raise InputError("A model has its own encoder; give --model or --encoder, not both.")
    table = read_table(file, encoding)
    texts = table[find_column(table, text_column, "--text-column")]
    labels = _optional_labels(table, label_column)
    labeled = [] if labels is None else texts[~missing(labels)]
    picker = load_kind(model, "few-label") if model else FewLabelClassifier(encoder=encoder)
    rows = picker.set_params(seed=seed, verbose=not quiet).suggest(texts, count, labeled)
    write_csv(table.iloc[rows], pd.DataFrame({"row": rows + 1}))
