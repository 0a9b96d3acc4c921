"""Transfers over links and servers that misbehave, and where the token goes."""

import socket
import ssl
import subprocess
import unittest

from hub_case import FOLDER, GGUF, WEIGHTS, HubCase, contents, is_listing, named
from mock_hub import REPOSITORY, MockHub

LINE_TO_PASTE = "\n  export HF_ENDPOINT=https://"


def is_transfer(request):
    return request.server == "storage" and request.method == "GET"


class Transfers(HubCase):
    def ranges(self):
        return [request.headers.get("range") for request in self.hub.transfers()]

    def leave_partial(self, data):
        self.partial.parent.mkdir(parents=True, exist_ok=True)
        self.partial.write_bytes(data)

    def test_a_hub_without_redirects(self):
        self.hub.redirects = False
        self.hub.files = FOLDER | {"special_tokens_map.json": b""}
        self.assertEqual(contents(self.download(HF_ENDPOINT=self.hub.url + "/")), self.hub.files)
        self.assertIn("progress model.safetensors 1000000/1000000", self.messages)

    def test_a_cancelled_download_resumes(self):
        self.assert_fails("cancelled", "cancelled", REPOSITORY, "1000")
        kept = self.partial.stat().st_size
        self.assertLess(kept, len(WEIGHTS))
        self.assertFalse(self.blob.exists() or (self.folder / "snapshots").exists())
        self.assertEqual(self.download().read_bytes(), WEIGHTS)
        self.assertEqual(self.ranges(), [None, f"bytes={kept}-"])

    def test_a_killed_download_resumes(self):
        self.tamper(is_transfer, times=1, cut_at=1000, hang=True)
        with self.start() as process:
            self.assertIn(f"progress {GGUF} 1000/1000000\n", process.stderr)
            process.kill()
        self.assertFalse(self.blob.exists())
        self.assertEqual(self.download().read_bytes(), WEIGHTS)
        self.assertEqual(self.ranges(), [None, "bytes=1000-"])

    def test_a_callbacks_exception_comes_through_unchanged(self):
        self.assert_fails("thrown", "mine", THROW="1")

    def test_a_link_that_keeps_breaking_gets_there(self):
        self.tamper(is_transfer, cut_at=125_000)
        self.assertEqual(self.download().read_bytes(), WEIGHTS)
        self.assertEqual(self.ranges(), [None] + [f"bytes={125_000 * i}-" for i in range(1, 8)])

    def test_a_stalled_transfer_resumes(self):
        self.tamper(is_transfer, times=1, cut_at=1000, hang=True)
        self.assertEqual(self.download(HF_HUB_DOWNLOAD_TIMEOUT="2").read_bytes(), WEIGHTS)
        self.assertEqual(self.ranges(), [None, "bytes=1000-"])

    def test_a_transfer_that_stalls_before_its_first_byte_is_tried_again(self):
        self.tamper(is_transfer, times=1, silent=True)
        self.assertEqual(self.download(HF_HUB_DOWNLOAD_TIMEOUT="3").read_bytes(), WEIGHTS)

    def test_a_server_that_ignores_range(self):
        self.leave_partial(WEIGHTS[:1000])
        self.tamper(is_transfer, status=200, body=WEIGHTS, headers={})
        self.assertEqual(self.download().read_bytes(), WEIGHTS)
        self.assertEqual(self.ranges(), ["bytes=1000-"])

    def test_whatever_an_earlier_run_left_ends_as_the_right_file(self):
        cases = [(b"x" * 9, ["bytes=9-", None]), (WEIGHTS, []), (WEIGHTS[::-1], [None]), (WEIGHTS + b"x", [None])]
        for data, ranges in cases:
            self.leave_partial(data)
            self.hub.requests.clear()
            self.assertEqual(self.download().read_bytes(), WEIGHTS)
            self.assertEqual(self.ranges(), ranges)
            self.blob.unlink()

    def test_wrong_bytes_never_become_a_blob(self):
        self.tamper(is_transfer, body=WEIGHTS[::-1])
        self.assert_fails("bad_file", f"{GGUF} arrived damaged")
        self.assertEqual(contents(self.folder), {})
        self.tamper(is_transfer, body=WEIGHTS * 2)
        self.assert_fails("network", "more than the 1000000 bytes")
        self.hub.files = FOLDER
        self.tamper(lambda request: request.path == "/bytes/config.json", body=FOLDER["config.json"].upper())
        self.assert_fails("bad_file", "config.json arrived damaged")
        self.assertFalse(any(contents(self.folder).values()))

    def test_a_file_too_large_for_the_disk_is_refused_at_once(self):
        self.hub.tamper = lambda request, reply: reply.headers.update({"X-Linked-Size": 1 << 60})
        self.assert_fails("io", "MiB free")
        self.assertEqual(self.hub.transfers(), [])


