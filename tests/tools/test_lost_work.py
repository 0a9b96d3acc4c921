"""No tool loses a file, and --each loses no answer."""

import json
import os
import resource
import shutil
import signal
import time
import unittest

from harness import COUNT, HELLO, QWEN, QWEN_GGUF, TIMEOUT, ToolCase, read_npy
from support import scripted_model
from terminal import Terminal


class Logits(ToolCase):
    def save(self, output, *flags, model=QWEN, **options):
        text = self.write("Hello, and hello again", "text.npy")
        self.run_tool("qwen-eval", "-m", model, "-t", 1, "-f", text, "--save-logits", output, *flags, **options)

    def test_an_input_is_never_the_output(self):
        folder, file = self.copy_model(), self.folder / "model.gguf"
        shutil.copy(QWEN_GGUF, file)
        (self.folder / "soft.npy").symlink_to(file)
        os.link(file, self.folder / "hard.npy")
        cases = [(file, self.folder / name) for name in ("model.gguf", "soft.npy", "hard.npy", "text.npy")]
        for model, output in [*cases, (folder, folder / "tokenizer.json")]:
            self.save(output, "--overwrite", model=model, status=1)
            self.assert_says("the input's own files")
        self.assertEqual(file.read_bytes(), QWEN_GGUF.read_bytes())
        with open(self.folder / "text.npy") as text:
            self.run_tool("qwen-eval", "-m", file, "-f", "-", "--save-logits", text.name, stdin=text, status=1)
        self.assert_says("the input's own files")
        for _ in range(2):
            self.save(folder / "beside.npy", model=folder)

    def test_an_earlier_result_stays_until_the_new_one_is_whole(self):
        old = self.write("precious", "old.npy")
        self.save(old, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)))
        self.assert_says(old, "make room")
        self.save(old, model=self.broken_model(), status=1)
        self.assertEqual(old.read_text(), "precious")
        (self.folder / "link").symlink_to(old)
        self.save(self.folder / "link")
        self.assertTrue(read_npy(old))

    def test_messages_stay_out_of_the_file_when_standard_error_is_closed(self):
        self.save(self.folder / "out.npy", preexec_fn=lambda: os.close(2))
        self.assertTrue(read_npy(self.folder / "out.npy"))

    def test_another_kind_of_file_is_replaced_only_when_asked(self):
        notes = self.write("precious", "notes.txt")
        self.save(notes, status=1)
        self.assert_says(notes, "--overwrite")
        self.assertEqual(notes.read_text(), "precious")
        self.save(notes, "--overwrite")
        self.assertTrue(read_npy(notes))


class Jobs(ToolCase):
    def journals(self):
        return list(self.folder.glob(".local/state/qwenrt/each/*"))

    def endless_job(self, document):
        """A line that ends in <think> reasons for ever. Any other is answered with OK."""
        model = scripted_model.write(self.folder / "loop.gguf", ["OK", "."], loop=True)
        return ("qwen-cli", "-m", model, "-t", 1, "--raw", "--stop", ".", "--each", "line", "-f", self.write(document))

    def stop_after(self, answers, number, *command):
        with open(self.folder / "messages", "w+") as messages:
            process = self.start(*command, "-n", -1, stderr=messages)
            while process.poll() is None and sum(path.read_text().count("\n") for path in self.journals()) < answers:
                time.sleep(0.002)
            process.send_signal(number)
            output = process.communicate(timeout=TIMEOUT)[0].decode()
            self.assertEqual(process.returncode, -number)
            messages.seek(0)
            self.messages = messages.read()
        return output

    def test_ctrl_c_writes_out_what_is_finished(self):
        job = self.endless_job("a<think>\nb\n\n  c\nd<think>\ne<think>\n")
        self.assertEqual(self.stop_after(2, signal.SIGINT, *job), "a<think>\nOK\n\n  OK\n")
        self.assert_says("input.txt: line 1, line 5 to line 6]", "same command")

    def test_a_killed_job_goes_on_although_its_last_record_is_cut(self):
        job = self.endless_job("a<think>\nb\nc\n")
        self.stop_after(2, signal.SIGKILL, *job)
        (journal,) = self.journals()
        self.assertEqual(journal.stat().st_mode & 0o777, 0o600)
        journal.write_bytes(journal.read_bytes()[:-9])
        for saved, prompts in ((1, 2), (2, 1)):
            self.assertEqual(self.run_tool(*job, "-n", 5, "--verbose-prompt", status=1), "\nOK\nOK\n")
            self.assert_says(f"resuming: {saved} of 3")
            self.assertEqual(self.messages.count("prompt of"), prompts)

    def cut_job(self, *flags, status=1, document="Hello\nCount to ten.\n", **options):
        flags = ("--each", "line", "--stop", "!", *flags)
        return self.cli("-f", self.write(document), *flags, status=status, **options)

    def test_cut_answers_fail_the_job_and_only_they_are_answered_again(self):
        first, second = self.cut_job("-n", 9).splitlines()
        self.assertEqual((first, second), (HELLO[:5], COUNT[: len(second)]))
        self.assert_says("line 2: -n 9 cut", "1 of 2 answers")
        self.assertEqual(self.cut_job("--verbose-prompt", status=0), f"{HELLO[:5]}\n{COUNT}\n")
        self.assertEqual(self.messages.count("prompt of"), 1)
        self.assertEqual(self.journals(), [])

    def test_another_job_takes_no_saved_answer(self):
        model = self.copy_model()
        self.cut_job("-n", 9, model=model)
        for flags in (
            ["--seed", 1],
            ["--stop", "?"],
            ["-ctk", "q8_0"],
            ["--chat-template-kwargs", "{}"],
            ["--restart"],
        ):
            self.cut_job("-n", 9, *flags, model=model)
            self.assertNotIn("resuming", self.messages)
        self.cut_job("-n", 9, model=model, document="Count to ten.\nHello\n")
        self.assertNotIn("resuming", self.messages)
        self.cut_job("-n", 9, model=model)
        self.assert_says("resuming")
        os.utime(model / "model.safetensors", (0, 0))
        self.cut_job("-n", 9, model=model)
        self.assertNotIn("resuming", self.messages)

    def test_an_abandoned_journal_is_deleted(self):
        self.cut_job("-n", 9)
        os.utime(self.journals()[0], (0, 0))
        self.cut_job(document="Hello", status=0)
        self.assertEqual(self.journals(), [])

    def test_a_job_runs_without_a_place_for_its_journal(self):
        self.environment["XDG_STATE_HOME"] = "/dev/null"
        self.assertEqual(self.cut_job(status=0), f"{HELLO[:5]}\n{COUNT}\n")
        self.assertEqual(self.messages.count("cannot be saved"), 1)

    def test_a_loop_ends_at_a_cap_that_grows_with_the_part(self):
        model = scripted_model.write(self.folder / "loop.gguf", "and on ", loop=True)
        output = self.cli("--each", "line", "--json", piped=b"One.\n" + b"z" * 300, model=model, status=1)
        self.assertEqual([len(json.loads(line)["tokens"]) for line in output.splitlines()], [2048, 2224])
        self.assert_says("line 1: the cap of 2048 tokens", "raise -n")

    def test_a_terminal_shows_the_time_left(self):
        with open(self.folder / "output", "w") as output:
            job = self.endless_job("b\na<think>\n")
            terminal = Terminal(self, *job, "-n", -1, "--json", stdout=output)
            self.assertRegex(terminal.read_until(" left"), r"1 of 2 parts, about \d+ (s|min) left$")


if __name__ == "__main__":
    unittest.main()
