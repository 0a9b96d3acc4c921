"""What the server's tests share: a real qwen-server on loopback, and ways to talk to it."""

import http.client
import json
import re
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from harness import QWEN, TIMEOUT, ToolCase, edit_json, read_json

CHAT = "/v1/chat/completions"
TEXT = "/v1/completions"
HELLO_PROMPT = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
SHORT = {"prompt": "x", "max_tokens": 1}
# With long_model(), these take minutes: one in decoding, the other in prefill.
ENDLESS = {"prompt": "Hello", "max_tokens": -1, "ignore_eos": True}
LONG_PROMPT = {"prompt": [5, 6, 7, 8, 9] * 24000}


def user(content):
    return [{"role": "user", "content": content}]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value


def read_response(connection):
    """The status, the headers, and the body, decoded if it is JSON."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    body = response.read().decode()
    return response.status, response.headers, json.loads(body) if body.startswith("{") else body


@dataclass
class Server:
    port: int
    process: Popen = None
    log: Path = None

    def client(self, key="none", **options):
        import openai  # takes seconds, and not every test file needs it

        local = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.port}/v1", api_key=key, max_retries=0, http_client=local, **options
        )

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=TIMEOUT)
        connection.sendall(data)
        return connection

    def send(self, path, body=None, method=None, **headers):
        """Returns the open socket. A header's name has underscores for hyphens, and None leaves it out."""
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        headers = {"Host": f"127.0.0.1:{self.port}", "Content_Length": len(data) or None} | headers
        lines = [f"{method or ('POST' if data else 'GET')} {path} HTTP/1.1"]
        lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items() if value is not None]
        return self.connect("\r\n".join(lines).encode() + b"\r\n\r\n" + data)

    def fetch(self, *arguments, **headers):
        with self.send(*arguments, **headers) as connection:
            return read_response(connection)

    def hello(self):
        return self.fetch(CHAT, {"messages": user("Hello")})[2]["choices"][0]["message"]["content"]

    def health(self):
        return self.fetch("/health")[2]

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.*)$", self.fetch("/metrics")[2], re.MULTILINE)[1])

    def await_queue(self, running, waiting=0):
        wait_until(lambda: self.health()["queue"] == {"running": running, "waiting": waiting})


class ServerCase(ToolCase):
    def serve(self, *arguments, model=QWEN, greedy=True, **options):
        log = self.folder / f"server-{time.monotonic_ns()}.log"
        with log.open("wb") as output:
            flags = [
                *(["-m", model] if model else []),
                "--port",
                0,
                "-t",
                1,
                *(["--temp", 0] if greedy else []),
                *arguments,
            ]
            process = self.start("qwen-server", *flags, stdout=output, stderr=output, **options)
        wait_until(lambda: "listening on" in log.read_text() or process.poll() is not None)
        self.assertIsNone(process.poll(), log.read_text())
        return Server(int(re.search(r"listening on http://.*:(\d+)", log.read_text())[1]), process, log)

    def model_that_writes(self, first, second):
        """Asked about the sky, it writes these texts in place of the two think tags."""
        folder = self.copy_model()
        spellings = {"<think>": first, "</think>": second}
        tokens = read_json(folder / "tokenizer.json")["added_tokens"]
        for token in tokens:
            token["content"] = spellings.get(token["content"], token["content"])
        edit_json(folder / "tokenizer.json", added_tokens=tokens)
        return folder

    def assert_prompt_was(self, prompt):
        """Of an earlier request to self.server. Only the very same prompt is cached whole."""
        again = self.server.fetch("/completion", {"prompt": prompt, "n_predict": 0})[2]
        self.assertEqual(again["tokens_cached"], again["tokens_evaluated"] - 1)

    def assert_refused(self, response, status, *texts):
        self.assertEqual(response[0], status, response[2])
        self.assertEqual(set(response[2]["error"]), {"message", "type", "param", "code"})
        for text in texts:
            self.assertIn(text, response[2]["error"]["message"])


class ApiCase(ServerCase):
    def connect(self, *arguments, **options):
        self.server = self.serve(*arguments, **options)
        # The client then checks every response against OpenAI's schema.
        self.client = self.enterContext(self.server.client(_strict_response_validation=True))

    def chat(self, question, **options):
        messages = user(question) if isinstance(question, str) else question
        return self.client.chat.completions.create(model="any", messages=messages, **options)

    def answer(self, question, **options):
        return self.chat(question, **options).choices[0].message.content

    def complete(self, prompt, **options):
        return self.client.completions.create(model="any", prompt=prompt, **options)

    def stream_text(self, prompt, **options):
        # The schema forgets that a text's chunks have no finish_reason before the last.
        with self.server.client() as lenient:
            return list(lenient.completions.create(model="any", prompt=prompt, stream=True, **options))
