"""Choices, template variables and structured answers, as OpenAI's own client sees them."""

import contextlib
import json
import select
import unittest
from typing import Literal

import openai
import pydantic
from harness import HAS_GRAMMARS, HELLO, LLAMA, PASSAGE, SKY, SKY_REASONING
from server_case import CHAT, ENDLESS, SHORT, TEXT, ApiCase, read_response, user
from support import scripted_model

RANDOM = {"temperature": 2, "seed": 5, "max_tokens": 12, "extra_body": {"ignore_eos": True}}


def texts(completion):
    return [choice.text for choice in completion.choices]


def contents(completion):
    return [choice.message.content for choice in completion.choices]


def function(name, strict=False):
    schema = {"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"]}
    return {"type": "function", "function": {"name": name, "parameters": schema, "strict": strict}}


class Sampling(ApiCase):
    def test_penalties_and_biases(self):
        # The script's next piece leads by 3.
        self.connect("-n", 4, model=scripted_model.write(self.folder / "loop.gguf", ["ab"], loop=True, margin=3))
        self.assertEqual(self.answer("ab", presence_penalty=2), "abababab")
        self.assertRegex(self.answer("ab", frequency_penalty=2), "^abab(?!ab)")
        self.assertRegex(self.answer("ab", presence_penalty=2, frequency_penalty=2), "^ab(?!ab)")
        [letter] = self.server.fetch("/tokenize", {"content": "z"})[2]["tokens"]
        piece = len(scripted_model.QWEN_TOKENS)
        self.assertEqual(self.answer("ab", logit_bias={str(letter): 4}), "zzzz")
        self.assertEqual(self.answer("ab", extra_body={"logit_bias": [[letter, 1], [piece, False]]}), "zzzz")
        self.assert_refused(self.server.fetch(TEXT, SHORT | {"logit_bias": {"9999": 1}}), 400, "9999")

    def test_an_effort_is_a_budget(self):
        self.connect(
            "-n", 300, model=scripted_model.write(self.folder / "a.gguf", ["<think>"] + ["a"] * 270 + ["</think>", "b"])
        )
        details = [
            self.chat("Hi", reasoning_effort=word).usage.completion_tokens_details for word in ("minimal", "low")
        ]
        self.assertEqual([one.reasoning_tokens for one in details], [256, 271])


class Choices(ApiCase):
    def test_they_differ_repeat_and_share_a_prefill(self):
        self.connect(model=LLAMA)
        whole = self.chat(PASSAGE, n=3, **RANDOM)
        self.assertEqual(([one.index for one in whole.choices], len(set(contents(whole)))), ([0, 1, 2], 3))
        self.assertEqual(self.server.metric("qwenrt_cached_tokens_total"), 2 * (whole.usage.prompt_tokens - 1))
        alone = self.chat(PASSAGE, **RANDOM)
        self.assertEqual(contents(alone), contents(whole)[:1])
        self.assertEqual((whole.usage.prompt_tokens, whole.usage.completion_tokens), (alone.usage.prompt_tokens, 36))

        options = {"n": 3, "stream_options": {"include_usage": True}, **RANDOM}
        with self.client.chat.completions.stream(model="any", messages=user(PASSAGE), **options) as stream:
            streamed = stream.until_done().current_completion_snapshot
        self.assertEqual((contents(streamed), streamed.usage.completion_tokens), (contents(whole), 36))

    def test_they_share_a_prefill_without_the_cache_and_leave_nothing(self):
        server = self.serve("--parallel", 4, model=LLAMA)
        body = {"prompt": PASSAGE, "max_tokens": 1, "temperature": 2, "seed": 5, "n": 5}
        for count in (1, 2):
            private = server.fetch(TEXT, body | {"cache_prompt": False})[2]
            shared = 4 * (private["usage"]["prompt_tokens"] - 1)
            self.assertEqual(server.metric("qwenrt_cached_tokens_total"), count * shared)
        cached = server.fetch(TEXT, body)[2]
        self.assertEqual(cached["usage"]["prompt_tokens_details"]["cached_tokens"], 0)
        self.assertEqual(cached["choices"], private["choices"])

    def test_every_prompt_is_checked_before_any_runs(self):
        server = self.serve("-c", 64)
        for last, reason in [([5] * 64, "no room"), ([], "empty"), ([99999], "vocabulary")]:
            body = {"prompt": ["a"] * 20 + [last], "max_tokens": 1, "stream": True}
            self.assert_refused(server.fetch(TEXT, body), 400, "prompt 21 of 21", reason)
        self.assertEqual(server.metric("qwenrt_prompt_tokens_total"), 0)

    def test_each_of_several_prompts_gets_what_it_gets_alone(self):
        self.connect("--parallel", 4, model=LLAMA)
        prompts = ["a", [5, 6, 7], PASSAGE]
        alone = [self.complete([prompt], n=2, **RANDOM) for prompt in prompts]
        together = self.complete(prompts, n=2, **RANDOM)
        self.assertEqual(texts(together), [text for one in alone for text in texts(one)])
        self.assertEqual(together.usage.total_tokens, sum(one.usage.total_tokens for one in alone))
        streamed = [""] * 6
        for chunk in self.stream_text(prompts, n=2, **RANDOM):
            streamed[chunk.choices[0].index] += chunk.choices[0].text
        self.assertEqual(streamed, texts(together))

    def test_one_request_leaves_room_for_others(self):
        server = self.serve("--parallel", 4, "--max-queue", 0, model=self.long_model())
        with server.send(TEXT, ENDLESS | {"n": 128}):
            server.await_queue(running=2)
            self.assertEqual(server.hello(), HELLO)
            with server.send(TEXT, ENDLESS | {"n": 2}), server.send(TEXT, ENDLESS):
                server.await_queue(running=4)
                self.assert_refused(server.fetch(TEXT, SHORT), 503, "queue")
        server.await_queue(running=0)
        self.assert_refused(server.fetch(TEXT, {"prompt": ["a", "b"], "n": 65}), 400, "'n'", "64")
        self.assert_refused(server.fetch(TEXT, {"prompt": ["a"] * 129}), 400, "'prompt'", "128")
        with server.send(TEXT, ENDLESS | {"prompt": ["a", ""]}) as connection:
            self.assert_refused(read_response(connection), 400, "empty")
        server.await_queue(running=0)


