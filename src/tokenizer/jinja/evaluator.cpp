#include "tokenizer/jinja/evaluator.h"

#include <algorithm>
#include <bit>
#include <span>

#include "tokenizer/jinja/builtins.h"
#include "tokenizer/jinja/operators.h"
#include "tokenizer/jinja/printing.h"

namespace qwenrt::jinja {
namespace {

// Each pass of a loop has its own, so a plain `set` there lasts one pass.
struct Scope {
    const Scope* outer = nullptr;
    Variables variables = {};

    [[nodiscard]] Value find(const std::string& name, Budget& budget) const {
        budget.spend(name.size() + (8 * std::bit_width(variables.size())));
        if (const auto found = variables.find(name); found != variables.end()) return found->second;
        if (outer != nullptr) return outer->find(name, budget);
        return has_function(name) ? Value(Function{String(name)}) : Value(Undefined{String(name)});
    }
};

enum class Flow { next, loop_break, loop_continue };

class Evaluator {
public:
    Evaluator(const Variables& variables, std::size_t input_bytes, int& line)
        : top_{.variables = variables}, budget_(input_bytes), line_(&line) {}

    Text run(const Block& block) { return capture(block, top_); }

private:
    Text capture(const Block& block, Scope& scope) {
        Text output;
        execute(block, scope, output);
        return output;
    }

    Flow execute(const Block& block, Scope& scope, Text& output) {
        const DepthGuard guard(depth_, max_depth);
        for (const Statement& statement : block) {
            *line_ = statement.line;
            budget_.step();
            if (const Flow flow = execute(statement, scope, output); flow != Flow::next) return flow;
        }
        return Flow::next;
    }

    Flow execute(const Statement& statement, Scope& scope, Text& output) {
        using Kind = Statement::Kind;
        switch (statement.kind) {
            case Kind::output:
                append_text(output, evaluate(statement.expressions[0], scope), budget_);
                break;
            case Kind::branch:
                return execute_branch(statement, scope, output);
            case Kind::loop:
                execute_loop(statement, scope, output);
                break;
            case Kind::assign:
                assign(statement.names, assigned_value(statement, scope), scope);
                break;
            case Kind::assign_member:
                assign_member(statement.names, assigned_value(statement, scope), scope);
                break;
            case Kind::macro:
                scope.variables[statement.names[0]] = Function{String(statement.names[0]), &statement};
                break;
            case Kind::loop_break:
                return Flow::loop_break;
            case Kind::loop_continue:
                return Flow::loop_continue;
        }
        return Flow::next;
    }

    Flow execute_branch(const Statement& branch, Scope& scope, Text& output) {
        for (std::size_t i = 0; i < branch.blocks.size(); ++i) {
            if (i == branch.expressions.size() || evaluate(branch.expressions[i], scope).truthy()) {
                return execute(branch.blocks[i], scope, output);
            }
        }
        return Flow::next;
    }

    std::shared_ptr<const List> loop_items(const Statement& loop, const Scope& scope) {
        auto all = items_of(evaluate(loop.expressions[0], scope), budget_);
        if (loop.expressions.size() == 1) return all;
        Values kept;
        for (const Value& item : all->items) {
            Scope inner{&scope};
            assign(loop.names, item, inner);
            if (evaluate(loop.expressions[1], inner).truthy()) kept.push_back(item);
        }
        return items_of(std::move(kept), budget_);
    }

    void execute_loop(const Statement& loop, const Scope& scope, Text& output) {
        const auto list = loop_items(loop, scope);
        bool finished_a_pass = false;
        for (std::size_t index = 0; index < list->items.size(); ++index) {
            budget_.step();
            Scope inner{&scope};
            inner.variables["loop"] = Loop{list, index};
            assign(loop.names, list->items[index], inner);
            const Flow flow = execute(loop.blocks[0], inner, output);
            if (flow == Flow::loop_break) break;
            finished_a_pass = finished_a_pass || flow == Flow::next;
        }
        Scope inner{&scope};
        if (!finished_a_pass) execute(loop.blocks[1], inner, output);
    }

    Value assigned_value(const Statement& assignment, const Scope& scope) {
        if (assignment.blocks.empty()) return evaluate(assignment.expressions[0], scope);
        Scope inner{&scope};
        return capture(assignment.blocks[0], inner);
    }

    void assign(const std::vector<std::string>& names, const Value& value, Scope& scope) {
        const auto parts = names.size() > 1 ? items_of(value, budget_) : nullptr;
        if (parts && parts->items.size() != names.size()) {
            reject("cannot unpack {} values into {} names", parts->items.size(), names.size());
        }
        for (std::size_t i = 0; i < names.size(); ++i) {
            budget_.step();
            scope.variables[names[i]] = parts ? parts->items[i] : value;
        }
    }

    void assign_member(const std::vector<std::string>& names, const Value& value, const Scope& scope) {
        const Value owner = scope.find(names[0], budget_);
        if (!owner.is<Namespace>()) reject("cannot set '{}' on {}: it is no namespace", names[1], owner.describe());
        require_storable(value);
        (**owner.get<Namespace>())[names[1]] = value;
    }

