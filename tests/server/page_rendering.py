"""How the chat page shows a model's text. test_page.py runs these."""

import json
import re

from page_case import PageCase

HOSTILE = [
    '<img src="/x" onerror="document.title = 1"><script>document.title = 1</script><style>* {color: red}</style>',
    '\n\n<form action="/x"><button id="send" class="error">Go</button></form><iframe src="/x"></iframe>',
    "\n\n![a picture](http://pictures.test/x.png) ![](/x) [js](javascript:document.title=1) [here](/x) [hash](#x)",
    "\n\n[data](data:text/html,x) [page](https://pages.test/a) $\\href{/x}{a} \\includegraphics{/x} \\htmlId{send}{b}$",
    '\n\n$\\def\\a{\\a\\a}\\a$ $\\rule{999em}{999em}$\n\n```"><img src=/x>\n</pre><img src=/x>\n```',
]
WIDE_CODE = "if a < b:\n\tprint('$x$', " + "1, " * 60 + ")"

# The source, its formulas, and the text around them.
FORMULAS = [
    (r"$a*b$ and $c*d$, \(x_1\), $ y_2 $", ["a*b", "c*d", "x_1", " y_2 "], " and , , "),
    ("\\[\na\n=\n- b \\\\ c\n\\]\nso $$d$$", ["\na\n=\n- b \\\\ c\n", "d"], "so "),
    (r"It is \boxed{\frac{1}{2}}.", [r"\boxed{\frac{1}{2}}"], "It is ."),
    ("> $$\n> a\n> $$", ["\na\n"], ""),
    ("| a |\n|---|\n| $|x|$ |", ["|x|"], "a"),
    ("解得$x=1$，即**$y$**。", ["x=1", "y"], "解得，即。"),
    ("苹果$5，而梨是$n$个", ["n"], "苹果$5，而梨是个"),
    ("$5 and $10, $5-$10, 5 $ and 10 $ each", [], "$5 and $10, $5-$10, 5 $ and 10 $ each"),
    (r"`$x$` and \$y\$ in $HOME/$USER", [], "$x$ and $y$ in $HOME/$USER"),
    (r"$20% \times 5\%$, $\alpha $", [r"20\% \times 5\%", r"\alpha "], ", "),
    (r"$\ce{H2O}$ $$\label{a} \mbox{b}$$", [r"\ce{H2O}", r"\label{a} \mbox{b}"], " "),
    (r"\boxed{\text{①}}", [r"\boxed{\text{{\mathstrut①}}}"], ""),
    (r"$\nosuch{x}$", [], r"$\nosuch{x}$"),
]
# The source, a selector, and the texts that it finds.
MARKDOWN = [
    ("**注意：**这是**“重点”**，约**50%**的人", "strong", ["注意：", "“重点”", "50%"]),
    ("*a **b** c* and _d_, e_f_g, 2 * 3 * 4", "em", ["a b c", "d"]),
    ("2*x + 3*y, x**2 + y**2, (a)*(b)*(c), **S**ix, 用C**写**, **a*b**", ":is(em, strong)", ["S", "写", "a*b"]),
    ("Fill in: ____a, ____ and (______)，______。", "p", ["Fill in: ____a, ____ and (______)，______。"]),
    ("a\n---\nb\n===", ":is(h1, h2, hr)", ["", "b"]),
    ("到https://pages.test查“https://pages.test/词条”", "a", ["https://pages.test", "https://pages.test/词条"]),
    ("3~5天或7~9天，~~不是~~", "del", ["不是"]),
    ("见https://pages.test/a。然后", "a", ["https://pages.test/a"]),
    ("| a | b |\n|---|---|\n| 1<br>2 | 3 |", "td:has(br)", ["12"]),
    ("1. a\n\n   ```sh\n   echo $a $b$\n\n   ls\n   ```\n\n2. b", "ol code", ["echo $a $b$\n\nls"]),
    ('```python\n"""' + "if\n" * 20 + '"""\nimport a\n```', ".hljs-keyword", ["import"]),
    ("```constructor\na\n```", "code", ["a"]),
    ("[1]: https://pages.test/a", "p", ["[1]: https://pages.test/a"]),
    ("> 1. ```c\n>    still *open*", "ol code", ["still *open*"]),
]

# Shows each text at once, and a character at a time.
RENDER = """async texts => {
  const {Prose} = await import(document.querySelector("[type=module]").src.replace("main.js", "prose.js"));
  for (const text of texts) {
    const [whole, streamed] = [new Prose(), new Prose()];
    whole.show(text);
    for (let end = 1; end <= text.length; end += 1) streamed.show(text.slice(0, end));
    whole.node.classList.add("whole");
    streamed.node.classList.add("streamed");
    log.append(whole.node, streamed.node);
  }
}"""
# Selects what has been shown of a text, and then shows the rest.
SELECT = """async (start, rest) => {
  const {Prose} = await import(document.querySelector("[type=module]").src.replace("main.js", "prose.js"));
  const prose = new Prose();
  log.append(prose.node);
  prose.show(start);
  const block = prose.node.querySelector("p, code");
  const last = document.createTreeWalker(block, NodeFilter.SHOW_TEXT).lastChild();
  getSelection().setBaseAndExtent(block, 0, last, last.length);
  prose.show(start + rest);
  return getSelection().toString();
}"""
AROUND_FORMULAS = """{
  node.querySelectorAll(".katex").forEach(formula => formula.remove());
  return node.textContent.replaceAll("\\n", "");
}"""


