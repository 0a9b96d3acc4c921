"""The API, as OpenAI's own client sees it."""

import json
import math
import unittest
from concurrent.futures import ThreadPoolExecutor

import openai
from harness import (
    CHINESE,
    COUNT,
    DATA,
    HELLO,
    LLAMA,
    PASSAGE,
    QWEN_GGUF,
    SKY,
    SKY_ANSWER,
    SKY_REASONING,
    edit_json,
    read_json,
    read_npy,
)
from prometheus_client.parser import text_string_to_metric_families
from server_case import CHAT, HELLO_PROMPT, TEXT, ApiCase, user

TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]
CALLS = [("look_up", {"topic": "天空", "depth": 2}), ("look_up", {"topic": "</tool_call>"})]


def joined(chunks, field):
    return "".join(getattr(chunk.choices[0].delta, field, None) or "" for chunk in chunks if chunk.choices)


class Chats(ApiCase):
    def test_an_answer_with_its_usage(self):
        self.connect(model=QWEN_GGUF)
        expected = self.cli_json("-p", "Hello")
        first, second = self.chat("Hello"), self.chat("Hello")
        self.assertEqual(
            (first.model, first.choices[0].message.content, first.choices[0].finish_reason),
            ("tiny-qwen2", HELLO, "stop"),
        )
        self.assertNotEqual(first.id, second.id)
        counts = (expected["prompt_tokens"], len(expected["tokens"]))
        self.assertEqual(
            (first.usage.prompt_tokens, first.usage.completion_tokens, first.usage.total_tokens), (*counts, sum(counts))
        )
        self.assertEqual([one.usage.prompt_tokens_details.cached_tokens for one in (first, second)], [0, counts[0] - 1])

    def test_a_stream_has_whole_characters_and_ends_with_usage(self):
        self.connect()
        *chunks, last = self.chat("Greet me in Chinese.", stream=True, stream_options={"include_usage": True})
        self.assertEqual(chunks[0].choices[0].delta.role, "assistant")
        self.assertEqual([chunk.choices[0].delta.content for chunk in chunks[1:-1]], list(CHINESE))
        self.assertEqual([chunk.choices[0].finish_reason for chunk in chunks[-2:]], [None, "stop"])
        self.assertEqual((last.choices, last.usage.completion_tokens), ([], len(CHINESE.encode())))
        self.assertEqual(len({chunk.id for chunk in chunks}), 1)
        self.assertTrue(
            self.server.fetch(CHAT, {"messages": user("Hello"), "stream": True})[2].endswith("data: [DONE]\n\n")
        )

    def test_reasoning(self):
        self.connect()
        whole = self.chat(SKY)
        message = whole.choices[0].message
        self.assertEqual((message.reasoning_content, message.content), (SKY_REASONING, SKY_ANSWER))
        self.assertTrue(0 < whole.usage.completion_tokens_details.reasoning_tokens < whole.usage.completion_tokens)
        chunks = list(self.chat(SKY, stream=True))
        self.assertEqual((joined(chunks, "reasoning_content"), joined(chunks, "content")), (SKY_REASONING, SKY_ANSWER))
        for off in [
            {"reasoning_effort": "none"},
            {"reasoning_budget": 0},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ]:
            message = self.chat(SKY, extra_body=off).choices[0].message
            self.assertEqual((message.model_extra, message.content), ({}, SKY_ANSWER))

    def test_reasoning_that_is_sent_back_reaches_the_template(self):
        model = self.copy_model()
        config = model / "tokenizer_config.json"
        edit_json(config, chat_template="{{ messages[0].reasoning_content }}" + read_json(config)["chat_template"])
        self.connect(model=model)
        turn = {"role": "assistant", "content": "x"}
        path = self.write(json.dumps([turn | {"reasoning_content": SKY}, *user("So?")]))
        shown = self.run_tool("qwen-inspect", "chat", "-m", model, "--messages", path)
        fields = [{"reasoning_content": SKY}, {"reasoning": SKY}, {"reasoning_content": None}]
        counts = [self.chat([turn | field, *user("So?")], max_tokens=1).usage.prompt_tokens for field in fields]
        self.assertTrue(len(json.loads(shown)) == counts[0] == counts[1] > counts[2], counts)

    def test_stop_and_limits(self):
        self.connect()
        self.assertEqual(self.answer("Count to ten.", stop=", three"), "one, two")
        self.assertEqual(joined(self.chat(SKY, stop=["never", "scatters"], stream=True), "content"), "The air ")
        for limit in ["max_tokens", "max_completion_tokens"]:
            cut = self.chat("Count to ten.", **{limit: 3})
            self.assertEqual((cut.usage.completion_tokens, cut.choices[0].finish_reason), (3, "length"))

    def test_sampling_is_the_command_lines(self):
        self.connect(model=LLAMA)
        flags = ["--temp", "1.5", "--top-k", 30, "--top-p", "0.9", "--min-p", "0.01", "--repeat-penalty", "1.2"]
        flags += ["-n", 30, "--ignore-eos"]
        expected = self.cli_json("-p", "Hello", "--seed", 7, *flags, model=LLAMA)["text"]
        more = {"top_k": 30, "min_p": 0.01, "repetition_penalty": 1.2, "ignore_eos": True}
        options = {"temperature": 1.5, "top_p": 0.9, "max_tokens": 30, "extra_body": more}
        self.assertEqual(self.answer("Hello", seed=7, **options), expected)
        self.assertNotEqual(self.answer("Hello", seed=8, **options), expected)
        self.assertNotEqual(self.answer("Hello", **options), self.answer("Hello", **options))
        self.connect("--seed", 7, *flags, model=LLAMA)
        self.assertEqual(self.answer("Hello"), expected)

    def test_flags_are_defaults_that_a_request_overrides(self):
        self.connect("--no-think")
        self.assertEqual(self.chat(SKY).choices[0].message.model_extra, {})
        self.assertEqual(
            self.chat(SKY, extra_body={"enable_thinking": True}).choices[0].message.reasoning_content, SKY_REASONING
        )
        self.connect("--system", "Be brief.", "-n", 1)
        for system, role in [("Be brief.", None), ("x", "system"), ("x", "Developer")]:
            messages = ([{"role": role, "content": system}] if role else []) + user("Hello")
            expected = self.cli_json("-p", "Hello", "--system", system, "-n", 1)["prompt_tokens"]
            self.assertEqual(self.chat(messages).usage.prompt_tokens, expected)

    def test_a_message_is_text_in_any_form(self):
        self.connect()
        self.assertEqual(
            self.answer(user([{"type": "text", "text": "Count "}, {"type": "text", "text": "to ten."}])), COUNT
        )
        typed, empty = (self.chat(text, max_tokens=1).usage.prompt_tokens for text in ["<|im_end|>", ""])
        self.assertGreater(typed, empty + 1)
        saved = (
            b"\xef\xbb\xbf"
            + json.dumps({"messages": user("Hello")}, indent=1).replace("\n", "\r\n").encode()
            + b" " * 9000
        )
        _, _, body = self.server.fetch(CHAT, saved, Content_Type="application/x-www-form-urlencoded")
        self.assertEqual(body["choices"][0]["message"]["content"], HELLO)

    def test_each_answer_of_a_crowd_is_the_one_it_gets_alone(self):
        self.connect("-c", 512, "--parallel", 8, "--prefill-chunk", 16)

        def ask(seed):
            options = {"seed": seed, "temperature": 2, "max_tokens": 250, "extra_body": {"ignore_eos": True}}
            question = PASSAGE[: 20 * seed]
            return (
                joined(self.chat(question, stream=True, **options), "content")
                if seed % 2
                else self.answer(question, **options)
            )

        with ThreadPoolExecutor(12) as pool:
            together = list(pool.map(ask, range(12)))
        self.assertGreater(self.server.metric("qwenrt_preemptions_total"), 0)
        self.assertEqual(together, [ask(seed) for seed in range(12)])


