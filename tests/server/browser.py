"""Headless Chromium, driven over the pipe of its DevTools protocol."""

import json
import shutil
import subprocess

from server_case import wait_until

CHROMIUM = shutil.which("chromium-headless-shell")


class Browser:
    def __init__(self, profile):
        # It reads commands from descriptor 3 and answers on 4. Its sandbox cannot run as root, as CI does.
        script = 'exec "$0" --no-sandbox --no-proxy-server --remote-debugging-pipe --user-data-dir="$1" 3<&0 4>&1 >&2'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(["sh", "-c", script, CHROMIUM, profile], **pipes)
        self.session, self.unread, self.calls, self.events = {}, b"", 0, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ["Network", "Runtime"]:
            self.call(f"{domain}.enable")

    def close(self):
        self.process.communicate(json.dumps({"id": 0, "method": "Browser.close"}).encode() + b"\0")

    def call(self, method, **parameters):
        self.calls += 1
        command = {"id": self.calls, "method": method, "params": parameters} | self.session
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.calls:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def receive(self):
        while b"\0" not in self.unread:
            data = self.process.stdout.read1()
            assert data, "Chromium has ended"
            self.unread += data
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url, width=900, height=700):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=width < 500
        )
        self.call("Page.navigate", url=url)
        self.wait_for(f"location.href == {json.dumps(url)} && document.readyState == 'complete'")

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait_for(self, expression):
        return wait_until(lambda: self.evaluate(expression))

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll('{selector}')].map(node => node.textContent)")

    def is_visible(self, selector):
        return self.evaluate(f"document.querySelector('{selector}').checkVisibility()")

    def click(self, selector):
        box = self.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        for kind in ["mousePressed", "mouseReleased"]:
            self.call(
                "Input.dispatchMouseEvent", type=kind, x=box["x"] + 5, y=box["y"] + 5, button="left", clickCount=1
            )

    def type(self, selector, text):
        self.click(selector)
        self.call("Input.insertText", text=text)

    def press_enter(self, code=13, **options):
        self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", windowsVirtualKeyCode=code, **options)
