"""The nginx configuration that the manual offers, in front of two replicas."""

import os
import shutil
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BIN, HELLO
from server_case import CHAT, ENDLESS, TEXT, Server, ServerCase, read_response, user, wait_until

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:{BIN.parent / 'server-tests/usr/sbin'}")
CONFIGURATION = Path(__file__).resolve().parents[2] / "tools/server/nginx.conf"
CONVERSATIONS = [f"chat-{number}" for number in range(24)]


class Replicas(ServerCase):
    def setUp(self):
        super().setUp()
        model = self.long_model()
        self.replicas = {name: self.serve("--alias", name, "--parallel", 1, model=model) for name in "ab"}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.proxy = Server(probe.getsockname()[1])
        text = CONFIGURATION.read_text()
        for written, server in zip([8080, 8081, 8082], [self.proxy, *self.replicas.values()], strict=True):
            text = text.replace(f":{written};", f":{server.port};")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        whole = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}\n{text} }}"
        command = [NGINX, "-p", self.folder, "-e", "errors", "-c", self.write(whole, "nginx.conf")]
        nginx = self.enterContext(subprocess.Popen(command))
        self.addCleanup(nginx.kill)
        wait_until(lambda: (self.folder / "pid").exists() or nginx.poll() is not None)

    def ask(self, conversation, messages):
        status, _, body = self.proxy.fetch(
            CHAT, {"messages": messages, "max_tokens": 40}, X_Conversation_Id=conversation
        )
        self.assertEqual(status, 200, body)
        return body

    def test_a_conversation_stays_where_it_is_cached(self):
        homes = set()
        for conversation in [*CONVERSATIONS, None]:
            messages = user(f"{conversation} says hello")
            first = self.ask(conversation, messages)
            second = self.ask(conversation, [*messages, first["choices"][0]["message"], *user("More")])
            self.assertEqual(second["model"], first["model"])
            self.assertGreaterEqual(
                second["usage"]["prompt_tokens_details"]["cached_tokens"], first["usage"]["prompt_tokens"]
            )
            homes.add(first["model"])
        self.assertEqual(homes, {"a", "b"})

    def test_the_loss_of_a_replica_fails_no_request_that_had_not_begun(self):
        on_a = next(one for one in CONVERSATIONS if self.ask(one, user("Hello"))["model"] == "a")
        with self.replicas["a"].send(TEXT, ENDLESS):
            self.replicas["a"].await_queue(running=1)
            with self.proxy.send(CHAT, {"messages": user("Hello"), "stream": True}, X_Conversation_Id=on_a) as queued:
                self.replicas["a"].await_queue(running=1, waiting=1)
                self.replicas["a"].process.kill()
                self.assertRegex(read_response(queued)[2], r'(?s)"model":"b".*\[DONE\]')
        for conversation in CONVERSATIONS:
            body = self.ask(conversation, user("Hello"))
            self.assertEqual((body["model"], body["choices"][0]["message"]["content"]), ("b", HELLO))

    def test_streams_disconnects_and_guards_pass_through(self):
        with self.proxy.send(TEXT, ENDLESS | {"stream": True}) as stream:
            self.assertEqual(stream.recv(12), b"HTTP/1.1 200")
        for replica in self.replicas.values():
            replica.await_queue(running=0)
        self.assert_refused(self.proxy.fetch("/health", Host="rebound.test"), 403)
        self.assertEqual(self.proxy.fetch(TEXT, {"prompt": "x"}, Origin=f"http://127.0.0.1:{self.proxy.port}")[0], 200)


if __name__ == "__main__":
    sys.exit(77) if NGINX is None else unittest.main()
