#include "tokenizer/jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "core/base/utf8.h"

namespace qwenrt::jinja {
namespace {

std::string float_text(double number) {
    std::string text = fmt::format("{}", number);  // the shortest that reads back, with Python's exponent limits
    if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
    return text;
}

// Python's str.isprintable.
bool is_printable(char32_t code) {
    const char group = utf8proc_category_string(static_cast<utf8proc_int32_t>(code))[0];
    return code == ' ' || (group != 'C' && group != 'Z');
}

// The escape functions return nothing for a character that stands as it is.
std::string common_escape(char32_t code, char quote) {
    if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
    return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

std::string python_escape(std::uint32_t code) {
    if (is_printable(code)) return {};
    if (code < 0x100) return fmt::format("\\x{:02x}", code);
    return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(std::uint32_t code, bool ensure_ascii) {
    if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
    if (code >= 0x20 && (code < 0x7F || !ensure_ascii)) return {};
    if (code < 0x10000) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
}

// Writes JSON, or Python's repr(), which differs from it in little but spelling.
class Printer {
public:
    Printer(Text& output, const JsonStyle& style, bool json, Budget& budget)
        : output_(&output), style_(&style), json_(json), budget_(&budget) {}

    void print(const Value& value) {
        if (const Text* text = value.text()) return print_string(*text);
        if (const List* list = value.list()) return print_list(*list);
        if (const Dict* dict = value.dict()) return print_dict(*dict);
        write(scalar(value));
    }

private:
    [[nodiscard]] std::string scalar(const Value& value) const {
        if (value.is<None>()) return json_ ? "null" : "None";
        if (const auto* flag = value.get<bool>()) return json_ ? (*flag ? "true" : "false") : *flag ? "True" : "False";
        if (const auto* whole = value.get<std::int64_t>()) return std::to_string(*whole);
        if (const auto* huge = value.get<HugeInteger>()) return std::string(huge->digits);
        if (const auto* real = value.get<double>(); real != nullptr && (!json_ || std::isfinite(*real))) {
            return float_text(*real);
        }
        reject("cannot print {}{}", value.describe(), json_ ? " as JSON" : "");
    }

    void print_string(const Text& text) {
        budget_->spend_on_characters(text.size());
        const std::string_view bytes = text.bytes();
        const auto has = [bytes](char byte) { return bytes.find(byte) != std::string_view::npos; };
        const char quote = json_ || (has('\'') && !has('"')) ? '"' : '\'';
        write({&quote, 1});
        for (std::size_t at = 0; at < bytes.size();) {
            const auto [code, size, state] = first_character(bytes.substr(at));
            std::string escape = common_escape(code, quote);
            if (escape.empty()) escape = json_ ? json_escape(code, style_->ensure_ascii) : python_escape(code);
            write(escape.empty() ? bytes.substr(at, size) : escape, text.origin(at));
            at += size;
        }
        write({&quote, 1});
    }

    void print_list(const List& list) {
        if (list.kind == ListKind::generator) reject("cannot print a generator; it needs the filter 'list'");
        const bool is_tuple = list.kind == ListKind::tuple && !json_;
        write(is_tuple ? "(" : "[");
        print_items(list.items.size(), [&](std::size_t i) { print(list.items[i]); });
        write(!is_tuple ? "]" : list.items.size() == 1 ? ",)" : ")");
    }

    void print_dict(const Dict& dict) {
        std::vector<const Dict::Entry*> entries;
        for (const Dict::Entry& entry : dict.entries()) entries.push_back(&entry);
        if (style_->sort_keys) {
            std::ranges::sort(entries, {}, [](auto* entry) { return entry->key.text()->bytes(); });
        }
        write("{");
        print_items(entries.size(), [&](std::size_t i) {
            print(entries[i]->key);
            write(style_->after_key);
            print(entries[i]->value);
        });
        write("}");
    }

    template <class PrintItem>
    void print_items(std::size_t count, PrintItem print_item) {
        ++level_;
        for (std::size_t i = 0; i < count; ++i) {
            budget_->step();
            if (i > 0) write(style_->after_item);
            new_line();
            print_item(i);
        }
        --level_;
        if (count > 0) new_line();
    }

    void new_line() {
        if (!style_->indent) return;
        write("\n");
        budget_->spend_on_characters(level_);
        for (int i = 0; i < level_; ++i) write(*style_->indent);
    }

    void write(std::string_view bytes, Origin origin = Origin::own) {
        budget_->spend(bytes.size());
        output_->append(bytes, origin);
    }

    void write(const Text& text) {
        budget_->spend(text.size());
        output_->append(text);
    }

    Text* output_;
    const JsonStyle* style_;
    bool json_;
    Budget* budget_;
    int level_ = 0;
};

}  // namespace

void append_text(Text& output, const Value& value, Budget& budget) {
    if (const Text* text = value.text()) {
        budget.spend(text->size());
        output.append(*text);
    } else if (!value.is<Undefined>()) {
        Printer(output, JsonStyle{}, false, budget).print(value);
    }
}

Text to_text(const Value& value, Budget& budget) {
    Text text;
    append_text(text, value, budget);
    return text;
}

Text to_json(const Value& value, const JsonStyle& style, Budget& budget) {
    Text text;
    Printer(text, style, true, budget).print(value);
    return text;
}

}  // namespace qwenrt::jinja
