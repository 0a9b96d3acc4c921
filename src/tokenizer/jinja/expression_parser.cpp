// Recursive descent, from the loosest operator to the tightest.
#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "tokenizer/jinja/limits.h"
#include "tokenizer/jinja/parser.h"

namespace qwenrt::jinja {
namespace {

using ExpressionKind = Expression::Kind;

// A chain such as a + b + c deepens the tree without recursing here, so the depth is counted as it grows.
void attach(Expression& parent, Expression operand) {
    parent.depth = std::max(parent.depth, operand.depth + 1);
    if (parent.depth > max_depth) reject("an expression is deeper than the limit of {}", max_depth);
    parent.operands.push_back(std::move(operand));
}

template <class... Operands>
Expression node(ExpressionKind kind, std::string_view name, Operands... operands) {
    Expression expression{.kind = kind, .name = std::string(name)};
    (attach(expression, std::move(operands)), ...);
    return expression;
}

Expression literal(Value value) { return {.value = std::move(value)}; }

template <class Number>
Value parse_number(const std::string& text) {
    Number number{};
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
        reject("the number {} is out of range", text);
    }
    return number;
}

class ExpressionParser {
public:
    explicit ExpressionParser(Cursor& cursor) : in_(&cursor) {}

    Expression tuple(bool with_conditional) {
        Expression first = with_conditional ? conditional() : disjunction();
        if (!in_->at(",")) return first;
        Expression items = node(ExpressionKind::tuple, "", std::move(first));
        while (in_->accept(",") && !in_->at(")") && in_->peek().kind != Lexeme::Kind::tag_end) {
            attach(items, with_conditional ? conditional() : disjunction());
        }
        return items;
    }

    Expression conditional() {
        const DepthGuard guard(nesting_, max_nesting);
        Expression value = disjunction();
        while (in_->accept("if")) {
            Expression condition = disjunction();
            Expression otherwise = in_->accept("else") ? conditional() : literal(Undefined{"else"});
            value = node(ExpressionKind::conditional, "", std::move(condition), std::move(value), std::move(otherwise));
        }
        return value;
    }

private:
    using Level = Expression (ExpressionParser::*)();
    using Words = std::initializer_list<std::string_view>;

    [[nodiscard]] bool at_any(Words words) const {
        return std::ranges::any_of(words, [this](std::string_view word) { return in_->at(word); });
    }

    Expression left_to_right(ExpressionKind kind, Words symbols, Level operand) {
        Expression left = (this->*operand)();
        while (at_any(symbols)) {
            const std::string& symbol = in_->take().text;
            left = node(kind, symbol, std::move(left), (this->*operand)());
        }
        return left;
    }

    Expression disjunction() {
        return left_to_right(ExpressionKind::logical_or, {"or"}, &ExpressionParser::conjunction);
    }
    Expression conjunction() {
        return left_to_right(ExpressionKind::logical_and, {"and"}, &ExpressionParser::negation);
    }

    Expression negation() {
        if (!in_->accept("not")) return comparison();
        const DepthGuard guard(nesting_, max_nesting);
        return node(ExpressionKind::logical_not, "", negation());
    }

    Expression comparison() {
        Expression chain = node(ExpressionKind::comparison, "", sum());
        while (at_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (in_->at("not") && in_->at("in", 1))) {
            const bool negated = in_->accept("not");
            chain.labels.push_back((negated ? "not " : "") + in_->take().text);
            attach(chain, sum());
        }
        return chain.labels.empty() ? std::move(chain.operands[0]) : std::move(chain);
    }

    Expression sum() { return left_to_right(ExpressionKind::arithmetic, {"+", "-"}, &ExpressionParser::concatenation); }
    Expression concatenation() { return left_to_right(ExpressionKind::arithmetic, {"~"}, &ExpressionParser::product); }
    Expression product() {
        return left_to_right(ExpressionKind::arithmetic, {"*", "/", "//", "%"}, &ExpressionParser::power);
    }
    Expression power() { return left_to_right(ExpressionKind::arithmetic, {"**"}, &ExpressionParser::filtered); }

    Expression filtered() {
        Expression value = signed_value();
        while (at_any({"|", "is"})) {
            value = in_->take().text == "|" ? filter(std::move(value)) : test(std::move(value));
        }
        return value;
    }

    Expression filter(Expression subject) {
        Expression result =
            node(ExpressionKind::filter, in_->expect(Lexeme::Kind::name, "a filter"), std::move(subject));
        if (in_->accept("(")) arguments(result);
        return result;
    }

