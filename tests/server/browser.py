"""Headless Chromium, driven over the pipe of its DevTools protocol."""

import json
import shutil
import subprocess

from server_case import wait_until

CHROMIUM = shutil.which("chromium-headless-shell")
# Leads to loopback, but is not trusted as that is: a page from there is as one that a phone gets over plain http.
PLAIN_HOST = "server.test"


class Browser:
    def __init__(self, profile):
        # It reads commands from descriptor 3 and answers on 4. Its sandbox cannot run as root, as CI does.
        script = 'exec "$0" --no-sandbox --no-proxy-server --remote-debugging-pipe "$@" 3<&0 4>&1 >&2'
        names = f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(["sh", "-c", script, CHROMIUM, names, f"--user-data-dir={profile}"], **pipes)
        self.session, self.unread, self.calls, self.events = {}, b"", 0, []
        self.new_tab()

    def new_tab(self):
        """Returns what `session` must be for calls to go to this tab, as they now do."""
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ["Network", "Page", "Runtime"]:
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        return self.session

    def close(self):
        self.process.communicate(json.dumps({"id": 0, "method": "Browser.close"}).encode() + b"\0")

    def send(self, number, method, parameters):
        command = {"id": number, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()

    def call(self, method, **parameters):
        self.calls += 1
        self.send(self.calls, method, parameters)
        while (message := self.receive()).get("id") != self.calls:
            self.note(message)
        assert "error" not in message, message
        return message["result"]

    def receive(self):
        while b"\0" not in self.unread:
            data = self.process.stdout.read1()
            assert data, "Chromium has ended"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def note(self, event):
        self.events.append(event)
        if event.get("method") == "Page.javascriptDialogOpening":
            self.send(0, "Page.handleJavaScriptDialog", {"accept": True})

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url, width=900, height=700):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=width < 500
        )
        self.load("Page.navigate", url=url)

    def reload(self):
        self.load("Page.reload")

    def load(self, method, **parameters):
        loads = len(self.seen("Page.loadEventFired"))
        self.call(method, **parameters)
        while len(self.seen("Page.loadEventFired")) == loads:
            self.note(self.receive())

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait_for(self, expression):
        return wait_until(lambda: self.evaluate(expression))

    def on_all(self, selector, expression):
        """The expression's value for each `node` that matches."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {expression})")

    def texts(self, selector):
        return self.on_all(selector, "node.textContent")

    def is_visible(self, selector):
        return any(self.on_all(selector, "node.checkVisibility({visibilityProperty: true})"))

    def point_at(self, selector, kind, **details):
        """Sends a mouse event to the middle of the last match."""
        box = self.on_all(selector, "node.getBoundingClientRect().toJSON()")[-1]
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type=kind, **place, **details)

    def click(self, selector):
        self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].at(-1).scrollIntoViewIfNeeded()")
        for kind in ["mousePressed", "mouseReleased"]:
            self.point_at(selector, kind, button="left", clickCount=1)

    def type(self, selector, text):
        self.click(selector)
        self.call("Input.insertText", text=text)

    def choose(self, selector, value):
        self.on_all(selector, f"(node.value = {json.dumps(value)}, node.dispatchEvent(new Event('input')))")

    def choose_files(self, selector, paths):
        field = self.call("Runtime.evaluate", expression=f"document.querySelector({json.dumps(selector)})")["result"]
        self.call("DOM.setFileInputFiles", objectId=field["objectId"], files=list(map(str, paths)))

    def press_enter(self, code=13, **options):
        self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", windowsVirtualKeyCode=code, **options)

    def paste(self, selector):
        self.click(selector)
        self.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
