"""qwen-cli --each."""

import json
import random
import unittest

from harness import CHINESE, COUNT, HELLO, LLAMA, SKY, SKY_ANSWER, SKY_REASONING, ToolCase


class Each(ToolCase):
    def each_json(self, kind, document, *flags, **options):
        output = self.cli("--each", kind, "--json", "-f", self.write(document), *flags, **options)
        return [json.loads(line) for line in output.split("\n")[:-1]]

    def test_layout_is_kept(self):
        layout = "\n\n{}\n  {}\t\n \n\n\u3000\u3000{}\n{}\n\n"
        document = layout.format("Count to ten.", "Hello", "Greet me in Chinese.", SKY)
        for saved in (document, "\ufeff" + document.replace("\n", "\r\n"), document.replace("\n", "\r")):
            output = self.cli("--each", "line", "-f", self.write(saved))
            self.assertEqual(output, layout.format(COUNT, HELLO, CHINESE, SKY_ANSWER))
            self.assert_says(SKY_REASONING, "4 parts")

    def test_paragraphs_follow_the_instruction(self):
        results = self.each_json("paragraph", "a\n b\n\t\nc", "-p", "Translate.", "-n", 1, "--verbose-prompt", status=1)
        self.assertEqual([result["line"] for result in results], [1, 4])
        self.assert_says(r"user\nTranslate.\n\na\n b<|im_end|>", r"user\nTranslate.\n\nc<|im_end|>")

    def test_more_parts_than_the_look_ahead_stay_in_order(self):
        answers = {"Hello": HELLO, "Count to ten.": COUNT, "Greet me in Chinese.": CHINESE}
        questions = random.Random(1).choices(list(answers), k=150)
        output = self.cli("--each", "line", piped="\n".join(questions).encode())
        self.assertEqual(output, "".join(answers[question] + "\n" for question in questions))

    def test_a_part_gets_the_answer_that_it_gets_alone_even_in_a_tight_context(self):
        lines = [f"{index} " + "mill " * index for index in range(6)]
        flags = ("-p", "Go on.", "-n", 70, "--ignore-eos", "--temp", 1, "--seed", 5, "-c", 192)
        alone = [self.cli_json("-f", self.write(line.strip()), *flags, model=LLAMA)["tokens"] for line in lines]
        together = self.each_json("line", "\n".join(lines), *flags, model=LLAMA, status=1)
        self.assertEqual([result["tokens"] for result in together], alone)

    def test_a_part_that_is_too_long_is_named_before_any_work(self):
        path = self.write("Hello\n\n" + "z" * 300 + "\n")
        self.assertEqual(self.cli("--each", "line", "-f", path, "-c", 128, status=1), "")
        self.assert_says(f"{path}, line 3", "128", "-c")

    def test_a_cut_answer_is_named_by_its_line(self):
        self.cli("--each", "line", "-f", self.write("\nCount to ten.\n"), "-n", 2, status=1)
        self.assert_says("line 2: -n 2 cut the answer")

    def test_a_failure_is_named_by_its_line(self):
        self.cli("--each", "line", "-f", self.write("\nHello\n"), model=self.broken_model(), status=1)
        self.assert_says("line 2", "finite")

    def test_a_document_without_text_is_refused(self):
        for document, cause in (("", "empty"), ("\ufeff\r\n \f\n", "blank")):
            for flags in (["--each", "line"], ["--each", "line", "--raw"], ["-p", "Translate."]):
                self.assertEqual(self.cli(*flags, "-f", self.write(document), status=1), "")
                self.assert_says(f"input.txt is {cause}")


if __name__ == "__main__":
    unittest.main()
