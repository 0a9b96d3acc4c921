#include "core/formats/checkpoint.h"

#include <sys/stat.h>

#include "core/formats/files.h"
#include "core/formats/text_file.h"
#include "support/temp_folder.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;
using Shape = std::vector<std::uint64_t>;

const fs::path fixtures = "core/formats/fixtures";

std::string shard_name(int number) { return "split-0000" + std::to_string(number) + "-of-00003.gguf"; }

float last_value(const StoredTensor& tensor) {
    float value = 0;
    tensor.file->read(tensor.offset + tensor.bytes - sizeof value, std::as_writable_bytes(std::span(&value, 1)));
    return value;
}

void check_refusal(const fs::path& path, ErrorCode code, const std::vector<std::string>& words) {
    check_error([&] { open_checkpoint(path); }, code, words);
}

std::string gguf_tensor(const std::string& name, std::uint64_t length, int type, std::uint64_t offset) {
    return gguf_name(name) + raw(1) + raw(length) + raw(type) + raw(offset);
}

std::string one_float_file(const std::string& name, float value) {
    return safetensors_bytes(
        R"({"__metadata__":{"format":"pt"},")" + name + R"(":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}  )",
        raw(value));
}

TEST_CASE("GGUF versions 2 and 3 give what the gguf package wrote") {
    const TempFolder folder;
    std::string bytes = read_bytes(fixtures / "values.gguf");
    bytes[4] = GENERATE('\2', '\3');
    const Checkpoint checkpoint = open_checkpoint(folder.write("no-extension", bytes));
    const Settings& settings = checkpoint.settings;
    for (const std::string bits : {"8", "16", "32", "64"}) {
        CHECK(settings.integer("u" + bits, 0, 255) == 200);
        CHECK(settings.integer("i" + bits, -128, 0) == -100);
    }
    CHECK(settings.number("f32", 0, 1) == 0.5);
    CHECK(settings.number("f64", 0, 1) == 0.1);
    CHECK(settings.flag("flag") == true);
    CHECK(settings.integers("integers") == std::vector{3, -4});
    CHECK(settings.texts("texts") == std::vector<std::string>{"one", "二"});
    CHECK(settings.text("text") == "你好");
    CHECK(checkpoint.tensors.at("tensor1").shape == Shape{2, 3});
    CHECK(last_value(checkpoint.tensors.at("tensor1")) == 2);

    check_error([&] { (void)settings.integer("f32", 0, 1); }, ErrorCode::bad_file, {"f32", "0.5", "whole number"});
    check_error([&] { (void)settings.flag("text"); }, ErrorCode::bad_file, {"no-extension", "你好", "true or false"});
    check_error([&] { (void)settings.required_word("absent"); }, ErrorCode::bad_file, {"absent", "missing"});
}