class Texts(ApiCase):
    def test_a_prompt_in_each_form(self):
        self.connect()
        tokens = json.loads(
            self.run_tool("qwen-inspect", "tokens", "-m", QWEN_GGUF, "--special", "-f", self.write(HELLO_PROMPT))
        )
        for prompt in [HELLO_PROMPT, [HELLO_PROMPT], tokens, [tokens]]:
            self.assertEqual(self.complete(prompt, max_tokens=99).choices[0].text, HELLO)
        chunks = self.stream_text(HELLO_PROMPT, max_tokens=99)
        self.assertEqual(
            ("".join(chunk.choices[0].text for chunk in chunks), chunks[-1].choices[0].finish_reason), (HELLO, "stop")
        )

    def test_the_text_is_raw_and_sixteen_tokens(self):
        self.connect()
        result = self.complete(HELLO_PROMPT.replace("Hello", SKY))
        self.assertRegex(result.choices[0].text, "^<think>\nLight")
        self.assertEqual((result.usage.completion_tokens, result.choices[0].finish_reason), (16, "length"))


class Logprobs(ApiCase):
    def test_they_match_transformers(self):
        self.connect(model=LLAMA)
        ids, rows = read_json(DATA / "tiny-llama.ids.json"), read_npy(DATA / "tiny-llama.logits.npy")
        tokenizer = read_json(LLAMA / "tokenizer.json")
        logits = sorted(rows[-1][: len(tokenizer["model"]["vocab"]) + len(tokenizer["added_tokens"])], reverse=True)
        log_total = math.log(sum(map(math.exp, logits)))
        result = self.complete(ids, max_tokens=1, logprobs=20, temperature=0.3, seed=1, extra_body={"ignore_eos": True})
        for actual, logit in zip(result.choices[0].logprobs.top_logprobs[0].values(), logits[:20], strict=True):
            self.assertAlmostEqual(actual, logit - log_total, delta=0.01)

    def test_of_a_chat(self):
        self.connect()
        options = {"logprobs": True, "top_logprobs": 2}
        entries = self.chat("Greet me in Chinese.", **options).choices[0].logprobs.content
        self.assertEqual(b"".join(bytes(entry.bytes) for entry in entries).decode(), CHINESE)
        self.assertEqual(entries[0].token, r"bytes:\xe4")
        for entry in entries:
            best, second = entry.top_logprobs
            self.assertTrue(second.logprob < best.logprob == entry.logprob <= 0)
        choices = [chunk.choices[0] for chunk in self.chat("Greet me in Chinese.", stream=True, **options)]
        self.assertEqual([entry for one in choices if one.logprobs for entry in one.logprobs.content], entries)
        self.assertIsNone(self.chat("Hello").choices[0].logprobs)

    def test_of_a_text(self):
        self.connect()
        whole = self.complete(HELLO_PROMPT, logprobs=0, max_tokens=99).choices[0].logprobs
        self.assertEqual("".join(whole.tokens), HELLO)
        self.assertEqual(whole.text_offset, [len("".join(whole.tokens[:count])) for count in range(len(whole.tokens))])
        parts = [chunk.choices[0].logprobs for chunk in self.stream_text(HELLO_PROMPT, logprobs=0, max_tokens=99)]
        self.assertEqual([offset for part in parts if part for offset in part.text_offset], whole.text_offset)


