import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, names):
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code, names)
    return names


def test_the_examples_of_a_new_method_and_of_pmap_run():
    names = run_examples("docs/architecture.md", {"__name__": "builtins"})
    np.testing.assert_allclose(names["state"].weights["w"], [1, -1], atol=0.01)
    assert np.asarray(names["copies"].step).tolist() == [1] * 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