class Templates(ApiCase):
    def test_variables_reach_the_template(self):
        template = "{{ raise_exception('no') if reasoning_effort == 'medium' }}[{{ a }},{{ b }},{{ reasoning_effort }}]"
        model = scripted_model.write(self.folder / "a.gguf", "x", template=template)
        self.server = self.serve("--chat-template-kwargs", '{"a": 1, "b": 2}', model=model)
        for prompt, body in [
            ("[1,2,]", {}),
            ("[1,['x'],low]", {"chat_template_kwargs": {"b": ["x"]}, "reasoning_effort": "low"}),
            ("[3,2,]", {"chat_template_kwargs": {"a": 3}, "reasoning_effort": "medium"}),
        ]:
            self.server.fetch(CHAT, {"messages": user("Hi")} | body)
            self.assert_prompt_was(prompt)
        body = {"messages": user("Hi"), "chat_template_kwargs": {"messages": []}}
        self.assert_refused(self.server.fetch(CHAT, body), 400, "'messages' is reserved")

    def test_a_template_that_needs_a_variable_takes_tools(self):
        template = "{{ raise_exception('no name') if name is undefined }}" + scripted_model.TEMPLATE
        model = scripted_model.write(self.folder / "a.gguf", "x", template=template)
        body = {"messages": user("Hi"), "tools": [function("f")]}
        server = self.serve(model=model)
        refusal = server.fetch(CHAT, body)
        self.assert_refused(refusal, 400, "no name", "of a.gguf")
        self.assertEqual(server.fetch(CHAT, body | {"chat_template_kwargs": {"name": "A"}})[0], 200)
        self.assertEqual(self.serve("--chat-template-kwargs", '{"name": "A"}', model=model).fetch(CHAT, body)[0], 200)

    def test_tools_are_left_out_where_the_template_has_none(self):
        self.connect()
        for strict in (False, True):
            self.assertEqual(self.answer("Hello", tools=[function("f", strict)], parallel_tool_calls=False), HELLO)
        self.assertEqual(self.server.log.read_text().count("tools are left out"), 1)
        body = {"messages": user("Hello"), "tools": [function("f")], "tool_choice": "required"}
        self.assert_refused(self.server.fetch(CHAT, body), 400, "'tool_choice'", "no tools")


class Sky(pydantic.BaseModel):
    颜色: Literal["蓝", "红"]
    clouds: list[bool] = pydantic.Field(min_length=1, max_length=2)


