"""What the tests of the APIs for agents share: scripted models, and the chat API as the oracle of a prompt."""

import json
import socket

from server_case import CHAT, ServerCase, read_response, wait_until
from support import scripted_model

ARGUMENTS = {"city": "São Paulo and more", "days": 2}
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
# Only one answer meets it, and no script says that one.
FIXED = {"city": "Oslo", "days": 7}
FIXED_SCHEMA = SCHEMA | {"properties": {name: {"const": value} for name, value in FIXED.items()}}
THOUGHT = "<think>\nLet me see.\n</think>\n\n"


def call_of(name="weather"):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': ARGUMENTS}, ensure_ascii=False)}\n</tool_call>"


def chat_call(name="weather", **arguments):
    return {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


class AgentCase(ServerCase):
    def says(self, script, *flags, **options):
        model = scripted_model.write(self.folder / f"{len(list(self.folder.iterdir()))}.gguf", script, **options)
        self.server = self.serve(*flags, model=model)

    def shows_everything(self, *flags):
        """Starts a server whose prompts hold all that a template is given."""
        everything = "{{ messages | tojson }}{{ enable_thinking }}"
        self.says("Yes.", *flags, template=everything + scripted_model.TEMPLATE)

    def fetch(self, path, body, **headers):
        status, _, answer = self.server.fetch(path, body, **headers)
        self.assertEqual(status, 200, answer)
        return answer

    def assert_last_prompt(self, tokens, **chat):
        """The last prompt, of that many tokens, is this chat's if the cache has all of that."""
        usage = self.fetch(CHAT, chat, Authorization="Bearer none")["usage"]
        self.assertEqual(
            (usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]), (tokens, tokens - 1)
        )

    def events_when_stopped(self, path, body):
        """The events of an endless stream whose server is told twice to stop."""
        self.says("on and on ", loop=True)
        with self.server.send(path, body | {"stream": True, "ignore_eos": True}) as stream:
            stream.recv(1, socket.MSG_PEEK)
            self.server.process.terminate()
            wait_until(lambda: "second signal" in self.server.log.read_text())
            self.server.process.terminate()
            text = read_response(stream)[2]
        events = [event.split("\n") for event in text.split("\n\n") if event.startswith("event: ")]
        return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in events]
