"""Many clients, and clients that leave."""

import contextlib
import json
import resource
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BIN, HELLO, QWEN, SANITIZED, TIMEOUT
from server_case import CHAT, ENDLESS, LONG_PROMPT, TEXT, ServerCase, read_response, user, wait_until

CANCELLED = 'qwenrt_generations_total{reason="cancelled"}'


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
        self.assertEqual(server.hello(), HELLO)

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

    def test_the_most_requests_run_and_wait_under_the_usual_limit_on_descriptors(self):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))  # the server inherits it
        server = self.serve("--parallel", 256, "--max-queue", 256, model=self.long_model())
        with contextlib.ExitStack() as clients:
            for _ in range(512):
                clients.enter_context(server.send(TEXT, ENDLESS))
            server.await_queue(running=256, waiting=256)
        server.await_queue(running=0)
        self.assertEqual(server.hello(), HELLO)

    def test_a_long_prompt_holds_nobody_up(self):
        server = self.serve(model=self.long_model())
        with server.send(TEXT, LONG_PROMPT):
            server.await_queue(running=1)
            self.assertEqual(server.hello(), HELLO)
            self.assertEqual(server.health()["queue"]["running"], 1)

    def test_a_stream_that_waits_gets_comments_and_then_its_answer(self):
        server = self.serve("--parallel", 1, model=self.long_model())
        with server.send(TEXT, ENDLESS) as running:
            server.await_queue(running=1)
            with server.send(CHAT, {"messages": user("Hello"), "stream": True}) as waiting:
                waiting.recv(1, socket.MSG_PEEK)
                running.close()
                status, _, events = read_response(waiting)
        self.assertEqual(status, 200)
        self.assertRegex(events, r"(?s)^: keep-alive\n\n.*data: .*\[DONE\]\n\n$")

    def test_a_client_that_stops_reading_is_dropped(self):
        # Each event repeats the name, so a few of them fill the socket's buffers.
        server = self.serve("--timeout", 1, "--alias", "x" * 100_000, model=self.long_model())
        with server.send(TEXT, ENDLESS | {"stream": True}) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            wait_until(lambda: server.metric(CANCELLED) == 1)

    def test_five_thousand_mixed_requests(self):
        requests = 300 if SANITIZED else 5000
        script = Path(__file__).resolve().parents[2] / "benchmarks/server.py"
        command = [sys.executable, "-B", script, "soak", f"--requests={requests}", "--qwen-server", BIN / "qwen-server"]
        command += ["--", "-m", QWEN, "-t", "1", "-c", "512"]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=5 * TIMEOUT)
        self.assertEqual(done.returncode, 0, done.stderr)
        report = json.loads(done.stdout)
        self.assertEqual((report["requests"], report["failures"]), (requests, []))
        self.assertTrue(report["cancelled"] > 0 and report["preemptions"] > 0, report)
        if not SANITIZED:
            self.assertLess(report["resident_mib"][-1], report["resident_mib"][1] + 2, report)


if __name__ == "__main__":
    unittest.main()