class Servers(HubCase):
    def test_passing_errors_are_retried(self):
        statuses = {"api": [408, 429], "org": [500, 502], "bytes": [503, 504]}

        def fail_twice(request, reply):
            if left := statuses[request.path.split("/")[1]]:
                reply.status, reply.headers, reply.body = left.pop(), {}, b"busy"

        self.hub.tamper = fail_twice
        self.assertEqual(self.download().read_bytes(), WEIGHTS)
        self.assertFalse(any(statuses.values()))

    def test_a_long_wait_is_reported_and_not_sat_out(self):
        self.tamper(is_listing, status=429, headers={"Retry-After": 3600})
        self.assert_fails("network", "wait of 3600 s")
        self.assertEqual(len(self.hub.requests), 1)

    def test_a_rate_limit_is_sat_out(self):
        self.tamper(is_listing, times=1, status=429, headers={"RateLimit": '"pages";r=7;t=9000, "api";r=0;t=1'})
        self.assertEqual(self.download().read_bytes(), WEIGHTS)
        self.assertIn("wait of 1 s; trying again", self.messages)

    def test_a_rate_limit_is_not_blamed_on_the_connection(self):
        for headers in [{"RateLimit": '"api"; r=0; t=3600'}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}]:
            self.tamper(is_listing, status=429, headers=headers)
            self.assert_fails("network", "limits requests")
            self.assertNotIn("connection", self.messages)
        self.assertEqual(len(self.hub.requests), 2)

    def test_the_quota_is_no_reason_to_wait_after_another_error(self):
        self.tamper(is_listing, times=1, status=503, headers={"RateLimit": '"api";r=499;t=3600'})
        self.assertEqual(self.download().read_bytes(), WEIGHTS)

    def test_a_closed_port(self):
        with socket.socket() as reserved:
            reserved.bind(("127.0.0.1", 0))
            self.assert_fails("network", LINE_TO_PASTE, HF_ENDPOINT=f"http://127.0.0.1:{reserved.getsockname()[1]}")

    def test_a_hub_that_never_answers(self):
        self.tamper(is_listing, silent=True)
        self.assert_fails("network", LINE_TO_PASTE, HF_HUB_DOWNLOAD_TIMEOUT="600")
        self.assertIn("sent nothing for 10 s", self.messages)
        self.assertEqual(len(self.hub.requests), 1)

    def test_a_login_page_in_place_of_the_hub(self):
        self.tamper(is_listing, body=b"<html>Log in</html>")
        self.assert_fails("network", "other than a list of files")

    def test_endless_redirects_and_pages(self):
        self.tamper(is_listing, status=302, headers={"Location": f"/api/models/{REPOSITORY}/tree/main"})
        self.assert_fails("network", "redirected")
        self.tamper(is_listing, times=2000, headers={"Link": '<?cursor=0>; rel="next"'})
        self.assert_fails("network", "1000 pages")

    def test_a_redirect_to_a_local_file_is_refused(self):
        (self.home / "private").write_bytes(WEIGHTS)
        redirect = {"Location": f"file://{self.home}/private"}
        self.tamper(is_transfer, status=302, headers=redirect)
        self.assert_fails("network", "file")
        self.assertFalse(self.blob.exists())

    def test_a_mirror_that_links_to_its_source_for_more_pages(self):
        def point_away(request, reply):
            if "Link" in reply.headers:
                reply.headers["Link"] = reply.headers["Link"].replace(self.hub.url, self.hub.storage.url)

        self.hub.files = named(*"abcdefghij") | self.hub.files
        self.hub.tamper = point_away
        self.assertEqual(self.download().name, GGUF)
        self.assertEqual([request.server for request in self.hub.requests if is_listing(request)], ["hub"] * 3)

    def test_a_gated_repository(self):
        self.tamper(lambda request: "/resolve/" in request.path, status=401, headers={"X-Error-Code": "GatedRepo"})
        self.assert_fails("not_found", "accept its terms")

    def test_malformed_variables_are_named(self):
        for name, value in {"HF_ENDPOINT": "127.0.0.1", "HF_TOKEN": "a\r\nb", "HF_HUB_DOWNLOAD_TIMEOUT": "x"}.items():
            self.assert_fails("invalid_argument", name, **{name: value})
        self.assertEqual(self.hub.requests, [])

    def test_a_private_certificate_counts_only_when_named(self):
        key, certificate = self.home / "key.pem", self.home / "certificate.pem"
        command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.hub = MockHub(tls)
        self.addCleanup(self.hub.close)
        self.hub.files = {GGUF: WEIGHTS}
        self.assert_fails("network", "CURL_CA_BUNDLE")
        for name in ["CURL_CA_BUNDLE", "SSL_CERT_FILE"]:
            path = self.download(HF_HOME=f"~/{name}", **{name: str(certificate)})
            self.assertEqual(path.read_bytes(), WEIGHTS)


