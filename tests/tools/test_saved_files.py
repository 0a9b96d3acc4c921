"""Files, folders and flags as people really save and type them."""

import gzip
import io
import json
import shutil
import unittest
import zipfile

from harness import HELLO, QWEN, QWEN_GGUF, ToolCase, read_json


def zipped(name, content=""):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(name, content)
    return archive.getvalue()


class SavedFiles(ToolCase):
    def render(self, document, model=QWEN):
        return self.run_tool("qwen-inspect", "chat", "-m", model, "--messages", self.write(document), "--text")

    def test_messages_with_a_bom_crlf_other_orders_and_nulls(self):
        model = self.copy_model()
        (model / "chat_template.jinja").write_text("{{ messages | tojson }} {{ tools }}")
        clean = [
            {"role": "user", "content": "几点？"},
            {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "time", "arguments": "{}"}}]},
        ]
        call = {"id": None, "function": {"arguments": None, "name": "time"}, "type": "function"}
        saved = [
            {"name": None, "tool_calls": None, "content": "几点？", "role": "user"},
            {"tool_calls": [call], "refusal": None, "content": None, "role": "assistant"},
        ]
        text = json.dumps({"tools": None, "messages": saved, "model": None}, indent=2, ensure_ascii=False)
        expected = self.render(json.dumps(clean), model)
        self.assertRegex(expected, "几点？.*time")
        self.assertEqual(self.render("\ufeff" + text.replace("\n", "\r\n") + "\r\n", model), expected)

    def test_a_models_own_text_files_with_a_bom_crlf_and_other_orders(self):
        model = self.copy_model()
        for path in model.glob("*.json"):
            text = json.dumps(dict(reversed(read_json(path).items())), indent=2)
            path.write_bytes(("\ufeff" + text + "\n").replace("\n", "\r\n").encode())
        self.assertEqual(self.cli("-p", "Hello", model=model), HELLO + "\n")

    def test_other_encodings_are_named_by_every_reader(self):
        readers = (
            ("qwen-cli", "-f"),
            ("qwen-cli", "--each", "line", "-f"),
            ("qwen-eval", "-f"),
            ("qwen-eval", "--ids"),
            ("qwen-inspect", "tokens", "-f"),
            ("qwen-inspect", "chat", "--messages"),
        )
        for content, causes in (
            ("\ufeff你好，世界".encode("utf-16-le"), ["is UTF-16"]),
            ("\ufeff你好，世界".encode("utf-16-be"), ["is UTF-16"]),
            ("Hello".encode("utf-16-le"), ["is UTF-16"]),
            ("Hello".encode("utf-16-be"), ["is UTF-16"]),
            ("Say 你好，世界".encode("gbk"), ["offset 4", "GBK", "iconv -f GB18030"]),
        ):
            for reader in readers:
                self.run_tool(*reader, self.write(content), "-m", QWEN, status=1)
                self.assert_says("input.txt", "UTF-8", *causes)
            self.cli(piped=content, status=1)
            self.assert_says("standard input", *causes)

    def test_binary_documents_are_named_with_a_way_to_their_text(self):
        for content, *causes in (
            (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "a PDF", "pdftotext"),
            (b"%PDF-1.1\n1 0 obj\n", "a PDF", "pdftotext"),
            (zipped("word/document.xml"), "Word", "pandoc"),
            (zipped("xl/workbook.xml"), "Excel", "csv"),
            (zipped("mimetype", "application/epub+zip"), "EPUB", "pandoc"),
            (zipped("a.txt"), "ZIP", "unzip"),
            (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Word", "soffice"),
            (gzip.compress(b"a"), "gzip", "zcat"),
            (b"\x89PNG\r\n\x1a\n", "PNG", "OCR"),
            (b"\x80\x04\x95\0\0", "binary data"),
        ):
            self.cli("-p", "Sum up", piped=content, status=1)
            self.assert_says(*causes)
            self.assertNotIn("iconv", self.messages)
        self.cli("-n", 1, piped=b"ID3 tags, and the %PDF- signature")

    def test_paths_with_spaces_and_chinese_and_types_in_capitals(self):
        self.folder /= "我的 模型"
        self.folder.mkdir()
        model, small = self.copy_model(), self.folder / "小 模型.gguf"
        text = self.write("Hello", "问 题.txt")
        self.run_tool("qwen-quantize", model, small, "Q8_0")
        for path in (model, small):
            flags = ("--quantize", "Q8_0", "-ctk", "F16", "--isa", "Portable", "--each", "LINE")
            self.assertEqual(self.cli("-f", text, *flags, model=path), HELLO + "\n")
        self.run_tool("qwen-eval", "-m", small, "-f", text, "--save-logits", self.folder / "输 出.npy")
        self.assertTrue((self.folder / "输 出.npy").exists())
        output = self.run_tool("qwen-bench", "-m", small, "-p", 0, "-n", 1, "-r", 1, "-o", "JSON")
        self.assertEqual(json.loads(output)[0]["model_filename"], str(small))

    def test_folders_of_symbolic_links(self):
        """As in the hub's cache, the files behind the links have other names, and no extensions."""
        for name, files in (("folder", list(QWEN.iterdir())), ("gguf", [QWEN_GGUF])):
            (self.folder / name).mkdir()
            for number, file in enumerate(files):
                shutil.copy(file, self.folder / f"{name}{number}")
                (self.folder / name / file.name).symlink_to(f"../{name}{number}")
            (self.folder / f"to-{name}").symlink_to(name)
        for path in ("to-folder", "to-folder/model.safetensors", "to-gguf", f"to-gguf/{QWEN_GGUF.name}"):
            self.assertEqual(self.cli("-p", "Hello", model=self.folder / path), HELLO + "\n")
        for file in ("folder/tokenizer.json", "folder/model.safetensors", f"gguf/{QWEN_GGUF.name}"):
            link = self.folder / file
            link.resolve().unlink()
            self.cli("-p", "Hello", model=link.parent, status=1)
            self.assert_says(link.name)


if __name__ == "__main__":
    unittest.main()
