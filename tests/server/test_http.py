"""HTTP itself: where a request ends, and what may follow it."""

import re
import unittest

from server_case import ServerCase, read_response

HEALTH = b"GET /health HTTP/1.1\r\n\r\n"
BODY = b'{"prompt": "x", "max_tokens": 1}'
POST = b"POST /v1/completions HTTP/1.1\r\n"
SIZED = POST + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
LAST = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"


class Http(ServerCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve("--timeout", 600)

    def exchange(self, requests):
        """All that the server sends before it closes the connection."""
        with self.server.connect(requests) as connection, connection.makefile("rb") as responses:
            return responses.read()

    def statuses(self, requests):
        return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+) ", self.exchange(requests))]

    def test_a_connection_serves_many_requests(self):
        requests = [HEALTH, SIZED, b"\r\n" + HEALTH] * 6
        self.assertEqual(self.statuses(b"".join(requests) + LAST), [200] * 19)
        with self.server.connect() as connection:
            for request in requests:
                connection.sendall(request)
                self.assertEqual(read_response(connection)[0], 200)

    def test_a_head_that_could_be_read_in_two_ways_is_refused(self):
        for lines, text in [
            (b"Content-Length: 24\nX: y", "CR LF"),
            (b"\nX: y", "CR LF"),
            (b"X: y\rContent-Length: 24", "control character"),
            (b"X: \0", "control character"),
            (b"Content-Length : 24", "Name: value"),
            (b"X: y\r\n Content-Length: 24", "Name: value"),
            (b"X", "Name: value"),
            (b"Content-Length: 0\r\nContent-Length: 24", "one Content-Length"),
            (b"Content-Length: 0\r\nTransfer-Encoding: chunked", "one Content-Length"),
            (b"Content-Length:", "one Content-Length"),
            (b"Content-Length: %30", "one Content-Length"),
            (b"Transfer-Encoding: %63hunked", "chunked"),
        ]:
            for first in [POST, b"GET /health HTTP/1.1\r\n"]:
                with self.subTest(first + lines), self.server.connect(first + lines + b"\r\n\r\n" + LAST) as connection:
                    self.assert_refused(read_response(connection), 400, text)
        for line in [b"nonsense", b" HEAD / HTTP/1.1", b"GET / HTTP/2.0"]:
            with self.subTest(line), self.server.connect(line + b"\r\n\r\n") as connection:
                self.assert_refused(read_response(connection), 400, "first line")

    def test_other_methods(self):
        for method in ["PUT", "PROPFIND", "get"]:
            self.assert_refused(self.server.fetch("/health", method=method), 405, method)
        self.assertRegex(self.exchange(LAST.replace(b"GET", b"HEAD")), rb"(?s)^HTTP/1.1 200 (?!.*Ranges).*\r\n\r\n\Z")

    def test_a_body_is_never_read_as_a_request(self):
        hidden = b"Content-Length: %d\r\n\r\n%s" % (len(LAST), LAST)
        long_chunk = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s more\r\n%s" % (len(BODY), BODY, LAST)
        self.assertEqual(self.statuses(POST + b"Origin: https://other.test\r\n" + hidden), [403])
        self.assertEqual(self.statuses(b"GET /health HTTP/1.1\r\n" + hidden), [200])
        self.assertEqual(self.statuses(POST + long_chunk), [200])

    def test_a_client_may_ask_for_the_connection_to_close(self):
        for rest in [b"1.1\r\nconnection: TE, Close", b"1.0", b"1.0\r\nConnection: Keep-Alive"]:
            responses = self.exchange(b"GET /health HTTP/" + rest + b"\r\n\r\n" + LAST)
            self.assertEqual((responses.count(b"HTTP/1.1 "), responses.count(b"Connection: close")), (1, 1))

    def test_a_stream_in_version_1_0_has_no_chunks(self):
        body = b'{"prompt": "x", "stream": true}'
        response = self.exchange(b"POST /v1/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        self.assertRegex(response, rb"\r\n\r\n(data: \{.*\}\n\n)+data: \[DONE\]\n\n\Z")

    def test_a_response_is_whole_and_uncompressed(self):
        for ranges in ["bytes=0-1", "bytes=0-" + "0" * 8000, "bytes=" + "0-," * 2600 + "9-1", "lines=1"]:
            status, _, body = self.server.fetch("/health", Range=ranges, Accept_Encoding="br, gzip")
            self.assertEqual((status, body["state"]), (200, "ready"))
        self.assert_refused(self.server.fetch("/health", Accept_Encoding="br", Origin="x" * 9000), 400, "8 KiB")

    def test_a_repeated_header_has_no_control_character(self):
        for value in ["a%16", "a%0D%0AX: y"]:
            status, headers, _ = self.server.fetch("/", method="OPTIONS", Access_Control_Request_Headers=value)
            self.assertEqual((status, headers["Access-Control-Allow-Headers"], headers["X"]), (204, None, None))


if __name__ == "__main__":
    unittest.main()
