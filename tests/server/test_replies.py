"""What becomes of the text that a model writes, and of the messages that clients send back."""

import json
import unittest

from server_case import CHAT, TEXT, ServerCase, user
from support import scripted_model

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "n": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
ARGUMENTS = {"a": "one two three", "n": 2}
CALL = json.dumps({"name": "f", "arguments": ARGUMENTS})
XML = "<function=f>\n<parameter=a>\none two three\n</parameter>\n<parameter=n>\n2\n</parameter>\n</function>"


def assistant(content, **more):
    return [{"role": "assistant", "content": content, **more}]


class Replies(ServerCase):
    def says(self, script, **options):
        self.model = scripted_model.write(self.folder / f"{len(list(self.folder.iterdir()))}.gguf", script, **options)
        self.server = self.serve(model=self.model)

    def fetch(self, body, path=CHAT):
        status, _, answer = self.server.fetch(path, body)
        self.assertEqual(status, 200, answer)
        return answer

    def reply(self, **body):
        """The reasoning, the content, each call's arguments, and the finish reason."""
        choice = self.fetch({"messages": user("Hi"), **body})["choices"][0]
        message = choice["message"]
        calls = [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls", [])]
        return message.get("reasoning_content"), message["content"], calls, choice["finish_reason"]

    def assert_prompt(self, messages, prompt, **body):
        """The template here raises its prompt as an error."""
        self.assert_refused(self.server.fetch(CHAT, {"messages": messages, **body}), 400, f"[{prompt}]")

    def test_calls_of_both_forms_stream_to_the_client(self):
        self.says(f"Look.\n<tool_call>\n{CALL}\n<tool_call>\n{XML}\n</tool_call>")
        self.assertEqual(self.reply(tools=TOOLS), (None, "Look.", [ARGUMENTS] * 2, "tool_calls"))
        client = self.enterContext(self.server.client(_strict_response_validation=True))
        with client.chat.completions.stream(model="any", messages=user("Hi"), tools=TOOLS) as stream:
            deltas = [event.chunk.choices[0].delta for event in stream if event.type == "chunk"]
            calls = stream.get_final_completion().choices[0].message.tool_calls
        self.assertEqual([json.loads(call.function.arguments) for call in calls], [ARGUMENTS] * 2)
        for index in range(2):
            first, *rest = [call for delta in deltas for call in delta.tool_calls or [] if call.index == index]
            self.assertEqual((first.id, first.function.name, first.function.arguments), (calls[index].id, "f", ""))
            self.assertEqual({(call.id, call.function.name) for call in rest}, {(None, None)})
            self.assertGreater(len(rest), 2)

    def test_a_stream_with_a_call_that_broke_off_asks_for_none_to_be_run(self):
        broken = '<tool_call>{"name": "f", "arguments": {"a": "say "hi" now"}}</tool_call>'
        for start, reason in [("", "tool_calls"), (broken, "stop")]:
            self.says(f"{start}<tool_call>{CALL}</tool_call>")
            self.assertEqual(self.reply(tools=TOOLS), (None, start or None, [ARGUMENTS], "tool_calls"))
            client = self.enterContext(self.server.client())
            *_, last = client.chat.completions.create(model="any", messages=user("Hi"), tools=TOOLS, stream=True)
            self.assertEqual(last.choices[0].finish_reason, reason)

    def test_only_a_reply_that_the_model_ended_is_repaired(self):
        self.says(["<tool_call>", CALL[:-1]])
        self.assertEqual(self.reply(tools=TOOLS), (None, None, [ARGUMENTS], "tool_calls"))
        self.assertEqual(self.reply(tools=TOOLS, max_tokens=2), (None, "<tool_call>" + CALL[:-1], [], "length"))

    def test_the_template_says_which_calls_need_no_tags(self):
        self.says(f"```json\n{CALL}\n```")
        self.assertEqual(self.reply(tools=TOOLS), (None, None, [ARGUMENTS], "tool_calls"))
        self.assertEqual(self.reply(), (None, f"```json\n{CALL}\n```", [], "stop"))
        self.says(f"Look.\n{XML}", template=scripted_model.TEMPLATE.replace('{"name"', "<function="))
        self.assertEqual(self.reply(tools=TOOLS), (None, "Look.", [ARGUMENTS], "tool_calls"))

    def test_a_call_in_reasoning_counts_only_if_the_model_ends_there(self):
        thought = f"Hm.\n<tool_call>{CALL}</tool_call>"
        self.says(f"<think>{thought}")
        self.assertEqual(self.reply(tools=TOOLS), ("Hm.", None, [ARGUMENTS], "tool_calls"))
        self.says(f"<think>{thought}</think>No.")
        self.assertEqual(self.reply(tools=TOOLS), (thought, "No.", [], "stop"))

    def test_a_model_that_ends_while_it_thinks_still_answers(self):
        self.says("Hm.", template=scripted_model.TEMPLATE + "<think>\n")
        self.assertEqual(self.reply(), ("Hm.", "Hm.", [], "stop"))

    def test_an_open_think_block_is_continued(self):
        script = " go on.\n</think>\n\nYes."
        self.says(script)
        for start in ["<think>\nLet me", "<think>\n\n</think>\n\n<think>\nLet me"]:
            self.assertEqual(self.reply(messages=user("Hi") + assistant(start)), ("go on.", "Yes.", [], "stop"))
        for start in [[], assistant("Write <think> and"), assistant("<think>Hm.</think>Let me")]:
            self.assertEqual(self.reply(messages=user("<think>\nHi") + start), (None, script, [], "stop"))

    def test_a_think_tag_that_the_model_repeats_is_dropped(self):
        self.says("<think>\nHm.\n</think>\n\nYes.", template=scripted_model.TEMPLATE + "<think>\n")
        self.assertEqual(self.reply(), ("Hm.", "Yes.", [], "stop"))

    def test_an_effort_asks_for_thinking(self):
        opening = "{{ '<think>\\n' if enable_thinking is true }}"
        self.says("Hm.</think>Yes.", template=scripted_model.TEMPLATE + opening)
        self.assertEqual(self.reply(reasoning_effort="high"), ("Hm.", "Yes.", [], "stop"))
        self.assertIsNone(self.reply()[0])

    def test_think_tags_stay_out_of_an_answer_without_thinking(self):
        self.says("<think>\n\n</think>\n\nYes.")
        self.assertEqual(self.reply(enable_thinking=False), (None, "Yes.", [], "stop"))

    def test_added_tokens_show_unless_special_and_a_fill_in_ends_at_the_next_file(self):
        for end in ["<|file_sep|>", "<|fim_pad|>", "<|repo_name|>"]:
            added = dict.fromkeys(["<|LABEL_1|>", end], scripted_model.USER_DEFINED)
            self.says(f"It is <|im_start|><|LABEL_1|>{end}next.py", added=added)
            self.assertEqual(self.fetch({"prompt": "x"}, TEXT)["choices"][0]["text"], "It is <|LABEL_1|>")

    def test_a_fill_in_ends_where_another_begins(self):
        added = dict.fromkeys(["<|fim_prefix|>", "<|fim_middle|>"], scripted_model.USER_DEFINED)
        self.says("a + b<|fim_prefix|>more", added=added)
        for prompt, text in [("<|fim_middle|>", "a + b"), ("x", "a + b<|fim_prefix|>more")]:
            self.assertEqual(self.fetch({"prompt": prompt}, TEXT)["choices"][0]["text"], text)

    def test_qwen3_without_thinking_takes_its_own_advice(self):
        def sampled(**body):
            return self.reply(seed=1, max_tokens=60, ignore_eos=True, enable_thinking=False, **body)

        for metadata, temperature in [({}, 0.7), ({"general.sampling.temp": 1.5}, 1.5)]:
            path = self.folder / f"{temperature}.gguf"
            scripted_model.write(path, "a b", architecture="qwen3", margin=2, metadata=metadata)
            self.server = self.serve(model=path, greedy=False)
            self.assertEqual(sampled(), sampled(temperature=temperature, top_p=0.8))
            self.assertNotEqual(sampled(), sampled(temperature=0.6, top_p=0.95))

    def test_the_last_message_of_the_assistant_is_continued(self):
        self.says(" Sir")

        def length(messages, **body):
            return self.fetch({"messages": messages, **body})["usage"]["prompt_tokens"]

        opened, letter = length(user("Hi")), user("Hi") + assistant("Dear")
        self.assertEqual(self.reply(messages=letter)[1], " Sir")
        self.assertEqual(length(letter), opened + len("Dear"))
        self.assertEqual(length(letter, continue_final_message=True, add_generation_prompt=False), length(letter))
        self.assertGreater(length(letter, continue_final_message=False), length(letter))
        self.assertEqual(length(user("Hi") + assistant("")), opened)
        refusal = self.server.fetch(CHAT, {"messages": user("Hi"), "continue_final_message": True})
        self.assert_refused(refusal, 400, "continue_final_message")

    def test_any_history_reaches_the_template(self):
        shown = "[m.content, m.reasoning_content | d(''), m.tool_calls | map(attribute='function.arguments') | list]"
        show = f"{{% set m = messages[1] %}}{{{{ raise_exception({shown} | string) }}}}"
        self.says("Yes.", template=f"{{% if messages | length > 2 %}}{show}{{% endif %}}{scripted_model.TEMPLATE}")

        def calling(arguments):
            return assistant(None, tool_calls=[{"function": {"name": "f", "arguments": arguments}}])

        parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
        for message, prompt in [
            (user(parts), r"'a\nb', '', []"),
            (assistant([{"type": "thinking", "thinking": "Hm."}, parts[0]]), "'a', 'Hm.', []"),
            (assistant([{"type": "thinking", "thinking": parts[:1]}, parts[1]]), "'b', 'a', []"),
            (calling('{"a": '), """'', '', ['{"a": ']"""),
            (calling(None), "'', '', [{}]"),
            ([{"role": "tool", "content": None}], "'', '', []"),
        ]:
            self.assert_prompt(user("Hi") + message + user("So?"), prompt)


if __name__ == "__main__":
    unittest.main()
