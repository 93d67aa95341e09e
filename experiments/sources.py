"""The text data sets: from the folder `LSL_DATA`, or else from the Hugging Face Hub."""

import os
from pathlib import Path

import pandas as pd

from experiments.runner import data_folder

# name: (repository, text columns, label column, class names)
HUB = {
    "ag_news": ("fancyzhx/ag_news", ["text"], "label", "World,Sports,Business,Sci/Tech"),
    "imdb": ("stanfordnlp/imdb", ["text"], "label", "negative,positive"),
    "dbpedia": (
        "fancyzhx/dbpedia_14",
        ["content"],
        "label",
        "Company,Educational Institution,Artist,Athlete,Office Holder,Mean of Transportation,"
        "Building,Natural Place,Village,Animal,Plant,Album,Film,Written Work",
    ),
    "yahoo": (
        "community-datasets/yahoo_answers_topics",
        ["question_title", "question_content", "best_answer"],
        "topic",
        "Society & Culture,Science & Mathematics,Health,Education & Reference,Computers & Internet,"
        "Sports,Business & Finance,Entertainment & Music,Family & Relationships,"
        "Politics & Government",
    ),
}


def origin() -> str:
    """Where the rows come from. The two differ in size, so their runs are recorded apart."""
    return "local" if "LSL_DATA" in os.environ else "hub"


def read_split(data: str, split: str) -> pd.DataFrame:
    """The `text` and `label` columns of `train` or `test`."""
    if origin() == "local" or data not in HUB:
        table = pd.read_csv(data_folder(data) / f"{split}.csv.gz", keep_default_na=False)
        return table[["text", "label"]]
    from huggingface_hub import snapshot_download

    repository, columns, label, names = HUB[data]
    pattern = f"{split}-*.parquet"
    folder = snapshot_download(repository, repo_type="dataset", allow_patterns=f"*/{pattern}")
    table = pd.concat(map(pd.read_parquet, sorted(Path(folder).rglob(pattern))))
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    texts = table[columns].astype(str).agg(" ".join, axis=1)
    return pd.DataFrame({"text": texts, "label": table[label].map(names.split(",").__getitem__)})