TEST_CASE("a GGUF header longer than the read buffer is read whole") {
    const TempFolder folder;
    std::vector<std::string> texts{std::string(300'000, 'x')};
    for (int i = 0; i < 50'000; ++i) texts.push_back(std::to_string(i));
    const GgufWriter writer{{{"texts", gguf_list(texts)}}};
    CHECK((open_checkpoint(writer.write(folder.path() / "long.gguf")).settings.texts("texts") == texts));
}

TEST_CASE("GGUF shards") {
    const TempFolder folder;
    const auto shard = [&](int number) { return folder.path() / shard_name(number); };
    for (const int number : {1, 2, 3}) fs::copy(fixtures / shard_name(number), shard(number));

    SECTION("any shard, or their folder, opens the set") {
        for (const fs::path& path : {shard(1), shard(2), shard(3), folder.path()}) {
            const Checkpoint checkpoint = open_checkpoint(path);
            CHECK(checkpoint.settings.text("general.name") == "split");
            CHECK(checkpoint.tensors.size() == 3);
            CHECK(last_value(checkpoint.tensors.at("tensor2")) == 3);
        }
    }
    SECTION("the extension may be in upper case") {
        for (const int number : {1, 2, 3}) fs::rename(shard(number), shard(number).replace_extension(".GGUF"));
        CHECK(open_checkpoint(folder.path()).tensors.size() == 3);
    }
    SECTION("links find their siblings, as in the Hugging Face cache") {
        fs::create_directory(folder.path() / "blobs");
        fs::rename(shard(2), folder.path() / "blobs/abc");
        fs::create_symlink("blobs/abc", shard(2));
        CHECK(open_checkpoint(shard(2)).tensors.size() == 3);
    }
    SECTION("missing ones are named") {
        fs::remove(shard(1));
        fs::remove(shard(3));
        check_refusal(shard(2), ErrorCode::not_found, {shard_name(1), shard_name(3)});
    }
    SECTION("one under another's name is refused") {
        fs::copy(shard(2), shard(3), fs::copy_options::overwrite_existing);
        check_refusal(shard(1), ErrorCode::bad_file, {shard_name(3), "holds shard 2 of 3"});
    }
    SECTION("a renamed one says what to call it") {
        fs::rename(shard(1), folder.path() / "model.gguf");
        check_refusal(folder.path() / "model.gguf", ErrorCode::not_found, {"00001-of-00003.gguf"});
        check_refusal(folder.path(), ErrorCode::invalid_argument, {"several models", "model.gguf", shard_name(2)});
    }
}

TEST_CASE("a damaged GGUF file is refused, and says how") {
    const TempFolder folder;
    const auto check = [&](const std::string& bytes, const std::string& words, ErrorCode code = ErrorCode::bad_file) {
        check_refusal(folder.write("model.gguf", bytes + std::string(256, '\0')), code, {words, "model.gguf"});
    };
    const std::uint64_t huge = std::uint64_t{1} << 62;
    const std::string key = gguf_start(0, 1) + gguf_name("key");
    check("GGUF" + raw(1), "version 1", ErrorCode::unsupported);
    check("GGUF" + raw(3 << 24), "big-endian", ErrorCode::unsupported);
    check(gguf_start(huge, 0), "number of tensors");
    check(gguf_start(0, huge), "number of keys");
    check(gguf_start(0, 1) + raw(huge), "name's length");
    check(key + raw(8) + raw(huge), "string's length");
    check(key + raw(9) + raw(8) + raw(huge), "list's length");
    check(key + raw(9) + raw(9) + raw<std::uint64_t>(1), "holds lists");
    check(key + raw(13), "value type 13");
    check(gguf_start(0, 2) + gguf_name("a\n") + gguf_value(1) + gguf_name("a\n") + gguf_value(2),
          R"(repeats the key "a\n")");
    check(gguf_start(0, 1) + gguf_name("general.alignment") + gguf_value(0), "general.alignment");
    check(gguf_start(1, 0) + gguf_name("t") + raw(9), "rank");
    check(gguf_start(1, 0) + gguf_tensor("t", huge, 0, 0), "impossibly large");
    check(gguf_start(1, 0) + gguf_tensor("t", 8, 0, -32), "offset");
    check(gguf_start(1, 0) + gguf_tensor("t", 8, 0, 4), "multiple of 32");
    check(gguf_start(1, 0) + gguf_tensor("t", 32, 12, 0), "blocks of 256");
    check(gguf_start(2, 0) + gguf_tensor("a", 16, 0, 0) + gguf_tensor("b", 8, 0, 32), "overlaps");
    check(gguf_start(2, 0) + gguf_tensor("a", 8, 0, 0) + gguf_tensor("a", 8, 0, 32), "twice");
}

TEST_CASE("a failed download is called what it is") {
    const TempFolder folder;
    folder.write("config.json", "{}");
    const std::string name = GENERATE("model.gguf", "model.safetensors");
    const auto check = [&](const std::string& bytes, const std::vector<std::string>& words) {
        const fs::path path = folder.write(name, bytes);
        check_refusal(path, ErrorCode::bad_file, words);
        check_refusal(folder.path(), ErrorCode::bad_file, words);
    };
    check("version https://git-lfs.github.com/spec/v1\noid sha256:0f\nsize 269060552\n",
          {"Git LFS", "72 bytes", "269060552"});
    check("\n<!DOCTYPE html><title>Sign in</title>", {"HTML", "38 bytes"});
    check("", {name, "0 bytes"});
    check("Entry not found", {name, "Entry not found"});

    const std::string whole =
        read_bytes(name == "model.gguf" ? "data/tiny-llama.gguf" : "data/tiny-llama/model.safetensors");
    check(whole.substr(0, 100'000), {"truncated", "100000", std::to_string(whole.size())});
    check(whole.substr(0, 500), {"truncated", "500 bytes"});
}

TEST_CASE("a path that holds no model says so") {
    const TempFolder folder;
    check_refusal("", ErrorCode::invalid_argument, {"empty"});
    check_refusal(folder.path() / "absent.gguf", ErrorCode::not_found, {"absent.gguf"});
    check_refusal(folder.path(), ErrorCode::not_found, {"no .safetensors or .gguf"});
    check_refusal(folder.write("pytorch_model.bin", "PK\3\4"), ErrorCode::unsupported, {"PyTorch"});
    check_refusal(folder.path(), ErrorCode::unsupported, {"PyTorch"});
    check_refusal(folder.write("model.safetensors", one_float_file("a", 1)), ErrorCode::not_found, {"config.json"});
    REQUIRE(mkfifo((folder.path() / "pipe").c_str(), 0600) == 0);
    check_refusal(folder.path() / "pipe", ErrorCode::io, {"not a regular file"});
}

TEST_CASE("safetensors shards") {
    const TempFolder folder;
    folder.write("config.json", "{}");
    const fs::path first = folder.write("model-0001-of-0002.safetensors", one_float_file("a", 1));
    const fs::path second = folder.write("model-0002-of-0002.safetensors", one_float_file("b", 2));
    const fs::path index = folder.write(
        "model.safetensors.index.json",
        R"({"weight_map": {"a": "model-0001-of-0002.safetensors", "b": "model-0002-of-0002.safetensors"}})");

    SECTION("any shard, or their folder, opens the set") {
        for (const fs::path& path : {first, second, folder.path(), folder.path() / ""}) {
            const Checkpoint checkpoint = open_checkpoint(path);
            CHECK(checkpoint.tensors.at("a").shape == Shape{1, 1});
            CHECK(last_value(checkpoint.tensors.at("b")) == 2);
        }
    }
    SECTION("a file that the index does not name stands alone") {
        CHECK(open_checkpoint(folder.write("other.safetensors", one_float_file("c", 3))).tensors.size() == 1);
    }
    SECTION("a missing one is named") {
        fs::remove(first);
        check_refusal(second, ErrorCode::not_found, {first.string()});
    }
    SECTION("a missing index is named") {
        fs::remove(index);
        check_refusal(folder.path(), ErrorCode::not_found, {index.string()});
    }
    SECTION("the index cannot lead out of the folder") {
        folder.write(index.filename(), R"({"weight_map": {"a": "../model.safetensors"}})");
        check_refusal(folder.path(), ErrorCode::bad_file, {"../model.safetensors"});
    }
}

TEST_CASE("a damaged safetensors file is refused, and says how") {
    const TempFolder folder;
    const auto check = [&](const std::string& header, const std::string& words) {
        check_refusal(folder.write("model.safetensors", safetensors_bytes(header, "12345678")), ErrorCode::bad_file,
                      {words, "model.safetensors"});
    };
    check(R"({"a": )", "not valid JSON");
    check(R"({"a": )" + std::string(100'000, '['), "64 levels");
    check(R"({"a": 1})", "dtype");
    check(R"({"a": {"dtype": "F32", "shape": [-2], "data_offsets": [0, 8]}})", "shape");
    check(R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [8, 0]}})", "data_offsets");
    check(R"({"a": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}})", "need 12");
    check(R"({"a": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})", "impossibly large");
    check(R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}})", "accounts for");
    check(R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
              "b": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}})",
          "overlaps");
    check_refusal(folder.write("model.safetensors", raw(INT64_MAX) + "{}"), ErrorCode::bad_file, {"header claims"});
}

TEST_CASE("a file that shrinks after it was opened gives an error") {
    const TempFolder folder;
    const fs::path path = folder.write("model.gguf", read_bytes(fixtures / "values.gguf"));
    const Checkpoint checkpoint = open_checkpoint(path);
    fs::resize_file(path, 100);
    check_error([&] { last_value(checkpoint.tensors.at("tensor1")); }, ErrorCode::io, {"shrank"});
}

TEST_CASE("text files") {
    const TempFolder folder;
    const auto check = [&](const std::string& bytes, const std::string& words) {
        check_error([&] { Settings::from_json_file(folder.write("a.json", bytes)); }, ErrorCode::bad_file,
                    {words, "a.json"});
    };
    CHECK(read_text_file(folder.write("a.txt", "\xEF\xBB\xBFtext\r\n")) == "text\r\n");
    CHECK(read_text_file(folder.write("a.txt", "")).empty());
    const std::string brackets(100, '[');
    CHECK(Settings::from_json_file(folder.write("a.json", R"({"a": {"b": "\")" + brackets + R"("}})")).text("a.b") ==
          '"' + brackets);
    check("\xFF\xFE{", "UTF-16");
    check(std::string("{\0}\0", 4), "UTF-16");
    check("{\"a\": \"caf\xE9\"}", "not valid UTF-8: byte 0xE9 at offset 10");
    check("{\n\"a\": 1,\n}", "line 3");
    check("[]", "JSON object");
    check("version https://git-lfs.github.com/spec/v1\n", "Git LFS");
    fs::resize_file(folder.path() / "a.txt", 65 << 20);
    check_error([&] { read_text_file(folder.path() / "a.txt"); }, ErrorCode::bad_file, {"64 MiB"});
}

}  // namespace
}  // namespace qwenrt::test