class Token(HubCase):
    def tokens_sent(self, **variables):
        self.hub.requests.clear()
        self.download(**variables)
        self.blob.unlink()
        return {(request.server, request.headers.get("authorization")) for request in self.hub.requests}

    def test_it_goes_to_the_endpoint_alone(self):
        self.hub.files = FOLDER
        self.assertEqual(self.tokens_sent(HF_TOKEN="hf_a"), {("hub", "Bearer hf_a"), ("storage", None)})

    def test_it_stays_behind_when_the_whole_hub_redirects(self):
        def send_away(request, reply):
            if request.server == "hub":
                reply.status, reply.headers = 308, {"Location": self.hub.storage.url + request.path}

        self.hub.tamper = send_away
        self.assertEqual(self.tokens_sent(HF_TOKEN="hf_a"), {("hub", "Bearer hf_a"), ("storage", None)})

    def test_a_mirror_never_gets_a_saved_one(self):
        anonymous = {("hub", None), ("storage", None)}
        self.cache.parent.mkdir(parents=True)
        (self.cache.parent / "token").write_text("hf_saved")
        (self.home / "moved").write_text("hf_moved")
        self.assertEqual(self.tokens_sent(), anonymous)
        self.assertEqual(self.tokens_sent(HF_TOKEN_PATH="~/moved"), anonymous)

    def test_no_proxy_sees_it_in_the_clear(self):
        proxy = MockHub()
        self.addCleanup(proxy.close)
        proxy.files = self.hub.files
        self.assertEqual(self.tokens_sent(HF_TOKEN="hf_a", http_proxy=proxy.url), {("hub", "Bearer hf_a")})
        self.assertEqual({request.headers.get("authorization") for request in proxy.requests}, {None})

    def test_an_expired_one_is_left_out(self):
        self.tamper(lambda request: "authorization" in request.headers, status=401, headers={})
        self.assertEqual(self.download(HF_TOKEN="hf_old").read_bytes(), WEIGHTS)
        self.assertEqual(self.messages.count("refused the token in HF_TOKEN"), 1)
        self.assert_fails("not_found", "renew the token in HF_TOKEN", "org/private", HF_TOKEN="hf_old")
        self.assertNotIn("hf_old", self.messages)

    def test_a_password_in_the_endpoint_is_never_shown(self):
        self.tamper(is_listing, body=b"<html>Log in</html>")
        self.assert_fails("network", self.hub.url, HF_ENDPOINT=self.hub.url.replace("//", "//me:secret@"))
        self.assertNotIn("secret", self.messages)


if __name__ == "__main__":
    unittest.main()