@unittest.skipUnless(HAS_GRAMMARS, "this build has no xgrammar")
class Structured(ApiCase):
    def calls(self, **options):
        message = self.chat("Hi", max_tokens=200, **options).choices[0].message
        return message.content, [
            (one.function.name, json.loads(one.function.arguments)) for one in message.tool_calls or []
        ]

    def test_a_schema_binds_each_answer_and_not_the_reasoning(self):
        self.connect()
        for choice in self.client.chat.completions.parse(
            model="any", messages=user(SKY), response_format=Sky, n=2
        ).choices:
            self.assertEqual((choice.message.reasoning_content, type(choice.message.parsed)), (SKY_REASONING, Sky))
        options = {"model": "any", "messages": user(SKY), "response_format": Sky, "reasoning_effort": "none"}
        with self.client.chat.completions.stream(**options) as stream:
            self.assertIsInstance(stream.get_final_completion().choices[0].message.parsed, Sky)
        self.assertEqual(self.answer("Hello", response_format={"type": "json_object"}, max_tokens=1), "{")

    def test_other_spellings_on_every_path(self):
        self.connect()
        schema = {"const": 42}
        older = {"type": "json_object", "schema": schema}
        for field in [
            {"json_schema": schema},
            {"response_format": older},
            {"grammar": 'root ::= "42"'},
            {"regex": "42"},
        ]:
            self.assertEqual(self.answer("Hello", extra_body=field), "42")
            self.assertEqual(texts(self.complete("Hello", extra_body=field)), ["42"])
            self.assertEqual(self.server.fetch("/completion", {"prompt": "Hello"} | field)[2]["content"], "42")

    def test_a_call_may_be_required_or_named(self):
        self.connect(model=scripted_model.write(self.folder / "a.gguf", "No call."))
        tools = [function("f", strict=True), function("g")]
        self.assertEqual(self.calls(tools=tools), ("No call.", []))
        one = {"parallel_tool_calls": False}
        self.assertEqual(self.calls(tools=tools[:1], tool_choice="required", **one), (None, [("f", {"n": 7})]))
        for name in "fg":
            named = {"type": "function", "function": {"name": name}}
            self.assertEqual(self.calls(tools=tools, tool_choice=named, **one), (None, [(name, {"n": 7})]))

    def test_a_strict_call_is_valid(self):
        script = ["Look.", "<tool_call>", *'\n{"name": "f", "arguments": {"n": 8}}\n', "</tool_call>"]
        self.connect(model=scripted_model.write(self.folder / "a.gguf", script))
        for strict, value in [(False, 8), (True, 7)]:
            calls = self.calls(tools=[function("f", strict)], parallel_tool_calls=False)
            self.assertEqual(calls, ("Look.", [("f", {"n": value})]))

    def test_space_after_the_reasoning_is_no_answer_unless_the_grammar_says_so(self):
        self.connect(model=scripted_model.write(self.folder / "a.gguf", "<think>Hm.</think>\n\n\nYes,\n\nso."))
        for strict in (False, True):
            self.assertEqual(self.calls(tools=[function("f", strict)]), ("Yes,\n\nso.", []))
        self.assertEqual(self.answer("Hi", extra_body={"grammar": 'root ::= "\\n\\n\\nYes,"'}), "\n\n\nYes,")

    def test_text_that_has_begun_cannot_be_bound(self):
        self.connect(model=scripted_model.write(self.folder / "a.gguf", "x"))

        def ask(start, **fields):
            return self.server.fetch(
                CHAT, {"messages": [*user("Hi"), {"role": "assistant", "content": start}]} | fields
            )

        bound, strict = {"json_schema": {"const": 42}}, {"tools": [function("f", strict=True)]}
        for start in ("4", "<think>Hm.</think>4"):
            self.assert_refused(ask(start, continue_final_message=True, **bound), 400, "'json_schema'", "begun")
        self.assert_refused(ask("<tool_call>\n{", **strict), 400, "'tools'", "begun")
        for response, text in [
            (ask("4", **bound), "42"),
            (ask("<think>Hm.</think>\n\n", **bound), "42"),
            (ask("Dear", **strict), "x"),
        ]:
            self.assertEqual(response[2]["choices"][0]["message"]["content"], text)

    def test_slow_grammars_hold_up_nobody_and_end_with_their_clients(self):
        # Each of these tokens makes every rule's mask slower.
        added = {f"w{number:05}": scripted_model.NORMAL for number in range(20000)}
        self.connect(model=scripted_model.write(self.folder / "a.gguf", ["x"], added=added))
        rules = "".join(f'r{number} ::= [^{chr(0x4E00 + number)}]* "{number}"\n' for number in range(1500))
        slow = {"prompt": "x", "grammar": f"{rules}root ::= {' '.join(f'r{number}' for number in range(1500))}"}
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(self.server.send(TEXT, slow)) for _ in range(3)]
            self.server.await_queue(running=0, waiting=3)
            self.assertEqual(
                self.answer("Hi", extra_body={"regex": "[4]{1,300}2", "max_tokens": 1}, reasoning_effort="none"), "4"
            )
            self.assertEqual(select.select(clients, [], [], 0)[0], [])
        self.server.await_queue(running=0)
        self.assertEqual(self.server.metric('qwenrt_http_responses_total{status="499"}'), 3)

    def test_a_refusal_names_the_parameter_and_the_keyword(self):
        self.connect(model=scripted_model.write(self.folder / "a.gguf", "x"))
        schema = {"type": "object", "properties": {"a": {"type": "array", "uniqueItems": True}}}
        tool = {"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}
        for name, reason, body in [
            (
                "response_format",
                "uniqueItems",
                {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
            ),
            ("tools", "uniqueItems", {"tools": [tool]}),
            ("grammar", "missing", {"grammar": "root ::= missing"}),
            ("regex", "'json_schema'", {"regex": "a", "json_schema": {}}),
            (
                "tool_choice",
                "not among",
                {"tools": [tool], "tool_choice": {"type": "function", "function": {"name": "g"}}},
            ),
        ]:
            with self.subTest(name), self.assertRaisesRegex(openai.BadRequestError, reason) as caught:
                self.chat("Hi", stream=True, extra_body=body)
            self.assertEqual(caught.exception.param, name)


if __name__ == "__main__":
    unittest.main()
