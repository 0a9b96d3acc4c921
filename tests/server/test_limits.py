"""Requests that are too large, too deep or too slow."""

import contextlib
import gzip
import json
import re
import resource
import select
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import SANITIZED
from server_case import CHAT, SHORT, TEXT, ServerCase, read_response, user, wait_until
from support import pooling_models, scripted_model

MAX_BODY = 8 << 20


def memory(server, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10


@unittest.skipIf(SANITIZED, "a sanitizer has an allocator of its own")
class Memory(ServerCase):
    def test_clients_without_a_thread_get_a_503(self):
        server = self.serve("--timeout", 600)
        limit = memory(server, "VmSize") + (64 << 20)
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, limit))
        with contextlib.ExitStack() as stack:
            # Each keeps its connection, and so its thread.
            clients = [
                stack.enter_context(server.send(TEXT, json.dumps(SHORT).encode().ljust(200_000))) for _ in range(50)
            ]
            responses = [read_response(client) for client in clients]
        self.assertEqual({status for status, _, _ in responses}, {200, 503})
        self.assert_refused(responses[-1], 503, "out of memory")
        wait_until(lambda: server.fetch(TEXT, SHORT)[0] == 200)

    def test_json_that_outgrows_the_memory_gets_a_503(self):
        server = self.serve()
        self.assertEqual(server.fetch(TEXT, SHORT)[0], 200)
        limit = memory(server, "VmSize") + (12 << 20)
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (limit, limit))
        self.assert_refused(server.fetch(TEXT, SHORT | {"metadata": [[1]] * 140_000}), 503, "out of memory")
        self.assertEqual(server.fetch(TEXT, SHORT)[0], 200)

    def test_large_bodies_share_a_budget_and_give_it_back(self):
        server = self.serve("--timeout", 600)
        before = memory(server, "VmRSS")
        body = b"?" * MAX_BODY
        with ThreadPoolExecutor(32) as clients:
            self.assertEqual(set(clients.map(lambda _: server.fetch(TEXT, body)[0], range(32))), {400})
        self.assertLess(memory(server, "VmHWM"), before + (128 << 20))
        wait_until(lambda: memory(server, "VmRSS") < before + (16 << 20))

    def test_an_instruction_is_kept_once(self):
        server = self.serve(model=pooling_models.embedding_folder(self.folder / "embedding"))
        before = memory(server, "VmRSS")
        # As tokens before each text, it would take 16 MiB.
        with server.send("/v1/embeddings", {"instruction": "1" * 2000, "input": ["a"] * 2048}):
            wait_until(lambda: server.health()["memory"]["used_tokens"] or server.metric("qwenrt_prompt_tokens_total"))
            self.assertLess(memory(server, "VmHWM"), before + (12 << 20))


class Limits(ServerCase):
    def test_the_number_of_log_probabilities(self):
        server = self.serve(model=scripted_model.write(self.folder / "a.gguf", "x"))
        scored = {"prompt": "ab" * 2000, "echo": True, "logprobs": 20, "max_tokens": 1, "n": 128}
        self.assert_refused(server.fetch(TEXT, scored), 400, str(128 * 4001 * 21), "4194304")
        chat = {"messages": user("Hi"), "logprobs": True, "top_logprobs": 20, "n": 7}
        self.assert_refused(server.fetch(CHAT, chat), 400, "max_tokens")
        for allowed in ({"n": 6}, {"max_tokens": 1000}):
            self.assertEqual(server.fetch(CHAT, chat | allowed)[0], 200)

    def test_responses_share_a_budget_of_log_probabilities(self):
        server = self.serve("--parallel", 4, model=scripted_model.write(self.folder / "a.gguf", "x", loop=True))
        scored = {"prompt": "ab" * 400, "echo": True, "logprobs": 20, "max_tokens": 0}
        # Its first result counts for all of its choices, and the stream that nobody reads keeps them.
        with server.send(TEXT, scored | {"prompt": "ab" * 779, "n": 128, "stream": True}) as unread:
            wait_until(lambda: b"data:" in unread.recv(4096))
            self.assert_refused(server.fetch(TEXT, scored), 503, "log-probabilities")
            self.assertEqual(server.fetch(TEXT, scored | {"logprobs": 1})[0], 200)
        server.await_queue(running=0)
        self.assertEqual(len(server.fetch(TEXT, scored)[2]["choices"][0]["logprobs"]["tokens"]), 800)

    def test_the_size_of_a_body(self):
        server = self.serve()
        largest = json.dumps(SHORT).encode().ljust(MAX_BODY)
        self.assertEqual(server.fetch(TEXT, largest)[0], 200)
        self.assert_refused(server.fetch(TEXT, largest + b" "), 413, "8 MiB")
        self.assert_refused(server.fetch(TEXT, method="POST", Content_Length=10**30), 413)
        self.assert_refused(server.fetch(TEXT, gzip.compress(largest), Content_Encoding="gzip"), 415)
        self.assert_refused(server.fetch(TEXT, method="POST"), 411)
        for body, status in [(largest[:99], 200), (largest + b" ", 413)]:
            chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
            self.assertEqual(server.fetch(TEXT, chunked, Content_Length=None, Transfer_Encoding="chunked")[0], status)

    def test_the_shape_of_json(self):
        server = self.serve()
        for metadata, text in [
            ("[" * 64 + "]" * 64, "64 levels"),
            ("[" * 1000000, "64 levels"),
            (json.dumps(dict.fromkeys(range(1025))), "1024 keys"),
            (json.dumps([0] * 300000), "300000 values"),
        ]:
            self.assert_refused(server.fetch(TEXT, f'{{"prompt": "x", "metadata": {metadata}}}'.encode()), 400, text)
        allowed = {"metadata": json.loads("[" * 63 + "]" * 63), "user": '\\"' + "[" * 100}
        self.assertEqual(server.fetch(TEXT, SHORT | allowed)[0], 200)

    def test_the_size_of_headers(self):
        server = self.serve()
        self.assert_refused(server.fetch("/" + "x" * 100000), 431)
        self.assert_refused(server.fetch("/health", **{f"X_{number}": "y" for number in range(5000)}), 431)
        self.assertEqual(server.fetch("/health", Cookie="x" * 32000)[0], 200)

    def test_slow_clients_get_a_408_even_if_they_never_pause(self):
        server = self.serve("--timeout", 1)
        silent = server.connect()
        trickling = [
            server.connect(b"GET /"),
            server.connect(b"GET / HTTP/1.1\r\nX: "),
            server.send(TEXT, b"{", Content_Length=9999),
        ]
        while waiting := set(trickling) - set(select.select(trickling, [], [], 0)[0]):
            for connection in waiting:
                connection.sendall(b"x")
            select.select(list(waiting), [], [], 0.1)
        for connection in [silent, *trickling]:
            with connection:
                self.assert_refused(read_response(connection), 408, "--timeout")

    def test_idle_connections_make_way(self):
        server = self.serve("--parallel", 1, "--max-queue", 0, "--timeout", 600)
        with contextlib.ExitStack() as stack:
            idle = [stack.enter_context(server.connect(b"GET /")) for _ in range(300)]
            self.assertEqual(server.health()["state"], "ready")
            self.assertEqual(server.fetch(TEXT, SHORT)[0], 200)
            self.assert_refused(read_response(idle[0]), 503, "connections")


if __name__ == "__main__":
    unittest.main()
