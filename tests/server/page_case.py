"""What the chat page's tests share: one browser, and ways to use the page."""

import atexit
import json
import shutil
import tempfile
from functools import cache

from browser import PLAIN_HOST, Browser
from server_case import ServerCase
from support import scripted_model


@cache
def shared_browser():
    profile = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, profile)
    browser = Browser(profile)
    atexit.register(browser.close)
    return browser


class PageCase(ServerCase):
    """Each test's server has its own port, and so its own storage in the browser."""

    def open(self, *arguments, says=None, loop=False, width=900, **options):
        """`says` is the list of pieces that the model answers with."""
        if says:
            options["model"] = scripted_model.write(self.folder / "scripted.gguf", says, loop=loop)
        self.server = self.serve("--allow-host", PLAIN_HOST, *arguments, **options)
        self.url = f"http://{PLAIN_HOST}:{self.server.port}/"
        self.browser = shared_browser()
        self.browser.events.clear()
        self.browser.open(self.url, width)

    def tearDown(self):
        self.browser.evaluate("localStorage.clear()")
        self.browser.open("about:blank")
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual([one["url"] for one in self.requests() if not one["url"].startswith(self.url)], [])

    def requests(self):
        return [event["request"] for event in self.browser.seen("Network.requestWillBeSent")]

    def posts(self):
        return [one for one in self.requests() if one["method"] == "POST"]

    def last_body(self):
        return json.loads(self.posts()[-1]["postData"])

    def last_prompt(self):
        return [message["content"] for message in self.last_body()["messages"]]

    def finish(self):
        self.browser.wait_for("!document.querySelector('[aria-busy=true]')")

    def send(self, question):
        self.browser.type("#input", question)
        self.browser.press_enter()

    def ask(self, question):
        self.send(question)
        self.finish()

    def press(self, button):
        self.browser.click(button)
        self.finish()

    def answers(self):
        return [text.strip() for text in self.browser.texts(".answer")]

    def notices(self):
        return "\n".join(self.browser.texts("#notices p"))

    def copied_by(self, button):
        self.browser.click(button)
        self.browser.paste("#input")
        return self.browser.evaluate("[input.value, input.value = ''][0]")
