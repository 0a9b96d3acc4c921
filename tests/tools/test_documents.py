"""What qwen-cli --each keeps of subtitles and Markdown. In each document, «…» marks what goes to the model."""

import json
import re
import unittest

from harness import ToolCase
from support import scripted_model

SRT = """1
00:00:01,000 --> 00:00:02,000
«Hello
there»

2
00:00:03,000 --> 00:00:04,000 X1:40 X2:600
{\\an8}<i>«42»</i>
3
00:00:05,000 --> 00:00:06,000

4
0:00:07.000-->0:00:08.000
«<b>Left</b> --> <b>right</b>»

«A stray line»
"""
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

NOTE Neither this
nor this is shown.

intro
00:01.000 --> 00:02.000 line:0
<v Ann>«Hello
NOTE well»
"""
MARKDOWN = """---
title: Kept
---
# «Title *one*» #
«**Bold** start, and a [link](https://example.org)»

«Setext»
======
- «item»
- «`code` first»
  1. «nested»
* [x] «[task](a)»
> [!NOTE]
> «quoted»
> > - «deep»

```python
# not a heading

print(1)
```
~~~~
```
~~~~

    indented code

1) «step»
   ```
   make
   ```
***
| «Name» | «a \\| b» |
|-|--:|
| `--flag` | «*yes*» |
|| «$5 or $6» |

<!-- a comment -->

$$
x = 1
$$

[label]: https://example.org

[^1]: «A footnote»
[^2]: «And another»
"""


def unmarked(document):
    return re.sub("[«»]", "", document)


class Documents(ToolCase):
    def translate(self, document, kind, name, *flags, says="OK"):
        model = scripted_model.write(self.folder / "model.gguf", says)
        source = {"piped": document.encode()} if name == "-" else {}
        path = name if source else self.write(document, name)
        return self.cli("--each", kind, "-f", path, "--raw", "--verbose-prompt", *flags, model=model, **source)

    def sent(self):
        return [json.loads(text) for text in re.findall(r"(?m)^prompt of \d+ tokens: (.*)", self.messages)]

    def assert_structure_is_kept(self, marked, name):
        parts = re.findall("«([^»]*)»", marked)
        saved = "\ufeff" + unmarked(marked).replace("\n", "\r\n")
        for path in (name, "-"):
            self.assertEqual(self.translate(saved, "paragraph", path), re.sub("«[^»]*»", "OK", marked))
            self.assertEqual(self.sent(), parts)
        by_line = re.sub("«([^»]*)»", lambda part: re.sub(".+", "OK", part[1]), marked)
        self.assertEqual(self.translate(unmarked(marked), "line", name.upper()), by_line)
        self.assertEqual(self.sent(), "\n".join(parts).split("\n"))

    def test_subrip(self):
        self.assert_structure_is_kept(SRT, "film.srt")

    def test_webvtt(self):
        self.assert_structure_is_kept(VTT, "film.vtt")

    def test_markdown(self):
        self.assert_structure_is_kept(MARKDOWN, "page.md")

    def test_further_lines_lose_their_markers_only_for_the_model(self):
        document = "> 1. a\\\n>    b\nlazy\n"
        self.assertEqual(self.translate(document, "line", "a.md"), "> 1. OK\\\n>    OK\nOK\n")
        self.assertEqual(self.translate(document, "paragraph", "a.md", says="x\ny"), "> 1. x\n>    y\n")
        self.assertEqual(self.sent(), ["a\\\nb\nlazy"])

    def test_an_answer_cannot_break_out_of_its_place(self):
        says, cue = ["x|", "\n", "\n", "y"], "1\n00:00:01,000 --> 00:00:02,000\n"
        self.assertEqual(self.translate(cue + "a\n", "line", "a.srt", says=says), cue + "x|\ny\n")
        self.assertEqual(
            self.translate("# a\n- [ ] b\n\n| c |\n|-|\n", "line", "a.md", says=says),
            "# x| y\n- [ ] x|\n  \n  y\n\n| x&#124; y |\n|-|\n",
        )

    def test_a_document_with_nothing_to_answer_is_copied(self):
        self.assertEqual(self.translate("```\na\n```\n", "line", "a.md"), "```\na\n```\n")

    def test_plain_text_has_no_markers_unless_a_format_is_given(self):
        self.assertEqual(self.translate("# a\n", "line", "a.txt"), "OK\n")
        self.assertEqual(self.translate("# a\n", "line", "a.txt", "--format", "markdown"), "# OK\n")
        self.assertEqual(self.translate("# a\n", "line", "a.md", "--format", "text"), "OK\n")


if __name__ == "__main__":
    unittest.main()
