"""The manual's examples."""

import re
from pathlib import Path


def test_the_examples_run():
    page, names = Path(__file__).parents[3] / "docs/python.md", {}
    exec("".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    assert names["result"].shape == names["gram"].shape == (64, 64)
