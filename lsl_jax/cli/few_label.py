"""The commands of the few-label job."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from lsl_jax.cli.common import (
    Accumulation,
    EncoderName,
    Encoding,
    File,
    LabelColumn,
    Prefix,
    Quiet,
    Seed,
    TextColumn,
    load_kind,
    numbers,
    print_results,
    write_csv,
)
from lsl_jax.cli.training import Outcome
from lsl_jax.errors import InputError
from lsl_jax.report.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from lsl_jax import FewLabelClassifier

_MOST_SHOWN = 20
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


def print_findings(model: "FewLabelClassifier", rows: "pd.DataFrame") -> None:
    """The accuracy to expect, any class words, and the suspect labels beside their `rows`."""
    from lsl_jax.report.sections import accuracy_facts, suspects_table

    print_results(accuracy_facts(model.summary_))
    for when, lists in (model.class_words_ or {}).items():
        print(f"Class words, {when}:")
        for label, found in list(lists.items())[:_MOST_SHOWN]:
            print(printable(f"  {label}: {', '.join(found[:8])}"))
    if (suspects := model.suspect_labels_) is not None and len(suspects):
        first = suspects[:_MOST_SHOWN]
        cells = rows.iloc[first["row"]].astype("str").apply(lambda column: column.str[:60])
        cells = cells.rename(columns=lambda name: f"input_{name}" if name in first else name)
        table = suspects_table(first.join(cells.reset_index(drop=True)))
        print_results({f"Suspect labels ({len(first)} of {len(suspects)})": table})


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
    prefix: Prefix = None,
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
        prefix=prefix,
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
    # A first column that is neither of these is likely to be the rows' ids.
    shown = table.iloc[:, :1].drop(
        columns=[texts.name, getattr(labels, "name", "")], errors="ignore"
    )
    show = partial(print_findings, rows=shown.assign(**{str(texts.name): texts}))
    return Outcome(model.fit(texts, labels, **arguments), show, arguments.get("unlabeled", texts))


def suggest(
    file: File,
    count: Annotated[int, Option(help="How many rows to pick.")] = 20,
    model: Annotated[Path | None, Option(help="A model trained on the labels so far.")] = None,
    encoder: EncoderName = None,
    prefix: Prefix = None,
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

    if model and (encoder or prefix is not None):
        raise InputError("A model has its own encoder; drop --model, or --encoder and --prefix.")
    table = read_table(file, encoding)
    texts = table[find_column(table, text_column, "--text-column")]
    labels = _optional_labels(table, label_column)
    labeled = [] if labels is None else texts[~missing(labels)]
    picker = (
        load_kind(model, "few-label")
        if model
        else FewLabelClassifier(encoder=encoder, prefix=prefix)
    )
    rows = picker.set_params(seed=seed, verbose=not quiet).suggest(texts, count, labeled)
    write_csv(table.iloc[rows], pd.DataFrame({"row": rows + 1}))
