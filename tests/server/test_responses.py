"""/v1/responses, through OpenAI's client, which checks each object and event against its types."""

import json
import unittest

import openai
from agent_case import ARGUMENTS, FIXED, FIXED_SCHEMA, SCHEMA, THOUGHT, AgentCase, call_of, chat_call
from harness import HAS_GRAMMARS
from server_case import user

PATH = "/v1/responses"
WEATHER = {"name": "weather", "description": "Forecasts.", "parameters": SCHEMA}
TOOL = {"type": "function", **WEATHER}


def contents(response):
    """Each item's type, its status, and its text or arguments."""
    return [
        (item.type, item.status, item.arguments if item.type == "function_call" else item.content[0].text)
        for item in response.output
    ]


def call_item(identifier, **arguments):
    return {"type": "function_call", "call_id": identifier, "name": "weather", "arguments": json.dumps(arguments)}


def output_item(identifier, output):
    return {"type": "function_call_output", "call_id": identifier, "output": output}


class Responses(AgentCase):
    def says(self, *arguments, **options):
        super().says(*arguments, **options)
        self.responses = self.enterContext(self.server.client(_strict_response_validation=True)).responses

    def create(self, **body):
        return self.responses.create(**{"model": "any", "input": "Hi"} | body)

    def stream(self, **body):
        """The events, after a check that they add up to the last one's response."""
        events = list(self.create(stream=True, **body))
        self.assertEqual([event.sequence_number for event in events], list(range(len(events))))
        output = events[-1].response.output
        self.assertEqual([event.item for event in events if event.type == "response.output_item.done"], output)
        for index, (*_, text) in enumerate(contents(events[-1].response)):
            deltas = [event for event in events if event.type.endswith(".delta") and event.output_index == index]
            self.assertEqual("".join(event.delta for event in deltas), text)
            self.assertEqual({event.item_id for event in deltas}, {output[index].id})
        return events

    def both_ways(self, **body):
        return self.create(**body), self.stream(**body)[-1].response

    def test_reasoning_text_and_calls(self):
        self.says(f"{THOUGHT}I will look.\n{call_of()}\n{call_of()}")
        call = ("function_call", "completed", json.dumps(ARGUMENTS, ensure_ascii=False))
        whole, streamed = self.both_ways(tools=[TOOL])
        for response in whole, streamed:
            texts = [("reasoning", "completed", "Let me see."), ("message", "completed", "I will look.")]
            self.assertEqual((response.status, contents(response)), ("completed", [*texts, call, call]))
            self.assertEqual(len({item.call_id for item in response.output[2:]}), 2)
            self.assertEqual(response.usage.total_tokens, response.usage.input_tokens + response.usage.output_tokens)
            self.assertGreaterEqual(response.usage.output_tokens_details.reasoning_tokens, 3)
        self.assertEqual(whole.usage.input_tokens_details.cached_tokens, 0)
        self.assertEqual(streamed.usage.input_tokens_details.cached_tokens, whole.usage.input_tokens - 1)
        self.assertEqual(contents(self.create(tools=[TOOL], parallel_tool_calls=False))[2:], [call])
        self.assertIn("<tool_call>", self.create(tools=[TOOL], tool_choice="none").output_text)
        with self.responses.stream(model="any", input="Hi", tools=[TOOL]) as stream:
            self.assertEqual(contents(stream.get_final_response()), contents(whole))

    def test_the_order_of_events(self):
        self.says(["<think>", "Hm.", "</think>", "Yes.", "<tool_call>", '{"name": "weather", "arguments": {}}'])
        parts = [
            f"content_part.added {kind}.delta {kind}.done content_part.done"
            for kind in ("reasoning_text", "output_text")
        ]
        parts += ["function_call_arguments.delta function_call_arguments.done"]
        items = " ".join(f"output_item.added {part} output_item.done" for part in parts)
        types = [event.type.removeprefix("response.") for event in self.stream(tools=[TOOL])]
        self.assertEqual(" ".join(types), f"created in_progress {items} completed")

    def test_text_in_the_token_that_ends_a_call(self):
        self.says(["<tool_call>", '{"name": "weather", "arguments": {"days": ', "2}}</tool_call>Done", " now."])
        expected = [("function_call", "completed", '{"days": 2}'), ("message", "completed", "Done now.")]
        self.assertEqual(contents(self.stream(tools=[TOOL])[-1].response), expected)

    def test_the_limit_leaves_a_response_incomplete(self):
        self.says(f"One two {call_of()}")
        for response in self.both_ways(max_output_tokens=1):
            self.assertEqual((response.status, response.incomplete_details.reason), ("incomplete", "max_output_tokens"))
            self.assertEqual(contents(response), [("message", "incomplete", "One")])
        last = self.stream(tools=[TOOL], max_output_tokens=9)[-1]
        self.assertEqual(last.type, "response.incomplete")
        self.assertEqual(contents(last.response)[1][:2], ("function_call", "incomplete"))

    def test_items_become_the_messages_of_a_chat(self):
        self.shows_everything("--system", "Unused.")
        items = [
            {"role": "developer", "content": "No lists."},
            {"role": "user", "content": [{"type": "input_text", "text": text} for text in "ab"]},
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
            call_item("x", days=1),
            call_item("y", days=2),
            output_item("y", [{"type": "input_text", "text": "Rain"}]),
            output_item("x", "Sun"),
            {"role": "system", "content": "Late."},
        ]
        response = self.create(instructions="Be brief.", input=items, tools=[TOOL], reasoning={"effort": "none"})
        calls = [chat_call(days=1), chat_call(days=2)]
        messages = [{"role": "system", "content": "Be brief.\nNo lists."}, *user("a\nb")]
        messages += [{"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": calls}]
        messages += [{"role": "tool", "content": "Sun"}, {"role": "tool", "content": "Rain"}, *user("Late.")]
        tools = [{"type": "function", "function": WEATHER}]
        self.assert_last_prompt(response.usage.input_tokens, messages=messages, tools=tools, enable_thinking=False)
        self.assert_last_prompt(self.create().usage.input_tokens, messages=user("Hi"))

    def test_the_assistants_last_text_is_continued(self):
        self.says("Yes.")
        for start in "Dear", "":
            messages = [*user("Hi"), {"role": "assistant", "content": start}]
            self.assert_last_prompt(self.create(input=messages).usage.input_tokens, messages=messages)

    def test_what_codex_sends(self):
        self.says(call_of("mcp__sky__weather"))
        space = {"type": "namespace", "name": "mcp__sky", "description": "", "tools": [TOOL]}
        body = {
            "tools": [{"type": "web_search"}, {"type": "custom", "name": "apply_patch"}, space],
            "tool_choice": "auto",
            "reasoning": {"effort": "medium", "summary": "auto"},
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "text": {"verbosity": "low"},
            "extra_body": {"client_metadata": {"a": "b"}},
        }
        for response in self.both_ways(prompt_cache_key="thread", **body):
            self.assertEqual([(call.namespace, call.name) for call in response.output], [("mcp__sky", "weather")])
            self.assertEqual([tool.type for tool in response.tools], ["namespace"])
        again = self.create(
            input=[*user("Hi"), *response.output, output_item(response.output[0].call_id, "Sun")], **body
        )
        messages = [*user("Hi"), {"role": "assistant", "tool_calls": [chat_call("mcp__sky__weather", **ARGUMENTS)]}]
        messages += [{"role": "tool", "content": "Sun"}]
        tools = [{"type": "function", "function": WEATHER | {"name": "mcp__sky__weather"}}]
        self.assert_last_prompt(again.usage.input_tokens, messages=messages, tools=tools)

    @unittest.skipUnless(HAS_GRAMMARS, "this build has no xgrammar")
    def test_schemas_bind_answers_and_calls(self):
        self.says(THOUGHT + call_of())
        text = {"format": {"type": "json_schema", "name": "Trip", "schema": FIXED_SCHEMA, "strict": True}}
        for response in self.both_ways(text=text):
            self.assertEqual((contents(response)[0][2], json.loads(response.output_text)), ("Let me see.", FIXED))
            self.assertEqual(response.text.format.name, "Trip")
        fixed = TOOL | {"parameters": FIXED_SCHEMA}
        for name, body in [
            ("weather", {"tools": [fixed | {"strict": True}]}),
            ("weather", {"tools": [fixed], "tool_choice": "required"}),
            ("b", {"tools": [TOOL, fixed | {"name": "b"}], "tool_choice": {"type": "function", "name": "b"}}),
        ]:
            _, call = self.create(parallel_tool_calls=False, **body).output
            self.assertEqual((call.name, json.loads(call.arguments)), (name, FIXED))

    def test_what_is_refused_is_named(self):
        self.says("Yes.")
        self.assertFalse(self.fetch(PATH, {"input": "Hi", "store": True, "background": False})["store"])
        for name, body in [
            ("previous_response_id", {"previous_response_id": "resp_1"}),
            ("conversation", {"conversation": "conv_1"}),
            ("background", {"background": True}),
            ("include[0]", {"include": ["message.output_text.logprobs"]}),
            ("input", {"input": []}),
            ("input[0].type", {"input": [{"type": "item_reference", "id": "msg_1"}]}),
            ("input[0].content[0].type", {"input": user([{"type": "input_image", "image_url": "data:"}])}),
            ("tool_choice", {"tool_choice": {"type": "web_search"}}),
            ("tool_choice", {"tools": [{"type": "web_search"}], "tool_choice": "required"}),
            ("moderation", {"moderation": {"model": "a"}}),
        ]:
            with self.subTest(name), self.assertRaises(openai.BadRequestError) as raised:
                self.create(stream=True, **body)
            self.assertEqual(raised.exception.param, name)

    def test_a_stream_that_fails(self):
        *earlier, (_, error), (name, last) = self.events_when_stopped(PATH, {"input": "Hi"})
        self.assertEqual(openai.types.responses.ResponseErrorEvent(**error).sequence_number, len(earlier))
        self.assertEqual(error["error"]["message"], error["message"])
        failed = openai.types.responses.ResponseFailedEvent(**last).response
        self.assertEqual((name, failed.status, failed.error.code), ("response.failed", "failed", "server_error"))


if __name__ == "__main__":
    unittest.main()
