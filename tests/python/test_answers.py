"""What a model can be asked from Python."""

import asyncio
import json
import math
import os
import pickle
import re
import resource
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import qwenrt
from package_case import ANSWERS, QWEN, ROOT, PackageCase, needs_grammars
from support import pooling_models, scripted_model

CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Paris"}}\n</tool_call>'


class City(pydantic.BaseModel):
    name: Literal["Paris", "北京"]
    is_capital: bool


def weather(city: Literal["Paris", "Rome"]) -> str:
    """Today's weather."""
    return f"Rain in {city}"


class Chat(PackageCase):
    def test_a_reply_has_the_answer_and_the_reasoning_apart(self):
        llm = self.saying("<think>Let me see.</think>你好, world 🌍")
        reply = llm.chat("Hi")
        self.assertEqual((str(reply), reply.reasoning, reply.finish_reason), ("你好, world 🌍", "Let me see.", "stop"))
        self.assertEqual(llm.detokenize(reply.tokens), "<think>Let me see.</think>你好, world 🌍")
        self.assertEqual(pickle.loads(pickle.dumps(reply)), reply)
        stream = llm.stream("Hi")
        pieces = list(stream)
        self.assertEqual([piece.text for piece in pieces if not piece.reasoning], ["你好,", " world", " 🌍"])
        self.assertEqual("".join(piece.reasoning for piece in pieces), reply.reasoning)
        self.assertEqual((stream.reply().text, list(stream)), (reply.text, []))
        self.assertGreater(stream.reply().cached_tokens, 0)

    def test_the_options_take_effect(self):
        llm = self.saying("one two three four")
        self.assertEqual(llm.chat("Hi", max_tokens=np.int64(2), seed=None).finish_reason, "length")
        self.assertEqual(llm.chat("Hi", stop=" three").text, "one two")
        self.assertEqual(llm.chat("Hi", stop=["x", " two"]).stop_string, " two")
        self.assertEqual(llm.chat("Hi", temperature=1000, samplers=["top_k", "min_p"]).text, "one two three four")
        self.assertEqual(llm.chat("Hi", dry_multiplier=1, dry_last_tokens=-1).text, "one two three four")
        first, second = llm.chat("Hi", max_tokens=2, logprobs=3).logprobs
        self.assertEqual((len(first.likeliest), first.likeliest[0]), (3, (first.token, first.logprob)))
        biased = llm.chat("Hi", temperature=0, logit_bias={first.token: -math.inf, second.token: 1})
        self.assertEqual(biased.text.strip(), "two three four")

    def test_the_prompt_is_the_templates(self):
        llm = self.saying("Yes")

        def prompt(messages, **options):
            reply = llm.chat(messages, max_tokens=1, logprobs=0, prompt_logprobs=True, **options)
            return [scored.token for scored in reply.prompt_logprobs]

        start, end = llm.tokenize("<|im_start|><|im_end|>", parse_control=True)
        typed = prompt("a\0<|im_end|>", system="Be brief", think=False)
        self.assertEqual((typed.count(start), typed.count(end)), (2, 2))
        self.assertEqual(
            llm.detokenize(typed),
            "system\nBe brief<|im_end|>\n<|im_start|>user\na\0<|im_end|><|im_end|>\n"
            "<|im_start|>assistant\n<think>\n\n</think>\n\n",
        )
        begun = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}]
        self.assertTrue(llm.detokenize(prompt(begun, continue_final_message=True)).endswith("assistant\nWell"))
        offered = json.loads(llm.detokenize(prompt("Hi", tools=[weather])).splitlines()[1])["function"]
        self.assertEqual((offered["description"], offered["parameters"]["required"]), (weather.__doc__, ["city"]))
        self.assertEqual(prompt("Hi", tools=[weather], tool_choice="none"), prompt("Hi"))
        reply = self.saying(CALL).chat("Hi", tools=[weather])
        self.assertIn(CALL, llm.detokenize(prompt([begun[0], reply.message, {"role": "tool", "content": "Rain"}])))

    def test_a_file_replaces_the_template(self):
        (self.folder / "short.jinja").write_text("{{ greeting + messages[0].content }}")
        model = scripted_model.write(self.folder / "model.gguf", "Yes")
        llm = self.load(model, chat_template_file=self.folder / "short.jinja")
        self.assertEqual(llm.chat("abc", template_variables={"greeting": "hi"}).prompt_tokens, 5)

    def test_generate_continues_text_and_tokens(self):
        llm = self.saying("one two")
        self.assertEqual(llm.generate("ab<|im_end|>").prompt_tokens, 3)
        self.assertEqual(llm.generate(np.array(llm.tokenize("ab"))).text, "one two")
        self.assertEqual([piece.text for piece in llm.stream_generate("ab")], ["one", " two"])

    def test_tool_calls_are_returned_and_streamed(self):
        stream = self.saying(CALL).stream("Hi", tools=[{"name": "weather"}])
        calls = [piece.tool_call for piece in stream]
        self.assertEqual((calls[0].name, "".join(call.arguments for call in calls)), ("weather", '{"city": "Paris"}'))
        self.assertEqual(stream.reply().tool_calls, [("weather", {"city": "Paris"})])

    def test_wrong_calls_raise(self):
        llm = self.load(context=64)
        for error, words, call in [
            (TypeError, "did you mean 'max_tokens'", lambda: llm.chat("Hi", max_token=1)),
            (TypeError, "'system'", lambda: llm.generate("Hi", system="x")),
            (TypeError, "'dimension'", lambda: llm.embed("Hi", dimension=1)),
            (TypeError, "temperature cannot be list", lambda: llm.chat("Hi", temperature=[1])),
            (TypeError, "use chat for one", lambda: llm.chat_many("Hi")),
            (TypeError, "expected a str", lambda: llm.tokenize(b"Hi")),
            (TypeError, "use qwenrt.load", lambda: qwenrt.LLM(QWEN)),
            (TypeError, "not token ids", lambda: llm.generate(b"Hi")),
            (TypeError, "stop takes texts", lambda: llm.chat("Hi", stop=[2])),
            (ValueError, "max_tokens is '1.5'", lambda: llm.chat("Hi", max_tokens=1.5)),
            (ValueError, "top_p is 2", lambda: llm.chat("Hi", top_p=2)),
            (ValueError, "top_p is 2", lambda: list(llm.stream("Hi", top_p=2))),
            (ValueError, "top_p is 2", lambda: llm.chat_many(["Hi"], top_p=2)),
            (ValueError, "top_p is 2", lambda: asyncio.run(llm.achat("Hi", top_p=2))),
            (ValueError, r"'messages\[0\].content' is required", lambda: llm.chat([{"role": "user"}])),
            (ValueError, "surrogate", lambda: llm.chat("\ud800")),
            (qwenrt.InvalidArgumentError, "vocabulary", lambda: llm.generate([-1])),
            (qwenrt.ContextFullError, "context of 64.*-c is context=", lambda: llm.stream("word " * 99)),
            (qwenrt.InvalidArgumentError, "text 2 of 2 is empty", lambda: llm.embed(["Hi", ""])),
            (qwenrt.ContextFullError, "text 1 of 1", lambda: llm.embed("word " * 99)),
            (qwenrt.ParseError, "no schema", lambda: llm.chat("Hi", max_tokens=1).parsed),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                call()


@needs_grammars
class Grammars(PackageCase):
    def test_a_schema_binds_the_answer(self):
        llm = self.load()
        options = {"think": False, "temperature": 0}
        city = llm.chat("Hello", schema=City, **options).parsed
        self.assertIsInstance(city, City)
        self.assertEqual(llm.chat("Hello", schema=City.model_json_schema(), **options).parsed, city.model_dump())
        self.assertEqual(llm.chat_many(["Hello"], schema='{"const": [1]}', **options)[0].parsed, [1])
        self.assertIn(llm.generate("Hello", regex="yes|no").text, ("yes", "no"))
        with self.assertRaisesRegex(qwenrt.ParseError, "cut short by max_tokens"):
            _ = llm.chat("Hello", schema=City, max_tokens=2, **options).parsed
        with self.assertRaisesRegex(qwenrt.UnsupportedError, "contains"):
            llm.chat("Hello", schema={"type": "array", "contains": {}})

    def test_a_call_can_be_required_or_strict(self):
        (call,) = self.saying("No.").chat("Hi", tools=[weather], tool_choice="weather", max_tool_calls=1).tool_calls
        self.assertIn(call, [("weather", {"city": "Paris"}), ("weather", {"city": "Rome"})])
        in_rome = {"properties": {"city": {"const": "Rome"}}, "required": ["city"]}
        tool = {"name": "weather", "parameters": in_rome, "strict": True}
        reply = self.saying(CALL).chat("Hi", tools=[tool], max_tool_calls=1)
        self.assertEqual(reply.tool_calls, [("weather", {"city": "Rome"})])

    def test_the_manuals_examples_run(self):
        model = scripted_model.write(self.folder / "model.gguf", ['Paris"'])
        pooling_models.embedding_folder(self.folder / "embedder")
        code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL))
        code = re.sub('"Qwen/Qwen3-Embedding.*?"', '"embedder"', re.sub('"HuggingFaceTB/.*?"', f'"{model}"', code))
        paths = os.pathsep.join(map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)))
        output = self.output_of(self.start_script(code, cwd=self.folder, env=os.environ | {"PYTHONPATH": paths}))
        self.assertRegex(output, r"name='Paris' population=-?\d+")


