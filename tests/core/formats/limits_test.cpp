// The limits of docs/limits.md on a model's files.
#include <nlohmann/json.hpp>

#include "core/formats/checkpoint.h"
#include "core/formats/files.h"
#include "core/formats/text_file.h"
#include "support/temp_folder.h"

namespace qwenrt::test {
namespace {

void check_bad_file(const std::filesystem::path& path, const std::string& words) {
    check_error([&] { open_checkpoint(path); }, ErrorCode::bad_file, {words});
}

std::string one_key(const std::string& rest) { return gguf_start(0, 1) + rest; }

TEST_CASE("a GGUF length is held against the limit and the file before anything is read") {
    const TempFolder folder;
    const auto sparse = [&](const std::string& start, std::uint64_t size) {
        std::filesystem::resize_file(folder.write("model.gguf", start), size);
        return folder.path() / "model.gguf";
    };
    const std::string list = one_key(gguf_name("key") + raw(9) + raw(8));
    check_bad_file(sparse(one_key(gguf_name(std::string(257, 'k'))), 1000), "name's length is 257");
    check_bad_file(sparse(one_key(gguf_name("key") + raw(8) + raw(64UL << 20)), 1 << 30), "limit of 64 MiB");
    check_bad_file(sparse(list + raw(2'097'153UL), 1 << 30), "list's length is 2097153");
    check_bad_file(sparse(list + raw(2'000'000UL), 1000), "needs at least 2000051");
    check_bad_file(sparse(one_key(gguf_name("split.count") + gguf_value(1025)), 1000), "0 to 1024");

    const std::string bytes = raw(9) + raw(0) + raw(1'100'000UL) + std::string(1'100'000, '\0');
    check_bad_file(GgufWriter{{{"a", bytes}, {"b", bytes}}}.write(folder.path() / "model.gguf"), "2097152 items");
}

TEST_CASE("the limit on tensors holds over all shards") {
    const TempFolder folder;
    const StoredTensor tensor{.name = "last", .file = std::make_shared<const File>(folder.write("shard", ""))};
    std::vector<StoredTensor> tensors(max_tensors - 1);
    append_tensors({tensor}, tensors);
    check_error([&] { append_tensors({tensor}, tensors); }, ErrorCode::bad_file, {"last", "262144 tensors"});
}

TEST_CASE("a safetensors name or rank has a limit") {
    const TempFolder folder;
    const auto file = [&](const std::string& name, const std::string& shape) {
        const std::string entry = R"(": {"dtype": "F32", "data_offsets": [0, 4], "shape": )" + shape + "}}";
        return folder.write("model.safetensors", safetensors_bytes("{\"" + name + entry, "1234"));
    };
    check_bad_file(file(std::string(257, 'n'), "[1]"), "256 bytes");
    check_bad_file(file("n", "[1,1,1,1,1,1,1,1,1]"), "rank 9");
}

TEST_CASE("a shard index names only files in its folder, and not too many") {
    const TempFolder folder;
    const auto check = [&](const std::string& members, const std::string& words) {
        folder.write("model.safetensors.index.json", R"({"weight_map": {)" + members + "}}");
        check_bad_file(folder.path(), words);
    };
    for (const std::string name : {"", ".", "..", "../a", "/a", "a/../../b", R"(..\\a)", R"(a\u0000)"}) {
        check(R"("tensor": ")" + name + '"', "not the name of a file in its folder");
    }
    std::string members = R"("": "a")";
    for (int i = 0; i < 1024; ++i) members += ",\"" + std::to_string(i) + "\":\"" + std::to_string(i) + '"';
    check(members, "1024 shards");
}

TEST_CASE("JSON is measured before it is parsed") {
    const auto check = [](const std::string& text, const std::string& words) {
        check_error([&] { (void)read_json_file(TempFolder().write("a.json", text)); }, ErrorCode::bad_file, {words});
    };
    check("[" + std::string(100'000, ','), "100000 values");
    check(std::string((16 << 20) + 1, '"'), "16 MiB");
    check('"' + std::string(3 << 20, 'a'), "2 MiB");
    check(std::string(3 << 20, '\n') + "?", "2 MiB");
    CHECK(parse_json('"' + std::string(800'000, ',') + '"', "text").is_string());
}

}  // namespace
}  // namespace qwenrt::test
