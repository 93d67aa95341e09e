"""Find faulty parts in a new factory, with labels only from the old one.

The data is made up. In the new factory faults are far more common, and later its scale reads high.
"""

# %% Make a table for each factory. The new one's labels serve only to score the models.
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lsl_jax import DomainAdaptiveClassifier, load

rng = np.random.default_rng(0)


def factory(fault_rate, scale_error, rows=600):
    faulty = rng.random(rows) < fault_rate
    parts = pd.DataFrame(
        {
            "vibration": rng.normal(5 + 2 * faulty),
            "temperature": rng.normal(60 + 6 * faulty, 4),
            "weight": rng.normal(250 - 10 * faulty + scale_error, 10),
            "shift": rng.choice(["day", "night"], rows),
        }
    )
    return parts, np.where(faulty, "faulty", "sound")


source, source_labels = factory(fault_rate=0.1, scale_error=0)
target, target_labels = factory(fault_rate=0.5, scale_error=0)

# %% Fit without adaptation, and then with the default.
for method in ("source-only", "auto"):
    model = DomainAdaptiveClassifier(method=method).fit(source, source_labels, target=target)
    print(f"Accuracy of {method}: {model.score(target, target_labels):.0%}")

# %% The shift report needs no target label. It says what changed, and whether to trust the fit.
shift = model.shift_
print(f"\nDomain AUC: {shift['auc']:.2f}. {shift['advice']}")
for row in shift["differences"][:3]:
    print(f"  {row['name']} moved by {row['difference']:+.1f} standard deviations")
print("\nClass priors:")
priors = pd.DataFrame(shift["class_shares"], model.classes_)
print(priors.assign(true=pd.Series(target_labels).value_counts(normalize=True)).round(2))

# %% Later the scale reads high too. The other columns still agree on how common faults are.
later, later_labels = factory(fault_rate=0.5, scale_error=10)
print()
for method in ("source-only", "auto"):
    drifted = DomainAdaptiveClassifier(method=method).fit(source, source_labels, target=later)
    print(f"Drifted, with {method}: {drifted.score(later, later_labels):.0%}")

# %% Save, load and predict.
with TemporaryDirectory() as folder:
    model.save(folder)
    model = load(folder)

print("\nPredictions:")
print(target[:3].round(1).assign(prediction=model.predict(target[:3])))
