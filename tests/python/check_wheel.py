"""check_wheel.py WHEEL: installs it in a fresh virtual environment outside the tree, and tests it there."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
import venv
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
WHEEL = Path(sys.argv.pop(1)).resolve()
# The part of manylinux's list that a wheel has cause to need.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+)\.so\.\d")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode != 0:
        raise AssertionError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


class Wheel(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        venv.create(cls.folder, with_pip=True)
        run(cls.folder / "bin/pip", "install", "--only-binary=:all:", f"{WHEEL}[pydantic]")
        (cls.package,) = cls.folder.glob("lib/*/site-packages/qwenrt")

    def run_installed(self, *command):
        """With nothing else on the PATH, such as a compiler."""
        variables = {"PATH": str(self.folder / "bin"), "PYTHONPATH": str(TESTS), "QWENRT_DEVICE": "cpu"}
        return run(*command, cwd=self.folder, env=variables)

    def test_it_serves_later_pythons_and_other_systems(self):
        self.assertRegex(WHEEL.name, "-cp311-abi3-manylinux_")
        self.assertLessEqual({"_native.abi3.so", "_native.pyi", "py.typed"}, set(os.listdir(self.package)))

    def test_it_carries_its_libraries(self):
        for binary in [self.package / "_native.abi3.so", *(self.package / "bin").iterdir()]:
            for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary)):
                is_carried = Path(path).resolve().is_relative_to(self.folder)
                self.assertTrue(is_carried or SYSTEM_LIBRARY.fullmatch(name), f"{binary.name} needs {name} from {path}")

    @unittest.skipUnless(Path("/etc/debian_version").exists(), "the licences come from Debian's packages")
    def test_it_carries_their_licences(self):
        (info,) = self.package.parent.glob("qwenrt-*.dist-info")
        packages = {part["name"] for part in json.loads((info / "sboms/auditwheel.cdx.json").read_text())["components"]}
        self.assertIn("libpcre2-8-0", packages)
        for name in [f"{package}-copyright" for package in packages - {"qwenrt"}] + ["common-licenses/LGPL-3"]:
            self.assertRegex((info / "licenses" / name).read_text("utf-8"), "(?i)copyright", name)

    def test_a_tool_runs_under_another_name(self):
        (self.folder / "llama-cli").symlink_to("bin/qwen-cli")
        self.assertIn("qwenrt", self.run_installed("./llama-cli", "--version"))

    def test_the_tools_are_on_the_path(self):
        version = self.run_installed("python", "-c", "import qwenrt; print(qwenrt.__version__)").strip()
        self.assertIn(f"-{version}-", WHEEL.name)
        for tool in os.listdir(self.package / "bin"):
            self.assertIn(version, self.run_installed(tool, "--version"))
        ask = ["qwen-cli", "-m", TESTS / "data/tiny-qwen2.gguf", "--temp", "0", "-p", "Hello"]
        self.assertEqual(self.run_installed(*ask), "Hello! How can I help you today?\n")

    def test_the_packages_own_tests(self):
        self.run_installed("python", "-B", "-m", "unittest", "discover", TESTS / "python")


if __name__ == "__main__":
    unittest.main()