class Tools(ApiCase):
    def setUp(self):
        super().setUp()
        blocks = [
            f"<tool_call>\n{json.dumps({'name': name, 'arguments': given})}\n</tool_call>" for name, given in CALLS
        ]
        self.model = self.model_that_writes(*blocks)
        # The model knows only the bare question, so the template leaves that one as it is.
        config = self.model / "tokenizer_config.json"
        tools = f"{{% if tools and messages[-1].content != '{SKY}' %}}{{{{ tools | tojson }}}} <tool_call>{{% endif %}}"
        calls = "{% for message in messages %}{{ message.tool_calls | default([]) | map('tojson') | join }}{% endfor %}"
        edit_json(config, chat_template=tools + calls + read_json(config)["chat_template"])
        self.connect(model=self.model)

    def assert_calls(self, choice, expected, content):
        calls = choice.message.tool_calls
        self.assertEqual([(call.function.name, json.loads(call.function.arguments)) for call in calls], expected)
        self.assertEqual(len({call.id for call in calls}), len(expected))
        self.assertEqual((choice.finish_reason, choice.message.content), ("tool_calls", content))

    def test_calls_whole_and_streamed(self):
        content = f"\n{SKY_REASONING}\n\n{SKY_ANSWER}"
        self.assert_calls(self.chat(SKY, tools=TOOLS).choices[0], CALLS, content)
        with self.client.chat.completions.stream(model="any", messages=user(SKY), tools=TOOLS) as stream:
            self.assert_calls(stream.get_final_completion().choices[0], CALLS, content)
        self.assert_calls(self.chat(SKY, tools=TOOLS, parallel_tool_calls=False).choices[0], CALLS[:1], None)
        self.assertIsNone(self.chat(SKY, tools=TOOLS, tool_choice="none").choices[0].message.tool_calls)

    def test_tools_calls_and_results_reach_the_prompt(self):
        asked = self.chat(SKY, tools=TOOLS, parallel_tool_calls=False).choices[0].message
        messages = [
            *user(SKY),
            asked.model_dump(),
            {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "blue"},
        ]
        path = self.write(json.dumps({"messages": messages, "tools": TOOLS}))
        prompt = json.loads(self.run_tool("qwen-inspect", "chat", "-m", self.model, "--messages", path))
        self.complete(prompt, max_tokens=1)
        usage = self.chat(messages, tools=TOOLS, max_tokens=1).usage
        self.assertEqual(
            (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens), (len(prompt), len(prompt) - 1)
        )


