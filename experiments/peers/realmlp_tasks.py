"""One RealMLP per task, with the tuned defaults of pytabkit (Holzmüller et al., NeurIPS 2024)."""

import pandas as pd

from experiments import multitask_data as data
from experiments.peers.lightgbm_tasks import as_categories
from experiments.runner import main


def predict_task(splits, task, seed):
    """It picks its epoch on `valid`, and is fitted again on all rows if that had to be cut off."""
    import torch

    # pytabkit 1.8 compiles four activations with this, which PyTorch 2.16 no longer has.
    vars(torch.jit).setdefault("script", lambda function: function)
    import pytabkit

    parts = data.with_valid(splits, task)
    medians = parts["train"][0].median(numeric_only=True)  # It takes no missing number.
    x, y = (pd.concat([parts[name][side] for name in ["train", "valid"]]) for side in [0, 1])
    settings = {"random_state": seed, "n_threads": 1, "n_refit": int("valid" not in splits)}
    if binary := y[task].nunique() == 2:  # Its authors' advice where the metric is AUC.
        model = pytabkit.RealMLP_TD_Classifier(
            val_metric_name="cross_entropy", use_ls=False, **settings
        )
    else:
        model = pytabkit.RealMLP_TD_Regressor(**settings)
    labels = y[task].to_numpy() if not binary else pd.factorize(y[task], sort=True)[0]
    model.fit(
        x.fillna(medians), labels, val_idxs=pd.RangeIndex(len(x))[len(parts["train"][0]) :].values
    )
    test = splits["test"][0].fillna(medians)
    return model.predict_proba(test)[:, 1] if binary else model.predict(test)


def ordinary(method, seed, **cell):
    splits = as_categories(data.ordinary(**cell))
    targets = splits["test"][1]
    return data.ordinary_scores(targets, {n: predict_task(splits, n, seed) for n in targets})


EXPERIMENTS = {"ordinary": data.ordinary_experiment(["realmlp"], ordinary, package="pytabkit")}

if __name__ == "__main__":
    main(__doc__, EXPERIMENTS)