    Value evaluate(const Expression& expression, const Scope& scope) {
        using Kind = Expression::Kind;
        const DepthGuard guard(depth_, max_depth);
        budget_.step();
        if (expression.kind == Kind::literal) return expression.value;
        if (expression.kind == Kind::variable) return scope.find(expression.name, budget_);
        if (expression.kind == Kind::list || expression.kind == Kind::tuple || expression.kind == Kind::dict) {
            return make_container(expression.kind, evaluate_all(expression.operands, scope));
        }
        return apply(expression, evaluate(expression.operands[0], scope), scope);
    }

    Values evaluate_all(std::span<const Expression> expressions, const Scope& scope) {
        Values values;
        for (const Expression& expression : expressions) values.push_back(evaluate(expression, scope));
        return values;
    }

    Value make_container(Expression::Kind kind, Values values) {
        budget_.spend(2 * sizeof(Value), values.size() + 1);
        if (kind != Expression::Kind::dict) {
            return {std::move(values), kind == Expression::Kind::tuple ? ListKind::tuple : ListKind::list};
        }
        Dict dict;
        for (std::size_t i = 0; i < values.size(); i += 2) {
            budget_.spend(values[i].weight());
            dict.set(values[i], values[i + 1]);
        }
        return dict;
    }

    // An operation whose first operand has been evaluated.
    Value apply(const Expression& expression, const Value& first, const Scope& scope) {
        using Kind = Expression::Kind;
        const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
        switch (expression.kind) {
            case Kind::attribute:
                return get_attribute(first, expression.name);
            case Kind::item:
                return get_item(first, operand(1), budget_);
            case Kind::slice:
                return get_slice(first, operand(1), operand(2), operand(3), budget_);
            case Kind::arithmetic:
                return calculate(expression.name, first, operand(1), budget_);
            case Kind::comparison:
                return compare_chain(expression, first, scope);
            case Kind::logical_not:
                return !first.truthy();
            case Kind::logical_and:
                return first.truthy() ? operand(1) : first;
            case Kind::logical_or:
                return first.truthy() ? first : operand(1);
            case Kind::conditional:
                return operand(first.truthy() ? 1 : 2);
            default:
                return invoke(expression, first, evaluate_arguments(expression, scope));
        }
    }

    bool compare_chain(const Expression& chain, Value left, const Scope& scope) {
        for (std::size_t i = 0; i < chain.labels.size(); ++i) {
            Value right = evaluate(chain.operands[i + 1], scope);
            if (!compare(chain.labels[i], left, right, budget_)) return false;
            left = std::move(right);
        }
        return true;
    }

    Arguments evaluate_arguments(const Expression& call, const Scope& scope) {
        const std::size_t first_keyword = call.operands.size() - call.labels.size();
        Arguments arguments{evaluate_all(std::span(call.operands).subspan(1, first_keyword - 1), scope)};
        for (std::size_t i = 0; i < call.labels.size(); ++i) {
            arguments.keywords.emplace_back(call.labels[i], evaluate(call.operands[first_keyword + i], scope));
        }
        return arguments;
    }

    Value invoke(const Expression& expression, const Value& subject, const Arguments& arguments) {
        const Call call{expression.name, subject, arguments, budget_};
        if (expression.kind == Expression::Kind::filter) return apply_filter(call);
        if (expression.kind == Expression::Kind::test) return apply_test(call);
        if (expression.kind == Expression::Kind::method) return call_method(call);
        if (const auto* undefined = subject.get<Undefined>())
            reject("the function '{}' is not supported", undefined->name);
        const auto* function = subject.get<Function>();
        if (function == nullptr) reject("cannot call {}", subject.describe());
        if (function->macro != nullptr) return call_macro(*function->macro, arguments);
        return call_function({function->name, subject, arguments, budget_});
    }

    Value call_macro(const Statement& macro, const Arguments& arguments) {
        const std::span parameters = std::span(macro.names).subspan(1);
        if (arguments.positional.size() > parameters.size()) reject("too many arguments for {}", macro.names[0]);
        budget_.spend(sizeof(Value), parameters.size());
        Scope inner{&top_};
        for (std::size_t i = 0; i < arguments.positional.size(); ++i) {
            inner.variables[parameters[i]] = arguments.positional[i];
        }
        for (const auto& [name, value] : arguments.keywords) {
            budget_.spend(name.size(), parameters.size());
            if (std::ranges::count(parameters, name) == 0) reject("{} has no parameter '{}'", macro.names[0], name);
            inner.variables[name] = value;
        }
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            if (inner.variables.contains(parameters[i])) continue;
            inner.variables[parameters[i]] = evaluate(macro.expressions[i], inner);
        }
        const int calling_line = *line_;
        Text output = capture(macro.blocks[0], inner);
        *line_ = calling_line;
        return output;
    }

    Scope top_;
    Budget budget_;
    int* line_;
    int depth_ = 0;
};

}  // namespace

Text evaluate_template(const Block& block, const Variables& variables, int& line) {
    std::size_t input_bytes = 0;
    for (const auto& variable : variables) input_bytes += variable.second.weight();
    return Evaluator(variables, input_bytes, line).run(block);
}

}  // namespace qwenrt::jinja
