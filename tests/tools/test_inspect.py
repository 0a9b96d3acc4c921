"""qwen-inspect."""

import json
import unittest

from harness import DATA, LLAMA, PASSAGE, QWEN, QWEN_GGUF, ToolCase, added_token, edit_json, read_json


class Inspect(ToolCase):
    def inspect(self, *arguments, **options):
        return json.loads(self.run_tool("qwen-inspect", *arguments, **options))

    def tokens(self, text, *flags, model=QWEN):
        return self.inspect("tokens", "-m", model, "-f", self.write(text), *flags)

    def test_model(self):
        config = read_json(QWEN / "config.json")
        for model in (QWEN, QWEN_GGUF):
            info = self.inspect("model", "-m", model, "--json")
            self.assertEqual(
                [info[name] for name in ("architecture", "layers", "width", "kv_heads", "rope_base")],
                [
                    config[name]
                    for name in ("model_type", "num_hidden_layers", "hidden_size", "num_key_value_heads", "rope_theta")
                ],
            )
            self.assertIn([344, 64], [tensor["shape"] for tensor in info["tensors"]])
            text = self.run_tool("qwen-inspect", "model", "-m", model, "--tensors")
            self.assertRegex(text, r"(?s)architecture +qwen2\n.*BF16 +\[344, 64]")
            self.assertRegex(text, r"\nfrequency penalty +0")

    def test_a_hybrid_shows_its_state(self):
        info = self.inspect("model", "-m", DATA / "tiny-qwen35", "--json")
        names = ("layers", "delta_layers", "delta_key_heads", "delta_heads", "delta_head_size")
        self.assertEqual([info[name] for name in names], [4, 2, 2, 6, 32])
        # In each layer, the heads' matrices and ten rows of inputs.
        self.assertEqual(info["state_bytes"], 2 * 4 * (6 * 32 * 32 + 10 * (320 + 32)))

    def test_plan(self):
        plan = self.inspect("plan", "-m", QWEN, "-c", 1024, "--json")
        (cpu,) = plan["devices"]
        self.assertEqual((plan["context"], cpu["name"], cpu["layers"]), (1024, "cpu", 3))
        self.assertEqual(cpu["cache_bytes"], 1024 * 3 * 2 * 2 * 64 * 2)
        self.assertEqual(cpu["bytes"], cpu["weight_bytes"] + cpu["cache_bytes"] + cpu["scratch_bytes"])
        self.assertRegex(self.run_tool("qwen-inspect", "plan", "-m", QWEN, "-c", 1024), r"\ncpu +3 .* 1\.5 MiB")

    def test_plan_with_an_8_bit_cache(self):
        # For each token and head: codes and a scale, and for keys a 64th of the page's centre.
        keys, values, halves = 64 + 4 + 4, 64 + 4, 2 * 64
        for flags, head_bytes, words in (
            (["-ctk", "q8_0"], keys + halves, "8-bit keys"),
            (["-ctv", "q8_0"], halves + values, "8-bit values"),
            (["-ctk", "q8_0", "-ctv", "q8_0"], keys + values, "8-bit KV cache"),
        ):
            plan = self.inspect("plan", "-m", QWEN, "-c", 1024, "--json", *flags)
            self.assertEqual(plan["devices"][0]["cache_bytes"], 1024 * 3 * 2 * head_bytes)
            self.assertIn(words, plan["summary"])

    def test_plan_for_a_hypothetical_gpu(self):
        self.environment |= {"QWENRT_DEVICE": "auto", "CUDA_VISIBLE_DEVICES": ""}
        for flags, on_gpu in (([], 3), (["-ngl", "all"], 3), (["-ngl", 1], 1), (["-ngl", 0], 0)):
            devices = self.inspect("plan", "-m", QWEN, "--max-memory", 4096, "--json", *flags)["devices"]
            layers = {device["name"]: device["layers"] for device in devices}
            self.assertEqual((layers.get("cuda:0", 0), layers.get("cpu", 0)), (on_gpu, 3 - on_gpu))

    def test_flags_keep_experts_on_the_cpu(self):
        self.environment |= {"QWENRT_DEVICE": "auto", "CUDA_VISIBLE_DEVICES": ""}
        plan = ("plan", "-m", DATA / "tiny-qwen3moe.gguf", "--max-memory", 4096, "--json")
        for flags, on_gpu in (([], 2), (["-cmoe"], 0), (["--cpu-moe"], 0), (["-ncmoe", 1], 1), (["--n-cpu-moe", 9], 0)):
            gpu = self.inspect(*plan, *flags)["devices"][-1]
            self.assertEqual((gpu["name"], gpu["layers"], gpu["expert_layers"]), ("cuda:0", 2, on_gpu))

    def test_devices_say_why_a_gpu_is_unused(self):
        cpu, gpu = self.inspect("devices", "--json")["devices"]
        self.assertEqual((cpu["name"], cpu["usable"], gpu["usable"]), ("cpu", True, False))
        text = self.run_tool("qwen-inspect", "devices")
        self.assertIn(f"not used: {gpu['problem']}\n", text)
        self.assertIn(f"remedy: {gpu['remedy']}\n", text)

    def test_tokens_are_those_of_the_tokenizers_package_without_bos(self):
        for model in (QWEN, QWEN_GGUF):
            self.assertEqual(self.tokens(PASSAGE, model=model), read_json(DATA / "tiny-qwen2.ids.json"))
        self.assertEqual(self.tokens("\ufeff" + PASSAGE, model=LLAMA), read_json(DATA / "tiny-llama.ids.json")[1:])
        self.assertEqual(self.tokens(""), [])
        self.assertEqual(self.tokens("\r\n"), self.tokens("\r") + self.tokens("\n"))

    def test_control_tokens_need_special(self):
        self.assertEqual(self.tokens("<|im_end|>", "--special"), [added_token("<|im_end|>")])
        self.assertNotIn(added_token("<|im_end|>"), self.tokens("<|im_end|>"))

    def test_chat(self):
        prompt = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n你\n好<|im_end|>\n<|im_start|>assistant\n"
        parts = [{"type": "text", "text": text} for text in "你好"]
        messages = [{"role": "system", "content": "Be brief."}, {"content": parts, "role": "user"}]
        for document in (json.dumps(messages), "\ufeff" + json.dumps({"messages": messages})):
            command = ("chat", "-m", QWEN, "--messages", self.write(document, "chat.json"))
            self.assertEqual(self.inspect(*command), self.tokens(prompt, "--special"))
            self.assertEqual(self.run_tool("qwen-inspect", *command, "--text"), prompt)

    def test_tools_and_their_calls_reach_the_template(self):
        model = self.copy_model()
        template = "{{ tools[0] | tojson }} {{ messages[0].tool_calls[0].function.arguments | tojson }}"
        edit_json(model / "tokenizer_config.json", chat_template=template)
        call = {"type": "function", "function": {"name": "add", "arguments": {"b": 1, "a": 2}}}
        chat = {"messages": [{"role": "assistant", "tool_calls": [call]}], "tools": [{"name": "add", "about": "+"}]}
        text = self.run_tool("qwen-inspect", "chat", "-m", model, "--messages", self.write(json.dumps(chat)), "--text")
        self.assertEqual(text, '{"name": "add", "about": "+"} {"b": 1, "a": 2}')

    def test_standard_roles_may_be_in_any_case_and_developer_is_system(self):
        def render(*roles):
            messages = self.write(json.dumps([{"role": role, "content": "Hi"} for role in roles]))
            return self.run_tool("qwen-inspect", "chat", "-m", QWEN, "--messages", messages, "--text")

        self.assertEqual(render("developer", "User"), render("system", "user"))

    def test_any_other_role_reaches_the_template_as_it_is(self):
        model = self.copy_model()
        edit_json(model / "tokenizer_config.json", chat_template="{{ messages[0].role }}")
        messages = self.write('[{"role": "Alice", "content": "Hi"}]')
        self.assertEqual(self.run_tool("qwen-inspect", "chat", "-m", model, "--messages", messages, "--text"), "Alice")

    def test_a_call_may_be_bare(self):
        model = self.copy_model()
        edit_json(model / "tokenizer_config.json", chat_template="{{ messages[0].tool_calls[0].function.name }}")
        messages = self.write('[{"role": "assistant", "tool_calls": [{"name": "add", "arguments": {}}]}]')
        self.assertEqual(self.run_tool("qwen-inspect", "chat", "-m", model, "--messages", messages, "--text"), "add")

    def test_bad_messages_are_named(self):
        for document, cause in (
            ('[{"role": "user"', "line 1"),
            ('{"role": "user", "content": "Hi"}', "array"),
            ('[{"role": "user", "content": "Hi"}, {"role": "user", "text": "Hi"}]', "'[1].content' is required"),
            ('[{"role": "user", "content": 7}]', "string"),
            ("[" * 100000, "64 levels"),
            ("[" + "0," * 300_000, "300000 values"),
            (json.dumps([dict.fromkeys(range(1025))]), "1024 keys"),
        ):
            self.run_tool("qwen-inspect", "chat", "-m", QWEN, "--messages", self.write(document), status=1)
            self.assert_says("input.txt", cause)

    def test_wrong_usage(self):
        for words in ([], ["weights"], ["model"], ["tokens", "-m", QWEN], ["chat", "-m", QWEN], ["devices", "-x"]):
            self.assertEqual(self.run_tool("qwen-inspect", *words, status=2), "")

    def test_a_tokenizer_in_the_spelling_of_tokenizers_1(self):
        model, text = self.copy_model(), self.write(PASSAGE)
        saved = read_json(model / "tokenizer.json")
        split, _byte_level = saved["pre_tokenizer"]["pretokenizers"]
        split["pattern"]["Regex"] = {"pattern": split["pattern"]["Regex"], "syntax": "oniguruma"}
        edit_json(
            model / "tokenizer.json", version="2.0", pre_tokenizer=split, model=saved["model"] | {"byte_level": True}
        )
        ids = [self.run_tool("qwen-inspect", "tokens", "-m", path, "-f", text) for path in (model, QWEN)]
        self.assertEqual(*ids)


if __name__ == "__main__":
    unittest.main()
