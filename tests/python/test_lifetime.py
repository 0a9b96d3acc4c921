"""Requests and models end when Python's code is done with them. The model's own answers would take hours."""

import asyncio
import signal
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

import qwenrt
from package_case import TIMEOUT, PackageCase


class Cancellation(PackageCase):
    def setUp(self):
        super().setUp()
        self.llm = self.load(self.endless_model())

    def test_leaving_a_loop(self):
        for _ in self.llm.stream("Hi"):
            self.await_status(self.llm, running=1)
            break
        self.await_status(self.llm, running=0)

    def test_leaving_a_block_keeps_the_text(self):
        with self.llm.stream("Hi") as stream:
            self.assertEqual(next(stream).text, "Again")
        self.assertEqual((stream.reply().finish_reason, stream.reply().text[:5]), ("cancelled", "Again"))

    def test_cancelling_a_task(self):
        async def read(stream):
            async for _ in stream:
                pass

        async def give_up(work):
            task = asyncio.create_task(work)
            await asyncio.to_thread(self.await_status, self.llm, running=1)
            task.cancel()
            await asyncio.wait([task])
            self.await_status(self.llm, running=0)

        stream = self.llm.stream("Hi")
        asyncio.run(give_up(read(stream)))
        asyncio.run(give_up(self.llm.achat("Hi")))

    def test_closing_the_model_under_other_threads(self):
        with ThreadPoolExecutor() as pool:
            reply, vector = pool.submit(self.llm.chat, "Hi"), pool.submit(self.llm.embed, "a" * (1 << 20))
            self.await_status(self.llm, running=2)
            self.llm.close()
            self.assertEqual(reply.result(TIMEOUT).finish_reason, "cancelled")
            self.assertIsInstance(vector.exception(TIMEOUT), qwenrt.CancelledError)
        with self.assertRaisesRegex(qwenrt.Error, "has been closed"):
            self.llm.chat("Hi")

    def interrupted_at(self, count, call):
        """Ctrl-C as the count-th function begins. Gives the error, which a prompt would keep, and that function."""
        names = []

        def interrupt(frame, event, _):
            if event == "call" and frame.f_globals["__name__"].startswith("qwenrt") and frame.f_code.co_name[0] != "<":
                names.append(frame.f_code.co_name)
                if len(names) > count:
                    raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            call("a" * 100_000)
        except KeyboardInterrupt as error:
            return error, names[-1]
        finally:
            sys.setprofile(None)

    def test_ctrl_c_just_after_a_request_has_started(self):
        for call in (self.llm.chat, self.llm.generate, self.llm.embed):
            count, function = 0, None
            while function != "await_ready":
                _error, function = self.interrupted_at(count, call)
                self.await_status(self.llm, running=0, waiting=0)
                count += 1

    def test_a_stream_keeps_its_model(self):
        stream = qwenrt.load(self.endless_model(), threads=1).stream("Hi", max_tokens=200)
        self.assertEqual(stream.reply().finish_reason, "length")


class Process(PackageCase):
    def test_ctrl_c_ends_the_call_and_its_requests(self):
        script = """
            import asyncio, sys, threading, time, qwenrt
            llm = qwenrt.load(sys.argv[1], threads=1)

            def is_between_calls():
                frame = sys._current_frames()[threading.main_thread().ident]
                return frame.f_code.co_name not in ("await_ready", "select")

            def say_when_running():
                # A stream that no call is waiting for goes on for as long as the traceback holds it.
                while llm.status().running == 0 or is_between_calls(): time.sleep(0.002)
                print("running")

            for call in sys.argv[2:]:
                threading.Thread(target=say_when_running).start()
                try:
                    eval(f"lambda: {call}")()
                except KeyboardInterrupt:
                    while any(llm.status()): time.sleep(0.002)
                    print("stopped")
            print(llm.chat("Hi", max_tokens=1).text)
        """
        calls = [
            "llm.chat('Hi')",
            "llm.chat('a' * 1_000_000)",
            "[0 for _ in llm.stream('a' * 1_000_000)]",
            "llm.chat_many(['Hi'] * 99)",
            "llm.embed('a' * 1_000_000)",
            "asyncio.run(llm.achat('Hi'))",
        ]
        process = self.start_script(script, self.endless_model(), *calls)
        for call in calls:
            self.assertEqual(process.stdout.readline(), "running\n", call)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.stdout.readline(), "stopped\n", call)
        self.assertEqual(process.stdout.readline(), "Again\n")
        self.output_of(process)

    def test_exit_with_work_in_progress(self):
        script = """
            import sys, threading, time, qwenrt
            llm = qwenrt.load(sys.argv[1], threads=2)
            stream = llm.stream("Hi")

            def tokenize():
                while True: llm.tokenize("some words " * 99)

            class SlowToGo:
                def __del__(self, sleep=time.sleep): sleep(0.1)

            sys.modules["slow_to_go"] = SlowToGo()  # so that the threads wake during the exit
            for work in tokenize, lambda: llm.chat("Hi"), lambda: llm.chat("a" * 1_000_000):
                threading.Thread(target=work, daemon=True).start()
            while llm.status().running < 3: time.sleep(0.002)
            print("done")
        """
        self.assertEqual(self.output_of(self.start_script(script, self.endless_model())), "done\n")

    def test_a_forked_process_must_load_its_own_model(self):
        script = """
            import multiprocessing, os, sys, warnings, qwenrt
            warnings.simplefilter("ignore")  # of fork() with threads
            llm = qwenrt.load(sys.argv[1], threads=2)
            multiprocessing.set_start_method("spawn")  # which is still the program's choice
            if os.fork() == 0:
                try:
                    llm.chat("Hi")
                except qwenrt.Error as error:
                    print("fork()" in str(error))
                llm = qwenrt.load(sys.argv[1], threads=2)
            else:
                print(os.wait()[1])
            print(llm.chat("Hi", max_tokens=1).text)
        """
        self.assertEqual(self.output_of(self.start_script(script, self.endless_model())), "True\nAgain\n0\nAgain\n")


if __name__ == "__main__":
    unittest.main()
