"""Runs a copy of tools/dev with a PATH of stand-ins, which record their calls and install nothing."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "tools/dev"
STAND_INS = {
    "id": 'echo "$USER_ID"',
    "sudo": 'echo sudo >>"$LOG"; "$@"',
    "apt-get": 'echo "apt-get $*" >>"$LOG"; echo chatter; cat',
    "dpkg-query": 'if [[ " $MISSING " == *" ${*: -1} "* ]]; then echo not-installed; else echo installed; fi',
    "cmake": 'echo "cmake $*" >>"$LOG"; echo chatter; cat; [[ -z $BROKEN ]]',
    "ctest": 'echo "ctest $*" >>"$LOG"',
    "python3": "",
    "nginx": "",
}


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


class DevScript(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.clone, self.bin = self.folder / "a clone", self.folder / "bin"
        write_program(self.clone / "build/bin/qwen-cli", 'printf "%s|" "$PWD" "$@"; cat; exit 7')
        write_program(self.clone / "build/server-tests/bin/pip", 'echo "pip $*" >>"$LOG"')
        write_program(self.clone / "tools/build-xgrammar", 'echo "build-xgrammar $1" >>"$LOG"')
        shutil.copy(SCRIPT, self.clone / "tools")
        shutil.copytree(SCRIPT.with_suffix(".d"), self.clone / "tools/dev.d")
        for name, body in STAND_INS.items():
            write_program(self.bin / name, body)
        for name in ["bash", "cat", "dirname", "env", "grep", "nproc", "readlink", "sed"]:
            (self.bin / name).symlink_to(shutil.which(name))

    def dev(self, *arguments, **variables):
        log = self.folder / "log"
        log.write_text("")
        environment = {"PATH": self.bin, "LOG": log, "USER_ID": "0", "CUDACXX": "nvcc"} | variables
        command = [self.clone / "tools/dev", *arguments]
        result = subprocess.run(
            command, cwd=self.folder, env=environment, input="piped", capture_output=True, text=True
        )
        self.calls = log.read_text()
        return result

    def configured_with(self, *lines):
        (self.clone / "build/build.ninja").touch()
        lines += (f"QWENRT_XGRAMMAR:PATH={self.clone}/build/xgrammar", "QWENRT_BUILD_PYTHON:BOOL=ON")
        lines += (f"Python_EXECUTABLE:FILEPATH={self.clone}/build/server-tests/bin/python",)
        (self.clone / "build/CMakeCache.txt").write_text("\n".join(lines))

    def test_run_leaves_folder_arguments_streams_and_status_to_the_tool(self):
        result = self.dev("run", "-p", "a $b *", "-DX=1", MISSING="libfmt-dev")
        self.assertEqual((result.stdout, result.returncode), (f"{self.folder}|-p|a $b *|-DX=1|piped", 7))

    def test_a_failed_build_runs_nothing(self):
        result = self.dev("run", BROKEN="1")
        self.assertEqual((result.stdout, result.returncode), ("", 1))

    def test_only_what_the_command_lacks_is_installed(self):
        result = self.dev("run", MISSING="libfmt-dev catch2 cmake libcurl4-openssl-dev")
        self.assertIn("installing with apt-get: libfmt-dev\n", result.stderr)
        self.assertIn("--no-install-recommends libfmt-dev\n", self.calls)
        self.assertIn("-DQWENRT_BUILD_TESTS=OFF", self.calls)
        self.assertNotIn("sudo", self.calls)
        self.dev("test", MISSING="catch2", USER_ID="1000")
        self.assertRegex(self.calls, "sudo\napt-get install .* catch2\n")
        self.assertRegex(self.calls, "pip install .* openai==")
        self.dev("test", USER_ID="1000")
        self.assertNotRegex(self.calls, "apt-get|pip")

    def test_cmake_configures_only_for_a_change(self):
        self.configured_with("QWENRT_BUILD_TESTS:BOOL=ON", "QWENRT_CUDA:STRING=AUTO")
        for arguments in [["run"], ["test"], ["build", "-DQWENRT_CUDA=AUTO"]]:
            self.dev(*arguments)
            self.assertNotIn("cmake -S", self.calls)
        self.dev("test", "-DQWENRT_CUDA=OFF", "-R", "hub")
        self.assertRegex(self.calls, "cmake -S .* -DQWENRT_CUDA=OFF\ncmake --build .*\nctest .* -R hub\n")

    def test_builds_share_one_xgrammar_unless_it_is_declined(self):
        for command in ("build", "package", "sanitize"):
            self.dev(command)
            self.assertRegex(self.calls, "build-xgrammar (.*/build/xgrammar)\ncmake .* -DQWENRT_XGRAMMAR=\\1")
        self.dev("build", QWENRT_XGRAMMAR="")
        self.assertRegex(self.calls, "^cmake .* -DQWENRT_XGRAMMAR= ")

    def test_a_gpu_without_a_usable_nvcc(self):
        write_program(self.bin / "nvidia-smi", "echo GPU 0")
        self.assertIn("apt-get install cuda-toolkit", self.dev("run").stderr)
        write_program(self.bin / "nvcc", "echo Cuda compilation tools, release 11.8, V11.8.89")
        self.assertIn("apt-get install cuda-toolkit", self.dev("run").stderr)

        write_program(self.bin / "nvcc", "echo Cuda compilation tools, release 12.8, V12.8.93")
        self.configured_with("QWENRT_CUDA:STRING=AUTO")
        self.assertNotIn("cuda-toolkit", self.dev("run").stderr)
        self.assertIn("cmake -S", self.calls)

    def test_commands_with_scripts_of_their_own_get_the_arguments(self):
        write_program(self.clone / "tools/arm_loops.py", "")
        write_program(self.clone / "build-wheel/tools/bin/pip", 'echo "pip $1 $CMAKE_ARGS" >>"$LOG"; [[ $1 != wheel ]]')
        (self.clone / "build-aarch64/libraries").mkdir(parents=True)
        for name in "dpkg-deb", "mkdir", "rm":
            write_program(self.bin / name, "")
        self.assertEqual(self.dev("arm", "-R", "a b", MISSING="llvm-19").returncode, 0)
        self.assertRegex(self.calls, "(?s)install .* llvm-19\n.*ctest --preset aarch64 .* -R a b\n")
        result = self.dev("wheel", "-DQWENRT_CUDA=OFF")
        self.assertEqual((result.stdout, result.returncode), ("", 1))
        self.assertRegex(self.calls, "pip wheel .* -DQWENRT_CUDA=OFF")

    def test_an_unknown_command_is_wrong_usage(self):
        self.assertEqual((self.dev("frobnicate").returncode, self.calls), (2, ""))


if __name__ == "__main__":
    unittest.main()
