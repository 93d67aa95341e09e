"""A first fit, on a small corpus that ships with the package."""

from importlib.resources import as_file, files

from lsl_jax.cli.common import EncoderName, Quiet
from lsl_jax.cli.few_label import print_findings

_LABELS_PER_CLASS = 2


def demo(encoder: EncoderName = None, quiet: Quiet = False) -> None:
    """Fit a small model-written corpus with and without its unlabeled texts."""
    from lsl_jax import FewLabelClassifier
    from lsl_jax.data.files.reading import read_table

    with as_file(files("lsl_jax.data") / "demo.csv") as path:
        corpus = read_table(path)
    rank = corpus.groupby("label").cumcount()
    test, train = corpus[rank % 3 == 2], corpus[rank % 3 != 2]
    labels = train["label"].where(rank < _LABELS_PER_CLASS)
    print(
        f"Model-written sentences on {labels.nunique()} topics: {labels.count()} labeled, "
        f"{labels.isna().sum()} unlabeled, and {len(test)} held out to test on."
    )
    model = FewLabelClassifier(encoder=encoder, verbose=not quiet)
    for title, rows in (("labels alone", labels.notna()), ("with the pool", slice(None))):
        model.fit(train["text"][rows], labels[rows])
        print(f"Accuracy, {title}: {model.score(test['text'], test['label']):.1%}")
    print_findings(model, train[["text"]])
