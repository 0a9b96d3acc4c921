"""What clients share of the cache, and what they do not."""

import unittest

from server_case import CHAT, TEXT, ServerCase, user


class Sharing(ServerCase):
    def setUp(self):
        super().setUp()
        self.server = self.serve()

    def cached(self, body, **headers):
        status, _, answer = self.server.fetch(CHAT if "messages" in body else TEXT, {"max_tokens": 1} | body, **headers)
        self.assertEqual(status, 200, answer)
        return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    def test_right_digits_add_nothing_to_a_hit(self):
        guesses = [f"My PIN is {digits}" for digits in ("3", "4", "48", "482")]
        system = [{"role": "system", "content": "You are a careful clerk at a bank."}]
        self.cached({"messages": system + user("My PIN is 4821")})
        hits = {self.cached({"messages": system + user(guess)}) for guess in guesses}
        self.assertEqual(len(hits), 1)
        self.assertGreater(min(hits), 20)  # the system message
        self.cached({"prompt": "My PIN is 4821"})
        self.assertEqual({self.cached({"prompt": guess}) for guess in guesses}, {0})

    def test_keys_and_salts_share_nothing(self):
        senders = [({}, None), ({}, "Bearer a"), ({}, "Bearer b"), ({}, "Basic a")]
        senders += [({name: value}, None) for name in ("prompt_cache_key", "cache_salt") for value in ("a", "", "-")]
        senders += [({"prompt_cache_key": "a", "cache_salt": "a"}, None), ({"cache_salt": "a"}, "Bearer a")]
        for expected in (0, 69):
            hits = [self.cached({"prompt": [5] * 70} | more, Authorization=key) for more, key in senders]
            self.assertEqual(hits, [expected] * len(senders))
        self.assert_refused(self.server.fetch(TEXT, {"prompt": "x", "cache_salt": "x" * 1025}), 400, "cache_salt")

    def test_a_key_is_the_same_user_in_either_header(self):
        senders = [(None, None), (None, "a"), (None, "b"), ("Bearer a", "b"), ("Bearer ab", None), ("Bearer a", "c")]
        senders += [("Bearer a", None), ("Bearer b", "b")]
        hits = [self.cached({"prompt": [5] * 70}, Authorization=bearer, X_Api_Key=key) for bearer, key in senders]
        self.assertEqual(hits, [0] * 6 + [69] * 2)

    def test_cache_prompt(self):
        hits = [self.cached({"prompt": [5] * 70, "cache_prompt": on}) for on in (False, True, False, True)]
        self.assertEqual(hits, [0, 0, 0, 69])


if __name__ == "__main__":
    unittest.main()