class Rendering(PageCase):
    def test_markdown_and_formulas_whole_and_streamed(self):
        self.open()
        sources = [source for source, *_ in FORMULAS + MARKDOWN]
        self.browser.evaluate(f"({RENDER})({json.dumps([*sources, (chr(10) * 2).join(sources)])})")
        self.assertEqual(*(self.browser.on_all(kind, "node.innerHTML") for kind in (".whole", ".streamed")))
        for number, (source, selector, texts) in enumerate(MARKDOWN, len(FORMULAS)):
            self.assertEqual(self.browser.texts(f".whole:nth-child({2 * number + 1}) {selector}"), texts, source)
        formulas = self.browser.on_all(".whole", "[...node.querySelectorAll('annotation')].map(tex => tex.textContent)")
        found = list(zip(sources, formulas, self.browser.on_all(".whole", AROUND_FORMULAS), strict=False))
        self.assertEqual(found[: len(FORMULAS)], FORMULAS)

        crowded = "*a* <b> " * 400
        self.browser.evaluate(f"({SELECT})({json.dumps(crowded)}, '')")
        self.assertEqual(self.browser.texts(".prose p")[-1].strip(), crowded.strip())

        code = "\n".join(f"x = {line}" for line in range(20)) + "  # and"
        for start, rest, selected in [("A **b** c", " d\n\ne", "A b c"), (f"```py\n{code}", " on\ny\n```", code)]:
            self.assertEqual(self.browser.evaluate(f"({SELECT})(...{json.dumps([start, rest])})"), selected)

    def test_no_text_becomes_markup(self):
        self.open(says=HOSTILE)
        file = self.folder / "<img src=x>.txt"
        file.write_text(HOSTILE[0])
        self.browser.choose_files("#picker", [file])
        self.browser.wait_for("files.children.length")
        self.ask(HOSTILE[0])
        for selector in (".question", ".file pre", ".answer"):
            self.assertIn(HOSTILE[0], self.browser.texts(selector)[0])
        self.assertEqual(self.browser.texts(".title"), [HOSTILE[0][:60]])
        self.assertEqual(self.browser.texts(":is(#log, nav) :is(img, script, style, form, iframe, .error, #send)"), [])
        links = self.browser.on_all("#log [href]:not(use)", "[node.href, node.target, node.rel]")
        addresses = ["http://pictures.test/x.png", "https://pages.test/a"]
        self.assertEqual(links, [[address, "_blank", "noopener noreferrer"] for address in addresses])
        self.assertLess(self.browser.on_all(".answer", "node.offsetHeight")[0], 1000)
        self.assertNotIn(self.url + "x", [one["url"] for one in self.requests()])

        # What the policy would still refuse.
        attempts = """[
          () => log.innerHTML = "<b>",
          () => document.body.append(Object.assign(document.createElement("script"), {text: "1"})),
        ].map(attempt => { try { attempt(); } catch (error) { return error.name; } })"""
        self.assertEqual(self.browser.evaluate(attempts), ["TypeError"] * 2)
        self.assertEqual(self.browser.evaluate("log.setAttribute('style', 'opacity: 0'), log.style.opacity"), "")

    def test_a_phone_fits_all_and_copies_over_plain_http(self):
        table = "|" + " heading |" * 12 + "\n|" + "---|" * 12
        pieces = ["x" * 99, f"\n```python\n{WIDE_CODE}\n```\n", table, "\n\n$$" + "a+" * 60 + "b$$"]
        self.open(says=pieces, width=360)
        self.browser.call("Emulation.setTouchEmulationEnabled", enabled=True)
        self.addCleanup(self.browser.call, "Emulation.setTouchEmulationEnabled", enabled=False)
        self.assertFalse(self.browser.evaluate("isSecureContext"))
        self.browser.type("#input", "y" * 99)
        self.browser.press_enter(text="\r")
        self.press("#send")
        self.assertEqual(self.last_prompt(), ["y" * 99 + "\n"])
        widths = "[innerWidth, document.documentElement.scrollWidth, log.scrollWidth]"
        self.assertEqual(max(self.browser.evaluate(widths)), 360)
        self.browser.wait_for("[...document.fonts].some(font => font.status == 'loaded')")
        self.assertEqual(self.copied_by("pre .copy"), WIDE_CODE)
        self.assertEqual(self.copied_by("footer .copy"), "".join(pieces))
        self.assertFalse(self.browser.is_visible("nav"))
        self.browser.click("#menu")
        self.assertTrue(self.browser.is_visible("nav"))

    def test_browsers_may_keep_only_this_versions_files(self):
        self.open()
        script = re.search(r'"(page/v-\w+/main.js)"', self.server.fetch("/")[2])[1]
        for path in ("/", "/page/main.js", "/page/v-0/main.js", f"/{script}"):
            status, headers, _ = self.server.fetch(path)
            keeping = "max-age=31536000, immutable" if script in path else "no-store"
            self.assertEqual((status, headers.get_all("Cache-Control")), (200, [keeping]))
        self.assertEqual([one["url"] for one in self.requests() if re.search("/page/(?!v-)", one["url"])], [])

    def test_without_the_libraries_answers_are_plain_text(self):
        self.open(says=["**a** ", HOSTILE[0]])
        self.assertIn("Apache License", self.server.fetch("/page/licenses.txt")[2])
        self.browser.call("Network.setBlockedURLs", urls=["*/purify.js"])
        self.addCleanup(self.browser.call, "Network.setBlockedURLs", urls=[])
        self.browser.reload()
        self.ask("Hello")
        self.assertEqual(self.answers(), ["**a** " + HOSTILE[0]])
        self.assertIn("node-dompurify", self.notices())