    Expression test(Expression subject) {
        const bool negated = in_->accept("not");
        Expression result = node(ExpressionKind::test, in_->expect(Lexeme::Kind::name, "a test"), std::move(subject));
        const Lexeme::Kind next = in_->peek().kind;
        const bool at_value = next == Lexeme::Kind::name || next == Lexeme::Kind::string ||
                              next == Lexeme::Kind::number || at_any({"[", "{"});
        if (in_->accept("(")) {
            arguments(result);
        } else if (at_value && !at_any({"and", "or", "else"})) {
            attach(result, postfixed());  // as in "is divisibleby 3"
        }
        return negated ? node(ExpressionKind::logical_not, "", std::move(result)) : std::move(result);
    }

    Expression signed_value() {
        if (!at_any({"-", "+"})) return postfixed();
        const DepthGuard guard(nesting_, max_nesting);
        const std::string& sign = in_->take().text;
        return node(ExpressionKind::arithmetic, sign, literal(std::int64_t{0}), signed_value());
    }

    Expression postfixed() {
        Expression value = primary();
        while (at_any({".", "[", "("})) {
            const std::string& symbol = in_->take().text;
            value = symbol == "."   ? member(std::move(value))
                    : symbol == "[" ? subscript(std::move(value))
                                    : call(node(ExpressionKind::call, "", std::move(value)));
        }
        return value;
    }

    Expression member(Expression object) {
        if (in_->peek().kind == Lexeme::Kind::number)
            return node(ExpressionKind::item, "", std::move(object), primary());
        const std::string& name = in_->expect(Lexeme::Kind::name, "an attribute");
        if (in_->accept("(")) return call(node(ExpressionKind::method, name, std::move(object)));
        return node(ExpressionKind::attribute, name, std::move(object));
    }

    Expression subscript(Expression object) {
        const auto bound = [this] { return at_any({":", "]"}) ? literal(None{}) : conditional(); };
        if (in_->at("]")) in_->reject_next("an index");
        Expression result = node(ExpressionKind::item, "", std::move(object), bound());
        if (in_->accept(":")) {
            result.kind = ExpressionKind::slice;
            attach(result, bound());
            attach(result, in_->accept(":") ? bound() : literal(None{}));
        }
        in_->expect("]");
        return result;
    }

    template <class ParseItem>
    void items_until(std::string_view closing, ParseItem parse_item) {
        while (!in_->accept(closing)) {
            parse_item();
            if (!in_->at(closing) && !in_->accept(",")) in_->reject_next(fmt::format("',' or '{}'", closing));
        }
    }

    Expression call(Expression callee) {
        arguments(callee);
        return callee;
    }

    void arguments(Expression& callee) {
        items_until(")", [&] {
            if (at_any({"*", "**"})) reject("unpacking arguments with '{}' is not supported", in_->peek().text);
            if (in_->peek().kind == Lexeme::Kind::name && in_->at("=", 1)) {
                callee.labels.push_back(in_->take().text);
                in_->take();
            } else if (!callee.labels.empty()) {
                in_->reject_next("a keyword argument");
            }
            attach(callee, conditional());
        });
    }

    Expression primary() {
        switch (in_->peek().kind) {
            case Lexeme::Kind::name:
                return named(in_->take().text);
            case Lexeme::Kind::string:
                return string();
            case Lexeme::Kind::number: {
                const std::string& text = in_->take().text;
                const bool is_float = text.find_first_of(".eE") != std::string::npos;
                return literal(is_float ? parse_number<double>(text) : parse_number<std::int64_t>(text));
            }
            default:
                return bracketed();
        }
    }

    static Expression named(const std::string& name) {
        if (name == "true" || name == "True") return literal(true);
        if (name == "false" || name == "False") return literal(false);
        if (name == "none" || name == "None") return literal(None{});
        return node(ExpressionKind::variable, name);
    }

    Expression string() {
        Text text;
        while (in_->peek().kind == Lexeme::Kind::string) text.append(in_->take().text);
        return literal(std::move(text));
    }

    Expression bracketed() {
        Expression result;
        if (in_->accept("(")) {
            result = in_->at(")") ? node(ExpressionKind::tuple, "") : tuple(true);
            in_->expect(")");
        } else if (in_->accept("[")) {
            result.kind = ExpressionKind::list;
            items_until("]", [&] { attach(result, conditional()); });
        } else if (in_->accept("{")) {
            result.kind = ExpressionKind::dict;
            items_until("}", [&] {
                attach(result, conditional());
                in_->expect(":");
                attach(result, conditional());
            });
        } else {
            in_->reject_next("a value");
        }
        return result;
    }

    Cursor* in_;
    int nesting_ = 0;
};

}  // namespace

Expression parse_expression(Cursor& cursor) { return ExpressionParser(cursor).conditional(); }
Expression parse_tuple(Cursor& cursor, bool with_conditional) {
    return ExpressionParser(cursor).tuple(with_conditional);
}

}  // namespace qwenrt::jinja