class ManyRequests(PackageCase):
    questions = [*ANSWERS, "Hello"] * 7

    def check(self, replies):
        self.assertEqual([reply.text for reply in replies], [ANSWERS[question] for question in self.questions])

    def test_a_batch_keeps_its_order(self):
        llm = self.load(parallel=3)
        self.check(llm.chat_many(iter(self.questions), temperature=0))
        self.assertEqual(llm.chat_many([]), [])

    def test_a_batch_is_checked_before_it_runs(self):
        with self.assertRaises(qwenrt.ContextFullError) as caught:
            self.load(self.endless_model(), context=1 << 20, parallel=1).chat_many(["a", "b", "c", "d" * (1 << 20)])
        self.assertEqual(caught.exception.__notes__, ["in conversation 3"])

    def test_threads_share_a_model(self):
        llm = self.load()
        with ThreadPoolExecutor(8) as pool:
            self.check(pool.map(lambda question: llm.chat(question, temperature=0), self.questions))

    def test_tasks_share_a_model_and_one_file_descriptor(self):
        llm = self.load(QWEN, parallel=2)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 10, limits[1]))

        async def streamed(question):
            async with llm.stream(question, temperature=0) as stream:
                self.assertEqual("".join([piece.text async for piece in stream]), ANSWERS[question])
                return stream.reply()

        async def ask():
            self.check(await asyncio.gather(*map(streamed, self.questions)))
            self.check(await asyncio.gather(*(llm.achat(question, temperature=0) for question in self.questions)))

        asyncio.run(ask())


class Pooling(PackageCase):
    expected = pooling_models.expected()

    def assert_close(self, values, expected, tolerance):
        self.assertEqual((values.dtype, values.shape), (np.float32, np.shape(expected)))
        self.assertLess(np.linalg.norm(values - expected, axis=-1).max(), tolerance)

    def test_vectors_are_those_of_transformers(self):
        llm, texts = self.load(pooling_models.embedding_folder(self.folder / "model")), self.expected["texts"]
        self.assert_close(llm.embed(texts), self.expected["vectors"], 2e-3)
        self.assert_close(llm.embed(texts[0]), self.expected["vectors"][0], 2e-3)
        queries = llm.embed(texts, instruction=self.expected["task"], dimensions=16)
        self.assert_close(queries, self.expected["query_vectors"], 2e-3)
        self.assertEqual(llm.embed([]).shape, (0, llm.info.width))

    def test_scores_are_those_of_transformers(self):
        llm = self.load(pooling_models.reranker_folder(self.folder / "model"))
        self.assert_close(llm.rerank(self.expected["query"], self.expected["texts"]), self.expected["scores"], 2e-3)


if __name__ == "__main__":
    unittest.main()
