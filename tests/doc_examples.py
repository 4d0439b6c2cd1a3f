"""The documentation's pages, and the code examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def run_examples(page_name):
    """Run a page's Python blocks in order, and return the namespace that they define."""
    namespace = {}
    for block in extract_examples(ROOT / "docs" / page_name, "python"):
        exec(compile(block, page_name, "exec"), namespace)
    return namespace