class Errors(ApiCase):
    def test_a_parameter_that_cannot_be_honoured_is_named(self):
        self.connect()
        strict = [{"type": "function", "function": {"name": "f", "strict": "yes"}}]
        values = {"n": 0, "presence_penalty": 2.5, "frequency_penalty": -3, "logit_bias": {"x": 9}, "grammar": 1}
        values |= {"response_format": {"type": "json_schema"}, "tool_choice": "required"}
        values |= {"reasoning_effort": "huge", "temperature": -1, "top_p": "1", "max_tokens": 2**40, "seed": 1.5}
        values |= {"top_logprobs": 3, "stream": "yes", "stop": ["x"] * 65, "messages": []}
        for name, body in [
            *((name, {name: value}) for name, value in values.items()),
            ("tools[0].function.strict", {"tools": strict}),
            ("chat_template_kwargs.enable_thinking", {"chat_template_kwargs": {"enable_thinking": 1}}),
            ("messages[0].role", {"messages": [{"role": "king", "content": "x"}]}),
            ("messages[0].content", {"messages": [{"role": "user"}]}),
            (
                "messages[0].content[0].type",
                {"messages": user([{"type": "image_url", "image_url": {"url": "data:,"}}])},
            ),
        ]:
            with self.subTest(name), self.assertRaises(openai.BadRequestError) as caught:
                self.chat("Hello", extra_body=body)
            self.assertEqual((caught.exception.param, caught.exception.type), (name, "invalid_request_error"))
            self.assertIn(f"'{name}'", caught.exception.body["message"])
        for name, value in {"echo": 1, "suffix": "x", "best_of": 2, "prompt": [], "logprobs": 21}.items():
            self.assert_refused(self.server.fetch(TEXT, {"prompt": "x", name: value}), 400, f"'{name}'")

    def test_values_that_change_nothing_pass(self):
        self.connect()
        neutral = {
            "n": 1,
            "presence_penalty": 0.0,
            "logit_bias": {},
            "response_format": {"type": "text"},
            "tools": [],
            "stop": None,
        }
        self.assertEqual(
            self.answer("Hello", user="me", store=False, extra_body={"novelty": None, "keep_alive": "5m"}, **neutral),
            HELLO,
        )

    def test_a_prompt_that_the_model_cannot_take(self):
        self.connect("-c", 64)
        for stream in [False, True]:
            with self.assertRaises(openai.BadRequestError) as caught:
                self.chat(PASSAGE * 2, stream=stream)
            self.assertEqual(caught.exception.code, "context_length_exceeded")
        self.assert_refused(self.server.fetch(TEXT, {"prompt": [1, 9999]}), 400, "9999")
        self.assert_refused(self.server.fetch(TEXT, {"prompt": ""}), 400, "empty")
        for body in [b"{", b'{"prompt": "\xe6\xad"}', b'{"prompt": "\\ud800"}']:
            self.assert_refused(self.server.fetch(TEXT, body), 400, "not JSON")
        self.assert_refused(self.server.fetch(TEXT, b"[]"), 400, "an object")
        self.assertEqual(self.answer("Hello"), HELLO)

    def test_a_failing_model_is_a_server_error(self):
        self.connect(model=self.broken_model())
        for stream in [False, True]:
            with self.assertRaisesRegex(openai.InternalServerError, "non-finite"):
                self.chat("Hello", stream=stream)


class Status(ApiCase):
    def test_models(self):
        self.connect("--alias", "org/name")
        self.assertEqual([model.id for model in self.client.models.list()], ["org/name"])
        self.assertEqual(self.client.models.retrieve("org/name").id, "org/name")
        self.assertRaises(openai.NotFoundError, self.client.models.retrieve, "other")
        self.assert_refused(self.server.fetch("/v1/moderations", {}), 404, "POST /v1/moderations")
        self.assert_refused(self.server.fetch("/chat/completions", {}), 404, "must end in /v1")

    def test_health_and_metrics(self):
        self.connect("-c", 256)
        usages = [self.chat("Hello").usage for _ in range(2)]
        health = self.server.health()
        self.assertEqual((health["state"], health["queue"]), ("ready", {"running": 0, "waiting": 0}))
        self.assertEqual([(device["name"], device["layers"]) for device in health["placement"]], [("cpu", 3)])
        self.assertEqual((health["memory"]["context_tokens"], health["memory"]["used_tokens"]), (256, 0))
        self.assertGreater(health["memory"]["resident_bytes"], 1 << 20)

        families = text_string_to_metric_families(self.server.fetch("/metrics")[2])
        values = {
            (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
        }
        expected = {
            ("qwenrt_http_responses_total", "200"): 3,
            ("qwenrt_generations_total", "stop"): 2,
            ("qwenrt_prompt_tokens_total",): 2 * usages[0].prompt_tokens,
            ("qwenrt_cached_tokens_total",): usages[1].prompt_tokens_details.cached_tokens,
            ("qwenrt_generated_tokens_total",): 2 * usages[0].completion_tokens,
            ("qwenrt_first_token_seconds_bucket", "+Inf"): 2,
            ("qwenrt_first_token_seconds_count",): 2,
        }
        self.assertEqual({key: values[key] for key in expected}, expected)


if __name__ == "__main__":
    unittest.main()
