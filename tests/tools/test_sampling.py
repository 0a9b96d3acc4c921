"""qwen-cli's penalties, biases, choices and grammars."""

import json
import unittest

from harness import COUNT, HAS_GRAMMARS, HELLO, LLAMA, SKY, SKY_REASONING, ToolCase, edit_json
from support import scripted_model


class Sampling(ToolCase):
    def test_a_bias_forces_or_bans_a_token(self):
        first = self.cli_json("-p", "Hello")["tokens"][0]
        self.assertEqual(self.cli_json("-p", "Hello", "-l", "7+100", "-n", 3)["tokens"], [7, 7, 7])
        self.assertNotIn(first, self.cli_json("-p", "Hello", "-l", f"{first}-inf", "-n", 9)["tokens"])
        self.cli("-p", "Hello", "-l", "7", status=2)
        self.cli("-p", "Hello", "-l", "99999+1", status=1)
        self.assert_says("token 99999")

    def test_penalties_count_the_reply_and_may_come_from_the_model(self):
        # The script's next piece leads by 3, which its second use must lose.
        model = scripted_model.write(self.folder / "loop.gguf", ["ab"], loop=True, margin=3)
        flags = ("-p", "ab", "-n", 4, "--repeat-penalty", 1)
        self.assertEqual(self.cli(*flags, model=model), "abababab\n")
        text = self.cli(*flags, "--presence-penalty", "1.5", "--frequency-penalty", 1, model=model)
        self.assertTrue(text.startswith("abab") and not text.startswith("ababab"), text)

        folder = self.copy_model()
        edit_json(folder / "generation_config.json", presence_penalty=1.5)
        self.run_tool("qwen-quantize", folder, self.folder / "out.gguf", "q8_0")
        for each in (folder, self.folder / "out.gguf"):
            self.cli("-p", "Hello", "-v", model=each)
            self.assertRegex(self.messages, r"presence_penalty\D+1.5")

    def test_choices_differ_and_begin_with_the_seeds_own_answer(self):
        flags = (
            "-p",
            "Once upon a time, there was a mill.",
            "--temp",
            1,
            "--seed",
            3,
            "-n",
            8,
            "--ignore-eos",
            "--json",
        )
        choices = [json.loads(line) for line in self.cli(*flags, "--choices", 3, model=LLAMA).split("\n")[:-1]]
        self.assertEqual(len({tuple(choice["tokens"]) for choice in choices}), 3)
        self.assertEqual(choices[0]["tokens"], json.loads(self.cli(*flags, model=LLAMA))["tokens"])
        self.assertEqual(choices[2]["cached_tokens"], choices[2]["prompt_tokens"] - 1)

    def test_an_effort_is_a_budget(self):
        self.assertEqual(self.cli_json("-p", SKY, "--reasoning-effort", "none", "-n", 9)["reasoning"], "")
        self.assertEqual(self.cli_json("-p", SKY, "--reasoning-effort", "Low")["reasoning"], SKY_REASONING)
        self.cli("-p", SKY, "--reasoning-effort", "great", status=2)

    def test_variables_reach_the_template(self):
        self.assertEqual(
            self.cli_json("-p", SKY, "--chat-template-kwargs", '{"enable_thinking": false}')["reasoning"], ""
        )
        model = scripted_model.write(self.folder / "a.gguf", "x", template="{{ mood.name }}")
        self.cli("-p", "Hi", "--verbose-prompt", "--chat-template-kwargs", '{"mood": {"name": "glad"}}', model=model)
        self.assert_says('"glad"')
        for bad in ("{", "[]", '{"enable_thinking": "no"}'):
            self.cli("-p", "Hi", "--chat-template-kwargs", bad, status=2)


@unittest.skipUnless(HAS_GRAMMARS, "this build has no xgrammar")
class Grammars(ToolCase):
    def test_a_schema_binds_the_answer_after_the_reasoning(self):
        schema = json.dumps({"properties": {"颜色": {"enum": ["蓝", "红"]}}, "required": ["颜色"]}, ensure_ascii=False)
        for flags in (("--json-schema", schema), ("-jf", self.write("\ufeff" + schema + "\r\n"))):
            result = self.cli_json("-p", SKY, *flags)
            self.assertEqual(result["reasoning"], SKY_REASONING)
            self.assertIn(json.loads(result["text"]), [{"颜色": "蓝"}, {"颜色": "红"}])

    def test_a_grammar_leaves_a_valid_answer_as_it_is(self):
        self.assertEqual(self.cli("-p", "Hello", "--regex", "[A-Z][^0-9]+"), HELLO + "\n")
        grammar = self.write('root ::= (word ", ")* word "."\r\nword ::= [a-z]+\r\n')
        self.assertEqual(self.cli("-p", "Count to ten.", "--grammar-file", grammar), COUNT + "\n")

    def test_each_part_is_bound(self):
        self.assertRegex(self.cli("--each", "line", "--regex", "yes|no", piped=b"Hello\nHi\n"), r"^((yes|no)\n){2}$")

    def test_what_cannot_be_enforced_is_named(self):
        self.cli("-p", "Hello", "-j", '{"not": {"type": "null"}}', status=1)
        self.assert_says("#/not")
        self.cli("-p", "Hello", "--regex", "a", "--grammar", 'root ::= "a"', status=2)


if __name__ == "__main__":
    unittest.main()
