"""What the chat page keeps in the browser. test_page.py runs these."""

import json

from harness import HELLO
from page_case import PageCase
from server_case import wait_until

FILL_STORAGE = """for (let size = 1 << 23; size > 0; size >>= 1) {
  try { localStorage.setItem(size, "x".repeat(size)); } catch {}
}"""
MAY_SLEEP = "addEventListener('storage', event => window.isAsleep && event.stopImmediatePropagation())"
BLOCK_STORAGE = """Object.defineProperty(window, "localStorage", {
  configurable: true, get() { throw new DOMException("denied", "SecurityError"); },
}), 0"""


class Storage(PageCase):
    def titles(self):
        return self.browser.texts(".title")

    def exported_by(self, button, name):
        self.browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.folder))
        self.browser.click(button)
        return wait_until(lambda: (self.folder / name).exists() and (self.folder / name).read_text())

    def test_chats_outlast_a_reload_and_unreadable_ones_are_left_alone(self):
        self.open()
        foreign = {"later": json.dumps({"version": 2, "title": "Later"}), "damaged": "{"}
        for name, raw in foreign.items():
            self.browser.evaluate(f"localStorage.setItem('qwenrt.chat.{name}', {json.dumps(raw)})")
        self.ask("Hello")
        self.browser.reload()
        self.assertEqual((self.answers(), sorted(self.titles())), ([HELLO], ["Hello", "Later", "damaged"]))
        self.browser.click(".title[title=Later]")
        self.assertIn("later version", self.notices())
        markdown = self.exported_by("[aria-current=true] .export", "Hello.md")
        self.assertEqual(markdown, f"# Hello\n\n## User\n\nHello\n\n## Assistant\n\n{HELLO}\n")
        chat, *others = json.loads(self.exported_by("#export-all", "qwenrt-chats.json"))
        self.assertEqual((chat["version"], [one["content"] for one in chat["messages"]]), (1, ["Hello", HELLO]))
        self.assertCountEqual(others, foreign.values())
        self.browser.click("[aria-current=true] .delete")
        self.assertEqual(self.answers(), [])
        self.assertCountEqual(self.browser.evaluate("Object.values(localStorage)"), foreign.values())

    def imported(self, text):
        (self.folder / "chats.json").write_text(text)
        self.browser.evaluate("notices.replaceChildren()")
        self.browser.choose_files("#import-picker", [self.folder / "chats.json"])
        return wait_until(self.notices)

    def test_an_import_adds_what_is_missing_and_replaces_nothing(self):
        self.open(says=["Yes"])
        self.ask("One")
        export = self.exported_by("#export-all", "qwenrt-chats.json")
        self.assertRegex(self.imported(export), "imported: 0.*here: 1.*Unreadable: 0")
        self.ask("Two")
        [chat] = json.loads(export)
        broken = [chat | change for change in ({"start": 1}, {"messages": []}, {"version": 2})]
        self.assertRegex(self.imported(json.dumps([chat, None, *broken])), "imported: 1.*here: 0.*Unreadable: 4")
        self.assertIn("chats.json is not", self.imported("# One"))
        self.browser.reload()
        self.assertEqual((self.titles(), self.answers()), (["One"] * 2, ["Yes"] * 2))
        self.browser.click(".title")
        self.ask("Three")
        self.assertEqual(self.last_prompt(), ["One", "Yes", "Three"])

    def test_an_answer_is_kept_until_its_successor_begins(self):
        self.open(says=["Yes"])
        self.ask("One")
        self.browser.evaluate("window.fetch = () => new Promise(() => {}), 0")
        self.browser.click(".regenerate")
        self.assertEqual(self.answers(), [""])
        self.assertIn("Yes", self.browser.evaluate("JSON.stringify(localStorage)"))
        self.browser.reload()
        self.assertEqual(self.answers(), ["Yes"])

    def test_two_tabs_lose_nothing(self):
        self.open(says=["Yes"])
        self.browser.call("Page.addScriptToEvaluateOnNewDocument", source=MAY_SLEEP)
        self.browser.reload()
        self.ask("One")
        first, address = self.browser.session, self.browser.evaluate("location.href")
        self.browser.new_tab()
        self.browser.open(address)
        self.ask("Two")
        second, self.browser.session = self.browser.session, first
        self.browser.wait_for("log.children.length == 4 && !log.textContent.includes('Unfinished')")
        self.browser.evaluate("window.isAsleep = true")
        self.browser.session = second
        self.ask("Three")
        self.browser.call("Page.close")
        self.browser.session = first
        self.browser.wait_for("Object.values(localStorage).join().includes('Three')")
        self.ask("Four")
        self.assertIn("Both versions", self.notices())
        chats = map(json.loads, self.browser.evaluate("Object.values(localStorage)"))
        questions = [[message["content"] for message in chat["messages"][::2]] for chat in chats]
        self.assertCountEqual(questions, [["One", "Two", "Three"], ["One", "Two", "Four"]])

    def test_a_full_or_blocked_store_says_so(self):
        self.open(says=["Yes"])
        self.ask("Old " * 500)
        self.browser.click("nav .new-chat")
        self.browser.evaluate(FILL_STORAGE)
        self.ask("New")
        self.assertIn("storage is full", self.notices())
        self.browser.click(".title")
        self.browser.click("[aria-current=true] .delete")
        self.assertEqual(self.notices(), "")
        self.browser.reload()
        self.assertEqual(self.titles(), ["New"])

        self.browser.evaluate(BLOCK_STORAGE)
        self.ask("Unsaved")
        self.assertIn("blocks storage", self.notices())
        self.assertIn("Yes", self.exported_by("[aria-current=true] .export", "Unsaved.md"))
        self.browser.reload()
        self.assertEqual(self.browser.seen("Page.javascriptDialogOpening")[-1]["type"], "beforeunload")
