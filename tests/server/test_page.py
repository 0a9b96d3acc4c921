"""The chat page, in headless Chromium."""

import json
import sys
import tempfile
import unittest

from browser import CHROMIUM, Browser
from harness import HELLO, SKY, SKY_ANSWER, SKY_REASONING
from server_case import ServerCase

MARKUP = '<img src="/x" onerror="document.title = 1"><script>document.title = 1</script><b>&amp;</b>'
WIDE_CODE = "if a < b:\n    print(" + "1, " * 60 + ")"


class Page(ServerCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.addClassCleanup(cls.browser.close)

    def open(self, *arguments, width=900, **options):
        self.server = self.serve(*arguments, **options)
        self.url = f"http://127.0.0.1:{self.server.port}/"
        self.browser.open("about:blank")  # silences the last test's page
        self.browser.events.clear()
        self.browser.open(self.url, width)

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual([one["url"] for one in self.requests() if not one["url"].startswith((self.url, "data:"))], [])

    def requests(self):
        return [event["request"] for event in self.browser.seen("Network.requestWillBeSent")]

    def ask(self, question):
        self.browser.type("#input", question)
        self.browser.press_enter()
        self.browser.wait_for("running === null")

    def test_a_conversation(self):
        self.open("-n", 60)
        self.assertLess(len(self.server.fetch("/")[2].encode()), 50_000)
        self.ask(SKY)
        self.assertEqual(
            (self.browser.texts(".answer"), self.browser.texts("details p")), ([SKY_ANSWER], [SKY_REASONING])
        )
        self.assertFalse(self.browser.is_visible("details p"))
        self.browser.click("summary")
        self.assertTrue(self.browser.is_visible("details p"))
        self.assertRegex(self.browser.texts(".note")[0], r"^\d+\.\d tokens/s")
        self.browser.wait_for("device.textContent.startsWith('cpu: ')")
        self.assertFalse(self.browser.is_visible("#key"))

        self.ask("More")
        self.browser.click("#clear")
        self.ask("Hello")
        self.assertEqual(self.browser.texts(".answer"), [HELLO])
        posts = [one for one in self.requests() if one["method"] == "POST"]
        sent = [[message["content"] for message in json.loads(one["postData"])["messages"]] for one in posts]
        self.assertEqual(sent, [[SKY], [SKY, SKY_ANSWER, "More"], ["Hello"]])
        first, second, third = (one["headers"]["X-Conversation-Id"] for one in posts)
        self.assertTrue(first == second != third)

    def test_output_is_text_and_code_fits_a_phone(self):
        self.open(model=self.model_that_writes(MARKUP + "x" * 99, f"```python\n{WIDE_CODE}\n```\nUse `a`."), width=360)
        self.ask(SKY)
        self.assertIn(MARKUP, self.browser.texts(".answer")[0])
        self.assertEqual(self.browser.texts(".answer code"), [WIDE_CODE, "a"])
        self.assertEqual(self.browser.texts(".answer pre"), [WIDE_CODE])
        self.browser.type("#input", MARKUP)
        self.browser.click("#send")
        self.assertEqual(self.browser.texts(".user"), [SKY, MARKUP])
        self.assertEqual(self.browser.texts("main img, main script, main b"), [])
        widths = self.browser.evaluate("[innerWidth, document.documentElement.scrollWidth, log.scrollWidth]")
        self.assertEqual(max(widths), 360)

    def test_the_answer_streams_until_it_is_stopped(self):
        self.open("--ignore-eos", model=self.long_model())
        self.browser.type("#input", "Hello")
        self.browser.press_enter()
        self.browser.wait_for("document.querySelector('.answer').textContent.startsWith('Hello!')")
        self.assertFalse(self.browser.is_visible("#send"))
        self.browser.click("#stop")
        self.browser.wait_for("running === null")
        self.assertEqual(self.browser.texts(".note"), ["Stopped"])
        self.server.await_queue(running=0)

    def test_enter_does_not_send_while_composing(self):
        self.open("-n", 5)
        self.browser.click("#input")
        self.browser.call("Input.imeSetComposition", text="nihao", selectionStart=5, selectionEnd=5)
        self.browser.press_enter()
        self.browser.call("Input.insertText", text="你好")
        self.browser.press_enter(code=229)
        self.browser.press_enter(modifiers=8)  # Shift
        self.assertEqual(self.browser.texts(".user"), [])
        self.browser.press_enter()
        self.assertEqual(self.browser.texts(".user"), ["你好"])

    def test_the_key(self):
        self.open("--api-key", "sesame")
        self.browser.wait_for("!key.hidden")
        self.ask("Hello")
        self.assertIn("API key", self.browser.texts(".error")[0])
        self.browser.type("#key", "sesame")
        self.browser.press_enter()  # the question is back in its field
        self.browser.wait_for("running === null")
        self.assertEqual(self.browser.texts(".answer"), ["", HELLO])


if __name__ == "__main__":
    sys.exit(77) if CHROMIUM is None else unittest.main()
