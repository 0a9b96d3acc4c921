#include "tokenizer/vocabulary_json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/base/fail.h"
#include "core/base/json_tree.h"
#include "core/formats/settings.h"
#include "core/formats/text_file.h"

namespace qwenrt {
namespace {

using nlohmann::json;

// Receives the parser's events. Builds a tree, except inside the vocabulary and the merges.
class Reader {
public:
    enum class Section { tree, vocabulary, merges, merge_pair };

    Reader(const std::filesystem::path& path, TokenizerParts& parts, bool only_vocabulary)
        : source_(path.string()), parts_(&parts), only_vocabulary_(only_vocabulary) {
        const std::string text = read_text_file(path);
        check_json_limits(text, source_, ErrorCode::bad_file, /*most_values=*/text.size());  // place() counts them
        json::sax_parse(text, this);
    }

    JsonTree take_tree() { return std::move(root_); }

    bool null() { return add(nullptr); }
    bool boolean(bool value) { return add(value); }
    bool number_integer(std::int64_t value) { return add(value); }
    bool number_float(double value, const std::string& /*text*/) { return add(value); }
    bool binary(json::binary_t& /*value*/) { return add(nullptr); }

    bool number_unsigned(std::uint64_t value) {
        if (section_ != Section::vocabulary) return add(value);
        const auto id = std::min<std::uint64_t>(value, std::numeric_limits<std::int64_t>::max());
        parts_->vocabulary.set_normal(static_cast<std::int64_t>(id), key_);
        return true;
    }

    bool string(std::string& text) {
        if (section_ != Section::merges && section_ != Section::merge_pair) return add(text);
        parts_->merges.append(text).push_back(section_ == Section::merges ? '\n' : ' ');
        return true;
    }

    bool key(std::string& text) {
        key_ = text;
        return true;
    }

    bool start_object(std::size_t /*size*/) {
        const bool is_vocabulary = only_vocabulary_ ? section_ == Section::tree && open_.empty() : in_model("vocab");
        return is_vocabulary ? enter(Section::vocabulary) : open(json::object());
    }

    bool start_array(std::size_t /*size*/) {
        if (section_ == Section::merges) return enter(Section::merge_pair);
        return in_model("merges") ? enter(Section::merges) : open(json::array());
    }

    bool end_object() { return close(); }
    bool end_array() { return close(); }

    bool parse_error(std::size_t /*offset*/, const std::string& /*token*/, const json::exception& error) {
        reject_json(error, source_, ErrorCode::bad_file);
    }

private:
    [[nodiscard]] bool in_model(std::string_view name) const {
        return section_ == Section::tree && open_.size() == 2 && top_key_ == "model" && key_ == name;
    }

    bool enter(Section section) {
        section_ = section;
        return true;
    }

    json& place(json value) {
        if (section_ == Section::vocabulary)
            fail(ErrorCode::bad_file, "{}: token {} has no valid id", source_, excerpt(key_));
        if (section_ != Section::tree) fail(ErrorCode::bad_file, "{}: a merge is not made of strings", source_);
        // The tree is built before it is counted, so a long text counts as several values.
        tree_values_ += 1 + (key_.size() + (value.is_string() ? value.get_ref<std::string&>().size() : 0)) / 16;
        if (tree_values_ > max_json_values) {
            fail(ErrorCode::bad_file, "{} has more than the limit of {} values beside its vocabulary and merges",
                 source_, max_json_values);
        }
        if (open_.empty()) return static_cast<json&>(root_) = std::move(value);
        json& parent = *open_.back();
        return parent.is_array() ? parent.emplace_back(std::move(value)) : parent[key_] = std::move(value);
    }

    bool add(json value) {
        place(std::move(value));
        return true;
    }

    bool open(json container) {
        if (open_.size() == 1) top_key_ = key_;
        open_.push_back(&place(std::move(container)));
        return true;
    }

    bool close() {
        if (section_ == Section::merge_pair) {
            if (!parts_->merges.empty()) parts_->merges.back() = '\n';
            return enter(Section::merges);
        }
        if (section_ == Section::tree) open_.pop_back();
        return enter(Section::tree);
    }

    std::string source_;
    TokenizerParts* parts_;
    bool only_vocabulary_;
    Section section_ = Section::tree;
    JsonTree root_;
    std::size_t tree_values_ = 0;
    std::vector<json*> open_;  // containers from the root inwards
    std::string key_;
    std::string top_key_;  // the root's member that is being read
};

}  // namespace

JsonTree stream_tokenizer_json(const std::filesystem::path& path, TokenizerParts& parts) {
    return Reader(path, parts, false).take_tree();
}

void stream_vocab_json(const std::filesystem::path& path, TokenizerParts& parts) { Reader(path, parts, true); }

}  // namespace qwenrt
