"""Installs the build, moves it, and uses it from outside the tree as the README and docs/building.md say."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["QWENRT_BUILD"])
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
CMAKE, COMPILER, FLAGS = CACHE["CMAKE_COMMAND"], CACHE["CMAKE_CXX_COMPILER"], CACHE["CMAKE_CXX_FLAGS"]
MODEL = ROOT / "tests/data/tiny-qwen2.gguf"

README_PROGRAM = re.search(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
HUB_PROGRAM = """
#include <qwenrt/hub.h>
#include <cstdio>
int main() {
    try { qwenrt::hub::download("no name"); } catch (const qwenrt::Error& error) { std::puts(error.what()); }
}
"""


def run(*command, **variables):
    environment = os.environ | {"QWENRT_DEVICE": "cpu"} | variables
    result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    if result.returncode != 0:
        raise AssertionError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run(CMAKE, "--install", BUILD, "--prefix", folder / "first")
        cls.prefix = (folder / "first").rename(folder / "moved")
        cls.lib = cls.prefix / CACHE["CMAKE_INSTALL_LIBDIR"]
        cls.is_shared = (cls.lib / "libqwenrt.so").exists()
        cls.libraries = {"qwenrt": "qwenrt"}  # CMake's name: pkg-config's
        if (cls.lib / "libqwenrt_hub.a").exists():
            cls.libraries["hub"] = "qwenrt-hub"
        cls.app = shutil.copytree(Path(__file__).parent / "app", folder / "app")
        (cls.app / "qwenrt.cpp").write_text(README_PROGRAM)
        (cls.app / "hub.cpp").write_text(HUB_PROGRAM)

    def check_program(self, program, library, static):
        self.assertEqual("libqwenrt" in run("readelf", "--dynamic", program), self.is_shared and not static)
        if library == "hub":
            self.assertIn("ORG/NAME", run(program))
            return
        # The example samples, and a model with random weights may well end its answer at once.
        self.assertTrue(any(run(program, MODEL).strip() for _ in range(10)))
        failure = subprocess.run([program, "absent.gguf"], capture_output=True, text=True)
        self.assertEqual(failure.returncode, 1)
        self.assertIn("absent.gguf", failure.stderr)

    @unittest.skipUnless((BUILD / "tools/server/page/chat-page-LICENSE").exists(), "the page has no libraries")
    def test_the_chat_pages_licences(self):
        [installed] = self.prefix.rglob("chat-page-LICENSE")
        for name in ("marked", "dompurify", "katex", "highlight", "apache license"):
            self.assertIn(name, installed.read_text(encoding="utf-8").lower())

    def test_find_package(self):
        build = self.app / "build"
        tools = ["-G", CACHE["CMAKE_GENERATOR"], f"-DCMAKE_CXX_COMPILER={COMPILER}", f"-DCMAKE_CXX_FLAGS={FLAGS}"]
        run(CMAKE, "-S", self.app, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}", *tools)
        run(CMAKE, "--build", build)
        for library in self.libraries:
            self.check_program(build / library, library, static=False)
            self.check_program(build / f"{library}_static", library, static=True)

    def test_pkg_config(self):
        def ask(*arguments):
            return shlex.split(run("pkg-config", *arguments, PKG_CONFIG_PATH=str(self.lib / "pkgconfig")))

        compiler = [COMPILER, "-std=c++20", *shlex.split(FLAGS)]
        for library, package in self.libraries.items():
            code, program = self.app / f"{library}.o", self.app / "program"
            run(*compiler, "-c", self.app / f"{library}.cpp", *ask("--cflags", package), "-o", code)
            run(*compiler, code, *ask("--libs", package), f"-Wl,-rpath,{self.lib}", "-o", program)
            self.check_program(program, library, static=False)
            run(*compiler, code, *ask("--libs", f"{package}-static"), "-o", program)
            self.check_program(program, library, static=True)

    def test_a_c_program_needs_only_a_c_compiler(self):
        source, program = self.app / "app.c", self.app / "c_program"
        source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs/c.md").read_text("utf-8"), re.DOTALL)[1])
        for package, more in ("qwenrt", []), ("qwenrt-static", ["-lstdc++", "-lm"]):
            flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=str(self.lib / "pkgconfig"))
            more = more if self.is_shared else ["-lstdc++", "-lm"]
            run("cc", "-std=c99", source, *shlex.split(flags), *more, f"-Wl,-rpath,{self.lib}", "-o", program)
            self.assertTrue(any(run(program, MODEL).strip() for _ in range(10)))

    def test_tools_use_the_libraries_beside_them(self):
        for name in [
            "qwen-cli",
            "qwen-bench",
            "qwen-inspect",
            "qwen-eval",
            "qwen-embed",
            "qwen-quantize",
            "qwen-server",
        ]:
            tool = self.prefix / "bin" / name
            run(tool, "--help")
            for path in re.findall(r"libqwenrt\S* => (\S+)", run("ldd", tool)):
                self.assertEqual(Path(path).resolve().parent, self.lib.resolve())

    def test_no_library_is_taken_from_the_current_folder(self):
        for path in [*BUILD.glob("bin/qwen-*"), *BUILD.glob("lib/*.so")]:
            for search_path in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "--dynamic", path)):
                self.assertNotIn("", search_path.split(":"), path)

    def test_nothing_points_back_at_the_build(self):
        for path in [*self.lib.rglob("*.cmake"), *self.lib.rglob("*.pc")]:
            self.assertNotRegex(path.read_text(), f'[ ";=]({re.escape(str(ROOT))}/|{re.escape(str(BUILD))}/|/usr/)')

    def test_the_public_api_and_no_more_is_exported(self):
        if not self.is_shared:
            self.skipTest("only archives were built")
        headers = "".join(path.read_text() for path in (self.prefix / "include/qwenrt").iterdir())
        declared = set(re.findall(r"class QWENRT_API (\w+)", headers))
        declared |= set(re.findall(r"^QWENRT_API .*? (\w+)\(", headers, re.MULTILINE))
        declared |= set(re.findall(r"^\w.* (qwenrt_\w+)\(", headers, re.MULTILINE))
        exported = set()
        symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "-j", *self.lib.glob("*.so"))
        for symbol in symbols.splitlines():
            name = re.sub(r"^typeinfo (name )?for |\[abi:\w+\]|\(.*", "", symbol)
            match = re.fullmatch(r"(?:qwenrt::(?:hub::)?|(?=qwenrt_))(\w+)(?:::~?(\w+)=?)?", name)
            self.assertTrue(match and (match[2] or match[1]) in headers, f"{symbol} is exported")
            exported.add(match[1])
        self.assertEqual(exported, declared)


if __name__ == "__main__":
    unittest.main()
