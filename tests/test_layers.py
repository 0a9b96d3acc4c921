"""Includes point one way."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# A folder of src/ may include itself, the folders in its row, and what those may include.
LAYERS = {
    "core/base": [],
    "core/tensor": ["core/base"],
    "core/backend": ["core/tensor"],
    "cpu": ["core/backend"],
    "cuda": ["core/backend"],
    "core/formats": ["core/tensor"],
    "tokenizer": ["core/formats"],
    "core/hub": ["core/formats"],
    "core/devices": ["cpu", "cuda", "core/formats"],
    "core/text": ["tokenizer"],
    "core/model": ["core/devices", "tokenizer"],
    "core/quantize": ["core/model"],
    "core/engine": ["core/model", "core/text"],
    "core/c_api": ["core/base"],
}
# Only a row that names one of these may include it.
BACKENDS = {"cpu", "cuda"}
# The one internal header that tools may include. It stands alone, and is not worth a place in the API.
JSON_SCANNER = "core/base/json_limits.h"


def below(layer):
    return {layer}.union(*(below(other) for other in LAYERS[layer]))


def allowed(layer):
    return below(layer) - BACKENDS | {layer, *LAYERS[layer]}


def layer_of(path):
    return next((layer for layer in LAYERS if path.startswith(layer + "/")), None)


def includes(folder):
    """Each source file under the folder, with the project's headers that it names, less the public ones."""
    for path in sorted((ROOT / folder).rglob("*")):
        if path.suffix in (".h", ".cpp", ".cuh", ".cu"):
            names = re.findall(r'^#include "(.*)"', path.read_text(encoding="utf-8"), re.MULTILINE)
            yield path.relative_to(ROOT / folder).as_posix(), [name for name in names if not name.startswith("qwenrt/")]


class Layers(unittest.TestCase):
    def test_the_table_has_every_folder_and_every_arrow(self):
        sources = dict(includes("src"))
        self.assertEqual({layer_of(source) or source for source in sources}, set(LAYERS))
        arrows = [(source, name) for source, names in sources.items() for name in names]
        self.assertEqual([arrow for arrow in arrows if layer_of(arrow[1]) not in allowed(layer_of(arrow[0]))], [])

    def test_public_headers_and_tools_include_nothing_internal(self):
        self.assertEqual(dict(includes("src"))[JSON_SCANNER], [])
        for folder, exempt in (("include", None), ("tools", JSON_SCANNER)):
            arrows = [(source, name) for source, names in includes(folder) for name in names if name != exempt]
            self.assertEqual([arrow for arrow in arrows if layer_of(arrow[1]) or ".." in arrow[1]], [])


if __name__ == "__main__":
    unittest.main()
