"""The chat page, in headless Chromium."""

import sys
import unittest

from browser import CHROMIUM
from harness import HELLO, SKY, SKY_ANSWER, SKY_REASONING
from page_case import PageCase
from page_rendering import Rendering  # noqa: F401 - they share this file's browser
from page_storage import Storage  # noqa: F401
from server_case import wait_until

# A file, with a text beside it. False if the page takes the file, and true if it leaves the text to the browser.
PASTE = """(name, type) => {
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File(["b"], name, {type}));
  clipboardData.setData("text/plain", name);
  return input.dispatchEvent(new ClipboardEvent("paste", {clipboardData, cancelable: true}));
}"""


class Chatting(PageCase):
    def test_a_conversation(self):
        self.open("-n", 60)
        self.ask(SKY)
        self.assertEqual((self.answers(), self.browser.is_visible(".reasoning p")), ([SKY_ANSWER], False))
        self.browser.click("summary")
        self.assertEqual(wait_until(lambda: self.browser.texts(".reasoning p")), [SKY_REASONING])
        self.assertRegex(self.browser.texts(".note")[0], r"^\d+\.\d tokens/s")
        self.browser.wait_for("device.textContent.startsWith('cpu: ')")
        self.assertFalse(self.browser.is_visible("#key"))

        self.ask("More")
        self.press(".regenerate")
        self.assertEqual((len(self.posts()), self.last_prompt()), (3, [SKY, SKY_ANSWER, "More"]))
        self.browser.click(".user:first-child .edit")
        self.browser.choose(".editor textarea", "Hello")
        self.press(".editor .send")
        self.assertEqual((self.last_prompt(), self.answers()), (["Hello"], [HELLO]))
        self.browser.click("nav .new-chat")
        self.ask("Hello")
        *same, other = (one["headers"]["X-Conversation-Id"] for one in self.posts())
        self.assertEqual((len(set(same)), other in same), (1, False))

    def test_settings_in_chinese_with_an_input_method(self):
        self.open(says=["一", "二", "三"])
        self.browser.click("#open-settings")
        for name, value in {"system": "Be brief.", "temperature": "0.5", "max_tokens": "2"}.items():
            self.browser.type(f"[name={name}]", value)
        self.browser.choose("[name=language]", "zh")
        self.browser.click("#close-settings")
        self.browser.choose("#thinking", "off")
        self.browser.reload()
        self.browser.click("#input")
        self.browser.call("Input.imeSetComposition", text="nihao", selectionStart=5, selectionEnd=5)
        self.browser.press_enter()
        self.browser.call("Input.insertText", text="你好")
        self.browser.press_enter(code=229)
        self.browser.press_enter(modifiers=8)  # Shift
        self.assertEqual(self.browser.texts(".user"), [])
        self.browser.press_enter()
        self.finish()
        self.assertEqual((self.last_prompt(), self.answers()), (["Be brief.", "你好"], ["一二"]))
        sent = [self.last_body().get(name) for name in ("temperature", "enable_thinking", "top_p")]
        self.assertEqual((sent, self.browser.texts(".continue")), ([0.5, False, None], ["继续"]))
        self.press(".continue")
        self.assertEqual((self.last_prompt()[-1], self.answers()), ("一二", ["一二一二"]))

    def test_a_stream_leaves_the_reader_alone_and_outlasts_a_reload(self):
        self.open(says=[*"Some words. " * 3, "\n\n"], loop=True)
        self.send("Hello")
        self.browser.wait_for("log.scrollTop > 300")
        self.browser.point_at("#log", "mouseWheel", deltaX=0, deltaY=-1e6)
        self.browser.wait_for("log.scrollTop == 0")
        select = "getSelection().selectAllChildren(document.querySelector('.answer p')), log.scrollHeight"
        self.browser.wait_for(f"log.scrollHeight > {self.browser.evaluate(select)}")
        view = self.browser.evaluate("[log.scrollTop, getSelection().toString().trim()]")
        self.assertEqual(view, [0, ("Some words. " * 3).strip()])
        self.browser.reload()
        self.server.await_queue(running=0)
        self.assertEqual(self.browser.texts(".note"), ["Unfinished"])
        self.assertGreater(len(self.browser.texts(".answer p")), 20)

    def test_prefill_shows_its_progress_until_it_is_stopped(self):
        self.open(model=self.long_model())
        self.send("a b " * 20_000)
        self.browser.wait_for("/^Reading [\\d,]+ of/.test(document.querySelector('.note').textContent)")
        self.assertEqual((self.browser.is_visible("progress"), self.browser.is_visible("#send")), (True, False))
        self.press("#stop")
        self.assertEqual(self.browser.texts(".note"), ["Stopped"])
        self.server.await_queue(running=0)

    def test_a_full_context_has_a_way_on(self):
        self.open("-c", 256, says=["Yes"])
        for letter in "abc":
            self.ask(letter * 80)
        self.assertIn("context of 256", self.browser.texts(".error")[0])
        self.press(".shorten")
        self.assertEqual((self.last_prompt(), self.answers()), (["c" * 80], ["Yes"] * 3))
        self.assertTrue(self.browser.is_visible(".divider"))

    def test_attached_files(self):
        self.open(says=["Yes"])
        text = "你好 a\r\n```\r\n"
        files = {name: text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gbk")}
        refused = {"latin": "résumés".encode("latin-1"), "binary": bytes(range(256)), "large": b"x" * (2**20 + 1)}
        for name, data in (files | refused).items():
            (self.folder / name).write_bytes(data)
        self.browser.choose_files("#picker", [self.folder / name for name in files | refused])
        self.assertRegex(wait_until(self.notices), r"^latin is not text.*\nbinary is not text.*\nlarge .* 1 MiB\.$")
        self.ask("Read")
        self.assertEqual(
            self.last_prompt(), ["".join(f"{name}:\n````\n你好 a\n```\n````\n\n" for name in files) + "Read"]
        )

    def test_dropped_and_pasted_files(self):
        self.open(says=["Yes"])
        (self.folder / "dropped").write_text("a")
        data = {"items": [], "files": [str(self.folder / "dropped")], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.browser.call("Input.dispatchDragEvent", type=kind, x=500, y=200, data=data)
        self.browser.wait_for("files.children.length == 1")
        self.assertTrue(self.browser.evaluate(f"({PASTE})('cells', 'image/png')"))
        self.assertFalse(self.browser.evaluate(f"({PASTE})('pasted', '')"))
        self.browser.wait_for("files.children.length == 2")
        self.ask("Read")
        self.assertEqual(self.last_prompt(), ["dropped:\n```\na\n```\n\npasted:\n```\nb\n```\n\nRead"])

    def test_the_key_and_a_lost_server(self):
        self.open("--api-key", "sesame")
        self.browser.wait_for("!key.hidden")
        self.ask("Hello")
        self.assertIn("API key", self.browser.texts(".error")[0])
        self.browser.type("#key", "sesame")
        self.browser.press_enter()
        self.finish()
        self.assertEqual(self.answers(), [HELLO])
        self.assertNotIn("sesame", self.browser.evaluate("JSON.stringify(localStorage)"))
        self.server.process.terminate()
        self.server.process.wait()
        self.press(".regenerate")
        self.assertEqual(self.answers(), [HELLO])
        self.assertIn("cannot be reached", self.notices())


if __name__ == "__main__":
    sys.exit(77) if CHROMIUM is None else unittest.main()
