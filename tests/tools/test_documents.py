"""What qwen-cli --each keeps of subtitles and Markdown. In each document, «…» marks what goes to the model."""

import json
import re
import textwrap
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

    def assert_parts(self, name, *documents):
        for marked in documents:
            with self.subTest(marked):
                self.assertEqual(self.translate(unmarked(marked), "paragraph", name), re.sub("«[^»]*»", "OK", marked))
                self.assertEqual(self.sent(), re.findall("«([^»]*)»", marked))
                by_line = re.sub("«([^»]*)»", lambda part: re.sub(".+", "OK", part[1]), marked)
                self.assertEqual(self.translate(unmarked(marked), "line", name), by_line)

    def test_prose_after_an_odd_fence_is_answered(self):
        self.assert_parts(
            "a.md",
            "«Run:»\n    ```sh\n    ls\n    ```\n\n# «After»\n\n«More text»\n",
            "«Run:»\n\t```sh\n\tls\n\n\tpwd\n\t```\n\t«Then»\n\n«More»\n",
            "«!!! note»\n    ```py\n    x=1\n    ```\n\n# «After»\n\n```\ncode\n```\n\n«End»\n",
            "«Never closed:»\n    ```\n    ls\n\n«After»\n",
            "```\ncode\n```\t\n\n«After»\n> ~~~\n> code\n> ~~~ \t\n> «Quoted»\n",
            "1. «Step»\n    ```\n   make\n   ```\n2. «Next»\n\n```\n    ```\n$$\n```\n«End»\n",
        )
        note = "!!! note\n    Text\n    ```py\n    x=1\n    ```\n\n# After\n"
        self.assertEqual(self.translate(note, "line", "a.md"), "OK\n    OK\n    ```py\n    x=1\n    ```\n\n# OK\n")

    def test_a_table_may_follow_text_directly(self):
        table = "| «a» | «b» |\n|---|-|\n| «c» | «d» |\n"
        nested = (lead + "«Options:»\n" + textwrap.indent(table, more) for lead, more in (("> ", "> "), ("- ", "  ")))
        self.assert_parts("a.md", "«Options:»\n" + table + "| «e» | «f» |\n| «-» | «-» |\n", *nested)

    def test_formulas_are_copied(self):
        self.assert_parts(
            "a.md",
            "$$\nx^2\n$$\n«where x is.»\n\n«Energy is»\n$$\nE=mc^2\n$$\n",
            "$$\na\n+ b\n- c\n$$\n\n$$\na\n=\n\nb\n$$\n\n$$a\n+ b$$\n«End»\n",
            "- «Item»\n  $$\n  - a\n  $$\n> $$\n> + b\n> $$\n> «Quoted»\n",
            "«$$ is the shell's id.»\n\n«Prose»\n\n$$\nx\n$$\n",
        )

    def test_only_settings_are_front_matter(self):
        self.assert_parts(
            "a.md",
            "---\n«First chapter.»\n\n«More text.»\n\n---\n\n«Second.»\n",
            "---\n# «Slide»\n\n«He said: go.»\n\n---\n",
            "---\n# A comment\ntitle: a\n\ntags: b\n---\n«Text»\n",
            "+++\ntitle = 'a'\n+++\n«Text»\n",
        )

    def test_a_line_of_spaces_does_not_end_a_webvtt_cue(self):
        cue = "00:00:00.000 --> 00:00:02.000 align:start position:0%\n \n«hello<00:00:00.480><c> world</c>»\n"
        self.assert_parts("a.vtt", "WEBVTT\n\n" + cue)

    def test_only_known_tags_are_kept_from_the_model(self):
        texts = ("«<Door slams>»", "«<<Bonjour>>»", "<I>«<I see>»</I>", '<font color="red"><c.a>«1 < 2»</c></font>')
        self.assert_parts("a.srt", "".join(f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n\n" for text in texts))

    def test_sloppy_subrip(self):
        self.assert_parts(
            "-",
            "1\n\n00:00:01,000 --> 00:00:02,000\n«Hello»\n\n2\n\n00:00:03,000 --> 00:00:04,000\n«42»\n\n"
            "00:00:05,000 -> 00:00:06,000\n«9:00 -> 9:30»\n",
        )

    def test_subtitles_with_doubled_returns(self):
        for name, marked in (("a.srt", SRT), ("a.vtt", VTT)):
            output = self.translate(unmarked(marked).replace("\n", "\r\r\n"), "paragraph", name)
            self.assertEqual(output, re.sub("«[^»]*»", "OK", marked))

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
        self.assertEqual(self.translate("    a\n\n    b\n", "line", "a.md"), "    a\n\n    b\n")
        self.assert_says("nothing to answer", "--format text")

    def test_plain_text_has_no_markers_unless_a_format_is_given(self):
        self.assertEqual(self.translate("# a\n", "line", "a.txt"), "OK\n")
        self.assertEqual(self.translate("# a\n", "line", "a.txt", "--format", "markdown"), "# OK\n")
        self.assertEqual(self.translate("# a\n", "line", "a.md", "--format", "text"), "OK\n")


if __name__ == "__main__":
    unittest.main()
