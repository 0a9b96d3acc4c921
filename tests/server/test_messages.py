"""/v1/messages, through Anthropic's client, which checks each object and event against its types."""

import json
import unittest

import anthropic
from agent_case import ARGUMENTS, FIXED, FIXED_SCHEMA, SCHEMA, THOUGHT, AgentCase, call_of, chat_call
from harness import HAS_GRAMMARS
from server_case import user

PATH = "/v1/messages"
TOOL = {"name": "weather", "description": "Forecasts.", "input_schema": SCHEMA}
ADAPTIVE = {"type": "adaptive"}
HI = {"model": "any", "max_tokens": 200, "messages": user("Hi")}


def text(words):
    return {"type": "text", "text": words}


def contents(message):
    fields = {"thinking": "thinking", "text": "text", "tool_use": "input"}
    return [getattr(block, fields[block.type]) for block in message.content]


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


class Messages(AgentCase):
    def connect(self, **key):
        local = anthropic.DefaultHttpxClient(trust_env=False)
        url = f"http://127.0.0.1:{self.server.port}"
        options = {"max_retries": 0, "http_client": local, "_strict_response_validation": True}
        return self.enterContext(anthropic.Anthropic(base_url=url, **options, **key))

    def says(self, *arguments, **options):
        super().says(*arguments, **options)
        self.client = self.connect(api_key="none")

    def create(self, **body):
        return self.client.messages.create(**HI | body)

    def streamed(self, **body):
        with self.client.messages.stream(**HI | body) as stream:
            return stream.get_final_message()

    def both_ways(self, **body):
        return self.create(**body), self.streamed(**body)

    def assert_error(self, response, status, kind, words):
        self.assertEqual((response[0], response[2]["type"], response[2]["error"]["type"]), (status, "error", kind))
        self.assertIn(words, response[2]["error"]["message"])

    def test_thinking_text_and_calls(self):
        self.says(f"{THOUGHT}I will look.\n{call_of()}\n{call_of()}")
        body = {"tools": [TOOL], "thinking": ADAPTIVE}
        whole, streamed = self.both_ways(**body)
        for message in whole, streamed:
            self.assertEqual(contents(message), ["Let me see.", "I will look.", ARGUMENTS, ARGUMENTS])
            self.assertEqual((message.stop_reason, message.stop_sequence), ("tool_use", None))
            self.assertTrue(message.content[0].signature)
            self.assertEqual(len({block.id for block in message.content[2:]}), 2)
            self.assertGreaterEqual(message.usage.output_tokens_details.thinking_tokens, 3)
        counted = self.client.messages.count_tokens(model="any", messages=user("Hi"), **body).input_tokens
        self.assertEqual((whole.usage.input_tokens, whole.usage.cache_read_input_tokens), (counted, 0))
        self.assertEqual((streamed.usage.input_tokens, streamed.usage.cache_read_input_tokens), (1, counted - 1))
        single = self.create(**body, tool_choice={"type": "auto", "disable_parallel_tool_use": True})
        self.assertEqual(contents(single)[2:], [ARGUMENTS])
        self.assertEqual(self.create(**body, tool_choice={"type": "none"}).stop_reason, "end_turn")

    def test_the_order_of_events(self):
        self.says(["<think>", "Hm.", "</think>", "Yes."])
        events = list(self.create(stream=True, thinking=ADAPTIVE))
        types = [event.delta.type if event.type == "content_block_delta" else event.type for event in events]
        thinking, answer = "thinking_delta signature_delta", "text_delta"
        blocks = " ".join(f"content_block_start {deltas} content_block_stop" for deltas in (thinking, answer))
        self.assertEqual(" ".join(types), f"message_start {blocks} message_delta message_stop")
        self.assertEqual(events[0].message.usage.input_tokens, events[-2].usage.input_tokens)

    def test_thinking_is_asked_for(self):
        self.says(f"{THOUGHT}Yes.")
        for body in {}, {"thinking": {"type": "disabled"}}, {"output_config": {"effort": "high"}}:
            self.assert_last_prompt(prompt_tokens(self.create(**body)), messages=user("Hi"), enable_thinking=False)
        self.assertEqual(contents(self.create(thinking={"type": "enabled", "budget_tokens": 1024}))[0], "Let me see.")
        for body in {"thinking": {"type": "enabled", "budget_tokens": 2}}, {"extra_body": {"reasoning_budget": 2}}:
            self.assertRegex(contents(self.create(**body))[0], r"^Let(?! me see)")

    def test_each_way_to_end(self):
        self.says(f"One two three {call_of()}", "-c", 512)
        for body, expected in [
            ({"stop_sequences": ["four", "two", " thr"]}, ("stop_sequence", "two", ["One "])),
            ({"max_tokens": 2}, ("max_tokens", None, ["One two"])),
            ({}, ("end_turn", None, [f"One two three {call_of()}"])),
        ]:
            for message in self.both_ways(**body):
                self.assertEqual((message.stop_reason, message.stop_sequence, contents(message)), expected)
        spare = 512 - prompt_tokens(message)
        full = self.create(messages=user("Hi" + "!" * (spare - 2)))
        self.assertEqual(full.stop_reason, "model_context_window_exceeded")
        too_long = self.server.fetch(PATH, HI | {"messages": user("!" * 600), "stream": True})
        self.assert_error(too_long, 400, "invalid_request_error", "prompt is too long")
        self.assertGreater(self.fetch(f"{PATH}/count_tokens", {"messages": user("!" * 600)})["input_tokens"], 600)

    def test_a_stream_with_a_call_that_broke_off_asks_for_none_to_be_run(self):
        self.says('<tool_call>{"name": "weather", "arguments": {"a": "say "hi" now"}}</tool_call>' + call_of())
        self.assertEqual([message.stop_reason for message in self.both_ways(tools=[TOOL])], ["tool_use", "end_turn"])

    def test_what_claude_code_sends(self):
        self.shows_everything()
        calls = [{"type": "tool_use", "id": f"t{days}", "name": "weather", "input": {"days": days}} for days in (1, 2)]
        thoughts = [
            {"type": "thinking", "thinking": "Hm.", "signature": "a"},
            {"type": "redacted_thinking", "data": ""},
        ]
        results = [{"type": "tool_result", "tool_use_id": "t2", "content": [text("Rain")], "is_error": False}]
        results += [{"type": "tool_result", "tool_use_id": "t1", "content": "Sun"}]
        message = self.client.beta.messages.create(
            model="claude",
            max_tokens=32000,
            timeout=60,
            system=[
                text("x-anthropic-billing-header: cch=1;"),
                text("Be brief.") | {"cache_control": {"type": "ephemeral"}},
            ],
            messages=[
                *user([text("a"), text("b")]),
                {"role": "assistant", "content": [*thoughts, text("Wait."), *calls]},
                *user([*results, text("And?")]),
                {"role": "system", "content": "Late."},
            ],
            tools=[TOOL],
            thinking=ADAPTIVE,
            metadata={"user_id": "a"},
            output_config={"effort": "max"},
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        )
        calls = [chat_call(days=1), chat_call(days=2)]
        messages = [{"role": "system", "content": "Be brief."}, *user("a\nb")]
        messages += [{"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": calls}]
        messages += [{"role": "tool", "content": "Sun"}, {"role": "tool", "content": "Rain"}, *user("And?\nLate.")]
        tools = [
            {"type": "function", "function": {"name": "weather", "description": "Forecasts.", "parameters": SCHEMA}}
        ]
        self.assert_last_prompt(prompt_tokens(message), messages=messages, tools=tools, enable_thinking=True)

    def test_the_assistants_last_text_is_continued(self):
        self.says("Yes.")
        for start in "Dear", "":
            messages = [*user("Hi"), {"role": "assistant", "content": start}]
            self.assert_last_prompt(
                prompt_tokens(self.create(messages=messages)), messages=messages, enable_thinking=False
            )

    @unittest.skipUnless(HAS_GRAMMARS, "this build has no xgrammar")
    def test_schemas_bind_answers_and_calls(self):
        self.says(THOUGHT + call_of())
        wanted = {"type": "json_schema", "schema": FIXED_SCHEMA}
        for body in {"output_config": {"format": wanted}}, {"extra_body": {"output_format": wanted}}:
            for message in self.both_ways(thinking=ADAPTIVE, **body):
                thought, answer = contents(message)
                self.assertEqual((thought, json.loads(answer)), ("Let me see.", FIXED))
        fixed = TOOL | {"input_schema": FIXED_SCHEMA}
        for name, tools, choice in [
            ("weather", [fixed | {"strict": True}], {"type": "auto"}),
            ("weather", [fixed], {"type": "any"}),
            ("b", [TOOL, fixed | {"name": "b"}], {"type": "tool", "name": "b"}),
        ]:
            *_, call = self.create(tools=tools, tool_choice=choice | {"disable_parallel_tool_use": True}).content
            self.assertEqual((call.name, call.input), (name, FIXED))

    def test_what_is_refused_is_named(self):
        self.says("Yes.")
        result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image"}]}
        for words, body in [
            ("'messages[0].content[0].type' of \"document\"", {"messages": user([{"type": "document"}])}),
            ("'messages[0].content[0].content[0].type' of \"image\"", {"messages": user([result])}),
            ("that the user writes", {"messages": user([{"type": "tool_use"}])}),
            ("at least one message", {"system": "a", "messages": []}),
            ("web_search", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
            ("'tool_choice'", {"tools": [TOOL], "tool_choice": {"type": "tool", "name": "b"}}),
            ("compact", {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
            ("'mcp_servers'", {"mcp_servers": []}),
        ]:
            self.assert_error(
                self.server.fetch(PATH, HI | body | {"stream": True}), 400, "invalid_request_error", words
            )

    def test_keys_and_errors_before_the_body(self):
        self.says("Yes.", "--api-key", "secret")
        for key in {"api_key": "secret"}, {"auth_token": "secret"}:
            self.assertEqual(contents(self.connect(**key).messages.create(**HI)), ["Yes."])
        self.fetch(PATH, HI, X_Api_Key="unused", Authorization="Bearer secret")
        self.assertRaises(anthropic.AuthenticationError, self.create)
        for path, headers, *expected in [
            (f"{PATH}?beta=true", {"X_Api_Key": "secre"}, 401, "authentication_error", "key"),
            (f"{PATH}/count_tokens", {"X_Api_Key": None}, 401, "authentication_error", "key"),
            (f"{PATH}/batches", {}, 404, "not_found_error", "batches"),
            (PATH, {"Host": "a.example"}, 403, "permission_error", "--allow-host"),
            (PATH, {"Content_Length": 1 << 30}, 413, "request_too_large", "8 MiB"),
            (PATH, {"Long": "a" * 40000}, 431, "invalid_request_error", "32 KiB"),
        ]:
            self.assert_error(self.server.fetch(path, HI, **{"X_Api_Key": "secret"} | headers), *expected)

    def test_a_stream_that_fails(self):
        name, last = self.events_when_stopped(PATH, {"messages": user("Hi")})[-1]
        self.assertEqual((name, anthropic.types.ErrorResponse(**last).error.type), ("error", "overloaded_error"))


if __name__ == "__main__":
    unittest.main()
