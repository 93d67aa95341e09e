"""The command that adds paraphrases to a file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lsl_jax.cli.common import Encoding, File, Quiet, TextColumn, write_csv
from lsl_jax.data.translation import DEFAULT_MODEL, RoundTrips, translator
from lsl_jax.errors import InputError


def backtranslate(
    file: File,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    via: Annotated[
        list[str] | None, Option(help="A language to go through. Repeat it.", show_default="de, ru")
    ] = None,
    language: Annotated[str, Option(help="The texts' language.")] = "en",
    model: Annotated[
        str, Option(help="A translation model; {source} and {target} become the languages.")
    ] = DEFAULT_MODEL,
    prompt: Annotated[str | None, Option(help="A prefix for each text, filled likewise.")] = None,
    text_column: TextColumn = "text",
    encoding: Encoding = None,
    quiet: Quiet = False,
) -> None:
    """Add a column of round-trip translations for each language. Run it again to resume."""
    import pandas as pd

    from lsl_jax.data.files.reading import read_table
    from lsl_jax.data.names import find_column
    from lsl_jax.estimators.texts import as_texts
    from lsl_jax.training.progress import showing, track

    if out.suffix.lower() != ".csv" or not out.parent.is_dir():
        raise InputError(f"--out is {out}; give a .csv file in a folder that exists.")
    if out.exists():
        raise InputError(f"{out} exists already; remove it, or choose another --out.")
    table = read_table(file, encoding)
    column = find_column(table, text_column, "--text-column")
    texts, journal = as_texts(table[column], column).tolist(), out.with_name(f"{out.name}.journal")
    added = {}
    for other in via or ["de", "ru"]:
        trips = RoundTrips(journal, f"{model} {language} {other} {prompt}")
        if missing := trips.missing(texts):
            there = translator(model, language, other, prompt)
            back = translator(model, other, language, prompt)
            with showing(not quiet), track(f"Translating via {other}", len(missing)) as advance:
                for done in trips.run(missing, there, back):
                    advance(done)
        added[f"{column}_{other}"] = [trips[text] for text in texts]
    partial = out.with_name(f"{out.name}.partial")
    with partial.open("wb") as stream:
        write_csv(table, pd.DataFrame(added), stream)
    partial.replace(out)
    journal.unlink(missing_ok=True)
