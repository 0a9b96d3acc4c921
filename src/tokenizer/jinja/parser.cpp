#include "tokenizer/jinja/parser.h"

#include <algorithm>
#include <initializer_list>

#include "tokenizer/jinja/limits.h"

namespace qwenrt::jinja {
namespace {

using StatementKind = Statement::Kind;

class StatementParser {
public:
    explicit StatementParser(Cursor& cursor) : in_(&cursor) {}

    // Stops before the name of the first of `closers`, or with none of them, at the end of the template.
    Block block(std::initializer_list<std::string_view> closers) {
        const DepthGuard guard(nesting_, max_nesting);
        Block statements;
        while (in_->peek().kind != Lexeme::Kind::end) {
            const Lexeme& opening = in_->take();
            const auto is_next = [this](std::string_view name) { return in_->at(name); };
            if (opening.kind == Lexeme::Kind::block_begin && std::ranges::any_of(closers, is_next)) return statements;
            statements.push_back(statement(opening));
            statements.back().line = opening.line;
        }
        if (closers.size() > 0) in_->reject_next(fmt::format("'{}'", *closers.begin()));
        return statements;
    }

private:
    Statement statement(const Lexeme& opening) {
        Statement result;
        if (opening.kind == Lexeme::Kind::data) {
            result.expressions.push_back({.value = Text(opening.text)});
            return result;
        }
        if (opening.kind == Lexeme::Kind::output_begin) {
            result.expressions.push_back(parse_tuple(*in_, true));
        } else {
            result = tag(in_->expect(Lexeme::Kind::name, "a tag"));
        }
        end_tag();
        return result;
    }

    Statement tag(const std::string& name) {
        if (name == "if") return branch();
        if (name == "for") return loop();
        if (name == "set") return assignment();
        if (name == "macro") return macro();
        if (name == "generation") return generation();
        if (name == "break" || name == "continue") {
            if (!in_loop_) reject("'{}' is outside a loop", name);
            return {.kind = name == "break" ? StatementKind::loop_break : StatementKind::loop_continue};
        }
        if (name.starts_with("end") || name == "else" || name == "elif") reject("'{}' is out of place", name);
        reject("the tag '{}' is not supported", name);
    }

    void end_tag() { in_->expect(Lexeme::Kind::tag_end, "the end of the tag"); }
    const std::string& name() { return in_->expect(Lexeme::Kind::name, "a name"); }

    Block body(std::initializer_list<std::string_view> closers) {
        in_->accept(":");
        end_tag();
        return block(closers);
    }

    // A body with variables of its own.
    Block inner_body(std::initializer_list<std::string_view> closers, bool is_loop) {
        const bool was_in_loop = std::exchange(in_loop_, is_loop);
        const bool was_at_top = std::exchange(at_top_, false);
        Block statements = body(closers);
        in_loop_ = was_in_loop;
        at_top_ = was_at_top;
        return statements;
    }

    Statement branch() {
        Statement result{.kind = StatementKind::branch};
        do {
            result.expressions.push_back(parse_tuple(*in_, false));
            result.blocks.push_back(body({"endif", "elif", "else"}));
        } while (in_->accept("elif"));
        if (in_->accept("else")) result.blocks.push_back(body({"endif"}));
        in_->expect("endif");
        return result;
    }

    std::vector<std::string> targets() {
        const bool bracketed = in_->accept("(");
        std::vector<std::string> names = {name()};
        while (in_->accept(",")) names.push_back(name());
        if (bracketed) in_->expect(")");
        return names;
    }

    Statement loop() {
        Statement result{.kind = StatementKind::loop, .names = targets()};
        in_->expect("in");
        result.expressions.push_back(parse_tuple(*in_, false));
        if (in_->accept("if")) result.expressions.push_back(parse_expression(*in_));
        if (in_->at("recursive")) reject("a recursive loop is not supported");
        result.blocks.push_back(inner_body({"endfor", "else"}, true));
        result.blocks.push_back(in_->accept("else") ? inner_body({"endfor"}, false) : Block());
        in_->expect("endfor");
        return result;
    }

    Statement assignment() {
        Statement result{.kind = StatementKind::assign, .names = targets()};
        if (result.names.size() == 1 && in_->accept(".")) {
            result.kind = StatementKind::assign_member;
            result.names.push_back(name());
        }
        if (in_->accept("=")) {
            result.expressions.push_back(parse_tuple(*in_, true));
        } else {
            if (in_->at("|")) reject("a filter on a 'set' block is not supported");
            result.blocks.push_back(inner_body({"endset"}, false));
            in_->expect("endset");
        }
        return result;
    }

    Statement macro() {
        if (!at_top_) reject("a macro inside a loop, a macro or a 'set' block is not supported");
        Statement result{.kind = StatementKind::macro, .names = {name()}};
        in_->expect("(");
        while (!in_->accept(")")) {
            if (!result.expressions.empty()) in_->expect(",");
            const std::string& parameter = result.names.emplace_back(name());
            result.expressions.push_back(in_->accept("=") ? parse_expression(*in_)
                                                          : Expression{.value = Undefined{String(parameter)}});
        }
        result.blocks.push_back(inner_body({"endmacro"}, false));
        in_->expect("endmacro");
        return result;
    }

    // transformers' mark around the assistant's text, for training. It renders as a branch with only an else.
    Statement generation() {
        Statement result{.kind = StatementKind::branch};
        result.blocks.push_back(body({"endgeneration"}));
        in_->expect("endgeneration");
        return result;
    }

    Cursor* in_;
    int nesting_ = 0;
    bool in_loop_ = false;
    bool at_top_ = true;
};

}  // namespace

const Lexeme& Cursor::peek(std::size_t ahead) const {
    return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& Cursor::take() {
    const Lexeme& lexeme = peek();
    *line_ = lexeme.line;
    ++position_;
    return lexeme;
}

bool Cursor::at(std::string_view word, std::size_t ahead) const {
    const Lexeme& lexeme = peek(ahead);
    return (lexeme.kind == Lexeme::Kind::name || lexeme.kind == Lexeme::Kind::symbol) && lexeme.text == word;
}

bool Cursor::accept(std::string_view word) {
    if (!at(word)) return false;
    take();
    return true;
}

void Cursor::expect(std::string_view word) {
    if (!accept(word)) reject_next(fmt::format("'{}'", word));
}

const std::string& Cursor::expect(Lexeme::Kind kind, std::string_view description) {
    if (peek().kind != kind) reject_next(description);
    return take().text;
}

void Cursor::reject_next(std::string_view expected) {
    const Lexeme& found = take();
    reject("expected {}, but found {}", expected,
           found.kind == Lexeme::Kind::end ? found.text : "'" + found.text + "'");
}

Block parse_template(Cursor& cursor) { return StatementParser(cursor).block({}); }

}  // namespace qwenrt::jinja
