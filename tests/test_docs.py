"""The manual's links lead somewhere, and the READMEs list every page."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted(ROOT.glob("docs/**/*.md"))
READMES = [ROOT / "README.md", ROOT / "README.zh.md"]
DOCUMENTS = [*PAGES, *READMES, ROOT / "CHANGELOG.md", ROOT / "tests/data/README.md"]


def prose(document):
    return re.sub(r"^```.*?^```", "", document.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(document):
    """GitHub's names for the headings."""
    headings = re.findall(r"^#+ (.*)", prose(document), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(document, text):
    """The file and the anchor of each relative link in a part of the document."""
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        yield (document.parent / name).resolve() if name else document, anchor


class Docs(unittest.TestCase):
    def test_every_link_and_anchor_resolves(self):
        broken = [
            f"{document.relative_to(ROOT)}: {target.name}#{anchor}"
            for document in DOCUMENTS
            for target, anchor in links(document, prose(document))
            if not target.exists() or (anchor and anchor not in anchors(target))
        ]
        self.assertEqual(broken, [])

    def test_each_readme_ends_with_an_index_of_every_page(self):
        for readme in READMES:
            index = prose(readme).rpartition("\n## ")[2]
            listed = {target for target, _ in links(readme, index) if target.suffix == ".md"}
            self.assertEqual(listed, set(PAGES), readme.name)


if __name__ == "__main__":
    unittest.main()
