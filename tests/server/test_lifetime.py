"""Loading and unloading the model, and ending the process."""

import socket
import unittest

from harness import DATA, HELLO, QWEN_GGUF, SANITIZED, TIMEOUT
from server_case import CHAT, ENDLESS, SHORT, TEXT, ServerCase, read_response, user, wait_until


class Lifetime(ServerCase):
    def test_lazy_loading_and_idle_unloading(self):
        model = self.write(QWEN_GGUF.read_bytes(), "model.gguf")
        server = self.serve("--lazy-load", "--idle-unload", 1, model=model)
        self.assertEqual(server.fetch("/v1/models")[2]["data"][0]["id"], "model")
        self.assertEqual((server.health()["state"], server.metric("qwenrt_model_loads_total")), ("unloaded", 0))
        self.assertEqual(server.hello(), HELLO)
        wait_until(lambda: server.health()["state"] == "unloaded")
        self.assertEqual(server.health()["placement"], [])

        moved = model.rename(self.folder / "moved")
        self.assert_refused(server.fetch(TEXT, {"prompt": "x"}), 503, "model.gguf")
        moved.rename(model)
        self.assertEqual((server.hello(), server.metric("qwenrt_model_loads_total")), (HELLO, 2))
        self.assertNotIn("has changed", server.log.read_text())

    def test_a_replaced_model_is_reported(self):
        model = self.write(QWEN_GGUF.read_bytes(), "model.gguf")
        server = self.serve("--lazy-load", model=model)
        self.write((DATA / "tiny-qwen3.gguf").read_bytes(), "other.gguf").rename(model)
        self.assertEqual(server.fetch(TEXT, SHORT)[0], 200)
        self.assertIn("model.gguf has changed", server.log.read_text())

    @unittest.skipIf(SANITIZED, "a sanitizer holds freed memory back")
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
        self.assertEqual(server.process.wait(TIMEOUT), 0)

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
        self.assertEqual(server.process.wait(TIMEOUT), 0)


if __name__ == "__main__":
    unittest.main()
