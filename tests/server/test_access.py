"""Who gets in."""

import unittest
from pathlib import Path

from harness import QWEN
from server_case import CHAT, SHORT, TEXT, ServerCase, user


class Access(ServerCase):
    def test_it_listens_on_loopback_alone_and_shares_no_port(self):
        server = self.serve()
        listening = [line.split()[1] for line in Path("/proc/net/tcp").read_text().splitlines() if " 0A " in line]
        self.assertEqual(
            [one for one in listening if one.endswith(f":{server.port:04X}")], [f"0100007F:{server.port:04X}"]
        )
        self.run_tool("qwen-server", "-m", QWEN, "--port", server.port, status=1)
        self.assert_says(server.port, "in use", "--port")

    def test_unsafe_or_mistaken_flags_are_refused(self):
        # With no model there, even a check that failed would serve nobody.
        for flags, text in [
            (["--host", "0.0.0.0"], "--api-key"),
            (["--host", "::"], "--no-api-key"),
            (["--api-key", ""], "empty"),
            (["--api-key", "k", "--no-api-key"], "contradicts"),
            (["--allow-origin", "app.test"], "https://"),
            (["--allow-origin", "https://*.app.test"], "app://*"),
            (["--allow-origin", "*://*"], "app://*"),
            (["--allow-host", "http://app.test"], "host name"),
        ]:
            self.run_tool("qwen-server", "-m", self.folder / "absent", "--port", 0, *flags, status=2)
            self.assert_says(text)

    def test_the_key(self):
        self.environment["QWENRT_API_KEY"] = "from-variable"
        self.assertEqual(self.serve().fetch("/v1/models", Authorization="Bearer from-variable")[0], 200)
        server = self.serve("--api-key", "sesame")
        for wrong in [None, "Bearer", "Bearer sesam", "Bearer sesamesesame", "Basic sesame", "Bearer from-variable"]:
            self.assert_refused(server.fetch(TEXT, SHORT, Authorization=wrong), 401, "API key")
        self.assertEqual(server.fetch(TEXT, SHORT, Authorization="bearer sesame")[0], 200)
        statuses = [server.fetch(path)[0] for path in ["/", "/health", "/metrics", "/v1/models"]]
        self.assertEqual(statuses, [200, 200, 401, 401])

    def test_the_key_leaves_the_command_line(self):
        for flags in [["--api-key", "sesame"], ["--api-key=sesame"]]:
            server = self.serve(*flags)
            self.assertNotIn(b"sesame", Path(f"/proc/{server.process.pid}/cmdline").read_bytes())
            self.assertEqual(server.fetch(TEXT, SHORT, Authorization="Bearer sesame")[0], 200)

    def test_origins(self):
        server = self.serve("--allow-origin", "HTTPS://App.test:443/", "--api-key", "k")
        for origin in [
            "null",
            "https://other.test",
            "http://app.test",
            "https://app.test.other.test",
            "http://127.0.0.1:1",
        ]:
            for method in ["POST", "OPTIONS"]:
                response = server.fetch(TEXT, SHORT, method, Origin=origin, Authorization="Bearer k")
                self.assert_refused(response, 403, "--allow-origin")
                self.assertNotIn("Access-Control-Allow-Origin", response[1])
        for origin in ["https://app.test", f"http://127.0.0.1:{server.port}"]:
            for key, expected in [("k", 200), ("wrong", 401)]:
                status, headers, _ = server.fetch(TEXT, SHORT, Origin=origin, Authorization=f"Bearer {key}")
                self.assertEqual((status, headers["Access-Control-Allow-Origin"]), (expected, origin))
        status, headers, _ = server.fetch(
            TEXT, method="OPTIONS", Origin="https://app.test", Access_Control_Request_Headers="authorization"
        )
        self.assertEqual((status, headers["Access-Control-Allow-Headers"]), (204, "authorization"))

    def test_a_whole_scheme_of_origins(self):
        server = self.serve("--allow-origin", "chrome-extension://*,App://*")
        origins = {"chrome-extension://abc": 200, "app://.": 200, "https://app": 403, "myapp://x": 403, "app": 403}
        self.assertEqual({one: server.fetch(TEXT, SHORT, Origin=one)[0] for one in origins}, origins)

    def test_host_names(self):
        server = self.serve("--allow-host", "Chat.test")
        for host in ["rebound.test:8080", "localhost.rebound.test", "127.0.0.1.rebound.test"]:
            self.assert_refused(server.fetch(TEXT, SHORT, Host=host, Origin=f"http://{host}"), 403, "--allow-host")
            self.assert_refused(server.fetch("/health", Host=host), 403)
        for host in ["chat.TEST.:443", "localhost:8080", "[::1]:8080", None]:
            self.assertEqual(server.fetch(TEXT, SHORT, Host=host)[0], 200)

    def test_prompts_are_not_logged(self):
        server = self.serve("-v", "--api-key", "sesame")
        for body in [{"messages": user("a secret")}, {"messages": "a secret"}, b'{"a secret']:
            server.fetch(CHAT, body, Authorization="Bearer sesame")
        server.process.terminate()
        server.process.wait()
        self.assertNotRegex(server.log.read_text(), "secret|sesame")


if __name__ == "__main__":
    unittest.main()
