"""llama-server's command lines, and the flags and fields that they bring."""

import math
import shlex
import unittest

from core.hub.mock_hub import REPOSITORY, MockHub
from harness import DATA, HELLO, QWEN, QWEN_GGUF, SKY, SKY_ANSWER, read_json, read_npy
from server_case import CHAT, ServerCase, user, wait_until
from support import scripted_model

SAID = "Here it is."
# Each as its source prints it, less the program, the model and the port.
LINES = {
    "Qwen3's guide": "--jinja --reasoning-format deepseek -ngl 99 -fa -sm row --temp 0.6 --top-k 20 --top-p 0.95 "
    "--min-p 0 -c 40960 -n 32768 --no-context-shift",
    "Unsloth's Qwen3.5": '--alias "unsloth/Qwen3.5-35B-A3B" --temp 0.6 --top-p 0.95 --top-k 20 --min-p 0.00 '
    "--kv-unified --cache-type-k q8_0 --cache-type-v q8_0 --flash-attn on --fit on --ctx-size 131072 "
    """--chat-template-kwargs '{"enable_thinking": false}'""",
    "llama.vscode": "-ngl 99 -fa -ub 1024 -b 1024 -dt 0.1 --ctx-size 0 --cache-reuse 256",
    "llama.vscode's preset": "--fim-qwen-1.5b-default",
    "a script": "--metrics --no-warmup --no-mmap --mlock -cb -tb 4 --reasoning off --ubatch-size 64 --prio 2",
}


class LlamaFlags(ServerCase):
    def message(self, server, question, **fields):
        status, _, body = server.fetch(CHAT, {"messages": user(question), **fields})
        self.assertEqual(status, 200, body)
        return body["choices"][0]["message"]

    def test_the_lines_answer(self):
        model = scripted_model.write(self.folder / "model.gguf", SAID)
        for source, line in LINES.items():
            with self.subTest(source):
                self.assertEqual(self.serve(*shlex.split(line), model=model, greedy=False).hello(), SAID)

    def test_gguf_my_repos_line(self):
        hub = MockHub()
        self.addCleanup(hub.close)
        hub.files = {"a-q4_k_m.gguf": b"not this", "tiny-q4_k_m.gguf": QWEN_GGUF.read_bytes()}
        self.environment |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0"}
        server = self.serve("--hf-repo", REPOSITORY, "--hf-file", "tiny-q4_k_m.gguf", "-c", 2048, model=None)
        wait_until(lambda: server.fetch("/health")[0] == 200)
        self.assertEqual(server.hello(), HELLO)

    def test_an_adapter_gives_the_probabilities_of_peft_at_every_load(self):
        adapter = DATA / "adapters/patterns"  # which unties the head
        server = self.serve("--lora", adapter, "--lazy-load", "--idle-unload", 1, model=DATA / "tiny-qwen3")
        logits = read_npy(adapter.with_suffix(".logits.npy"))[-1]
        total = math.log(sum(map(math.exp, logits)))
        body = {"prompt": read_json(DATA / "tiny-qwen3.ids.json"), "n_predict": 1, "n_probs": 5}
        for _ in range(2):
            wait_until(lambda: server.health()["state"] == "unloaded")
            (scored,) = server.fetch("/completion", body)[2]["completion_probabilities"]
            self.assertLess(
                max(abs(one["logprob"] - logits[one["id"]] + total) for one in scored["top_logprobs"]), 0.03
            )

    def test_no_page_and_unsplit_reasoning(self):
        server = self.serve("--no-webui", "--reasoning-format", "none")
        self.assertEqual([server.fetch(path)[0] for path in ("/", "/page/index.html", "/page/main.js")], [404] * 3)
        self.assertRegex(self.message(server, SKY)["content"], rf"(?s)^<think>.*</think>\s*{SKY_ANSWER}")
        self.assertEqual(self.message(server, SKY, reasoning_budget=1000)["content"], SKY_ANSWER)

    def test_dry_and_the_samplers_order(self):
        model = scripted_model.write(self.folder / "loop.gguf", ["a", "b", "c"], loop=True)
        server = self.serve("-n", 15, "--dry-multiplier", 1, "--dry-base", 2, model=model)
        for fields, loops in [
            ({}, False),
            ({"dry_multiplier": 0, "dry_base": 0}, True),
            ({"dry_allowed_length": 8}, True),
            ({"dry_base": 1}, True),
            ({"dry_penalty_last_n": 9}, True),
            ({"dry_sequence_breakers": ["b"]}, True),
            ({"samplers": ["top_k", "dry", "temperature"], "top_k": 1}, True),
            ({"samplers": "dkt", "top_k": 1}, False),
        ]:
            self.assertEqual(self.message(server, "Go", **fields)["content"] == "abc" * 5, loops, fields)
        for fields in ({"samplers": ["best"]}, {"samplers": "kk"}, {"dry_base": 0.5}):
            self.assert_refused(server.fetch(CHAT, {"messages": user("Go"), **fields}), 400, *fields)

    def test_tools_follow_the_template_file(self):
        model = scripted_model.write(
            self.folder / "model.gguf", '<tool_call>\n{"name": "ls", "arguments": {}}\n</tool_call>', template="{% if"
        )
        template = self.write(scripted_model.TEMPLATE)
        tools = [{"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}]
        message = self.message(self.serve("--chat-template-file", template, model=model), "List", tools=tools)
        self.assertEqual(message["tool_calls"][0]["function"]["name"], "ls")

    def test_a_client_is_not_told_where_the_template_file_is(self):
        template = self.write("{{ raise_exception('Not ' + messages[0].content) }}", "mine.jinja")
        response = self.serve("--chat-template-file", template).fetch(CHAT, {"messages": user("so")})
        self.assert_refused(response, 400, "mine.jinja", "Not so")
        self.assertNotIn(str(self.folder), response[2]["error"]["message"])

    def test_a_broken_template_file_fails_at_the_start(self):
        template = self.write("{{ messages }}\n{% if", "mine.jinja")
        for flags in ([], ["--lazy-load"]):
            self.run_tool("qwen-server", "-m", QWEN, "--port", 0, "--chat-template-file", template, *flags, status=1)
            self.assert_says("mine.jinja, line 2")


if __name__ == "__main__":
    unittest.main()
