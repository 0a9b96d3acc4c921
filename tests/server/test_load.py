"""Many clients, clients that leave, and the life of the model and the process."""

import json
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BIN, HELLO, PATIENCE, QWEN, QWEN_GGUF
from server_case import CHAT, ENDLESS, LONG_PROMPT, TEXT, ServerCase, read_response, user, wait_until

CANCELLED = 'qwenrt_generations_total{reason="cancelled"}'


def hello(server):
    return server.fetch(CHAT, {"messages": user("Hello")})[2]["choices"][0]["message"]["content"]


# AddressSanitizer is slow, and holds freed memory back.
SANITIZED = b"__asan_init" in (BIN / "qwen-server").read_bytes()


class Crowds(ServerCase):
    def test_a_client_that_leaves_frees_its_pages(self):
        server = self.serve(model=self.long_model())
        cases = [body | {"stream": stream} for body in (ENDLESS, LONG_PROMPT) for stream in (False, True)]
        for count, body in enumerate(cases, 1):
            with server.send(TEXT, body):
                server.await_queue(running=1)
                self.assertGreater(server.health()["memory"]["used_tokens"], 0)
            server.await_queue(running=0)
            self.assertEqual((server.health()["memory"]["used_tokens"], server.metric(CANCELLED)), (0, count))
        self.assertEqual(hello(server), HELLO)

    def test_the_queue_has_a_limit_and_a_client_may_leave_it(self):
        server = self.serve("--parallel", 1, "--max-queue", 2, model=self.long_model())
        with server.send(TEXT, ENDLESS) as running:
            server.await_queue(running=1)
            with server.send(TEXT, ENDLESS), server.send(TEXT, ENDLESS | {"stream": True}):
                server.await_queue(running=1, waiting=2)
                response = server.fetch(TEXT, ENDLESS)
                self.assert_refused(response, 503, "--max-queue")
                self.assertEqual(response[1]["Retry-After"], "1")
            server.await_queue(running=1)
            with server.send(CHAT, {"messages": user("Hello")}) as next_in_line:
                server.await_queue(running=1, waiting=1)
                running.close()
                self.assertEqual(read_response(next_in_line)[2]["choices"][0]["message"]["content"], HELLO)

    def test_a_long_prompt_holds_nobody_up(self):
        server = self.serve(model=self.long_model())
        with server.send(TEXT, LONG_PROMPT):
            server.await_queue(running=1)
            self.assertEqual(hello(server), HELLO)
            self.assertEqual(server.health()["queue"]["running"], 1)

    def test_a_client_that_stops_reading_is_dropped(self):
        server = self.serve("--timeout", 1, model=self.long_model())
        with server.send(TEXT, ENDLESS | {"stream": True, "logprobs": 20}) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            wait_until(lambda: server.metric(CANCELLED) == 1)

    def test_five_thousand_mixed_requests(self):
        requests = 300 if SANITIZED else 5000
        script = Path(__file__).resolve().parents[2] / "benchmarks/server.py"
        command = [
            sys.executable,
            "-B",
            script,
            "soak",
            f"--requests={requests}",
            "--qwen-server",
            BIN / "qwen-server",
            "--",
            "-m",
            QWEN,
            "-t",
            "1",
            "-c",
            "512",
        ]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=5 * PATIENCE)
        self.assertEqual(done.returncode, 0, done.stderr)
        report = json.loads(done.stdout)
        self.assertEqual((report["requests"], report["failures"]), (requests, []))
        self.assertTrue(report["cancelled"] > 0 and report["preemptions"] > 0, report)
        if not SANITIZED:
            self.assertLess(report["resident_mib"][-1], report["resident_mib"][1] + 2, report)


class Lifetime(ServerCase):
    def test_lazy_loading_and_idle_unloading(self):
        model = self.write(QWEN_GGUF.read_bytes(), "model.gguf")
        server = self.serve("--lazy-load", "--idle-unload", 1, model=model)
        self.assertEqual(server.fetch("/v1/models")[2]["data"][0]["id"], "model")
        self.assertEqual((server.health()["state"], server.metric("qwenrt_model_loads_total")), ("unloaded", 0))
        self.assertEqual(hello(server), HELLO)
        wait_until(lambda: server.health()["state"] == "unloaded")
        self.assertEqual(server.health()["placement"], [])

        moved = model.rename(self.folder / "moved")
        self.assert_refused(server.fetch(TEXT, {"prompt": "x"}), 503, "model.gguf")
        moved.rename(model)
        self.assertEqual((hello(server), server.metric("qwenrt_model_loads_total")), (HELLO, 2))

    @unittest.skipIf(SANITIZED, "AddressSanitizer holds freed memory back")
    def test_unloading_gives_the_memory_back(self):
        server = self.serve("--idle-unload", 1, model=self.long_model())
        with server.send(TEXT, ENDLESS):
            server.await_queue(running=1)
            server.fetch(TEXT, {"prompt": [5] * 4000, "max_tokens": 1})  # 6 MB of cache
            loaded = server.health()["memory"]["resident_bytes"]
        wait_until(lambda: server.health()["state"] == "unloaded")
        self.assertLess(server.health()["memory"]["resident_bytes"], loaded - 5_000_000)

    def test_a_missing_model_fails_at_the_start(self):
        for flags in [[], ["--lazy-load"]]:
            self.run_tool("qwen-server", "-m", self.folder / "absent.gguf", "--port", 0, *flags, status=1)
            self.assert_says("absent.gguf")

    def test_sigterm_drains(self):
        server = self.serve("--parallel", 1, "--timeout", 600, model=self.long_model())
        idle = self.enterContext(server.send("/health"))
        read_response(idle)
        with server.send(TEXT, ENDLESS):
            server.await_queue(running=1)
            waiting = [
                self.enterContext(server.send(CHAT, {"messages": user("Hello"), "stream": one}))
                for one in (False, True)
            ]
            server.await_queue(running=1, waiting=2)
            server.process.terminate()
            self.assertEqual(idle.recv(1), b"")
            self.assertIsNone(server.process.poll())
        self.assertEqual(read_response(waiting[0])[2]["choices"][0]["message"]["content"], HELLO)
        self.assertTrue(read_response(waiting[1])[2].endswith("[DONE]\n\n"))
        self.assertEqual(server.process.wait(PATIENCE), 0)

    def test_a_second_signal_ends_the_rest_with_an_error(self):
        server = self.serve(model=self.long_model())
        with server.send(TEXT, ENDLESS) as whole, server.send(TEXT, ENDLESS | {"stream": True}) as stream:
            stream.recv(1, socket.MSG_PEEK)
            server.await_queue(running=2)
            server.process.terminate()
            wait_until(lambda: "second signal" in server.log.read_text())
            server.process.terminate()
            self.assert_refused(read_response(whole), 503, "shutting down")
            self.assertIn("shutting_down", read_response(stream)[2].split("data: ")[-1])
        self.assertEqual(server.process.wait(PATIENCE), 0)


if __name__ == "__main__":
    unittest.main()
