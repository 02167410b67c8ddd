import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    text, names = page.read_text(), {"__name__": "__main__"}
    for target in re.findall(r"\]\((?!https?:)([\w./-]+\.\w+)(?:#[^)]*)?\)", text):
        assert (page.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"^```python\n(.*?)^```", text, flags=re.M | re.S):
        exec(compile(example, page.name, "exec"), names)
