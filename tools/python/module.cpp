// qwenrt._native: the library's calls, one for one. The package's logic is in Python.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/model_loading.h"
#include "python/conversions.h"
#include "python/engine.h"
#include "python/waiting.h"
#include "qwenrt/hub.h"
#include "qwenrt/named_options.h"

namespace qwenrt::python {
namespace {

namespace nb = nanobind;

// Before 3.14, Python ends a daemon thread that asks for the GIL during its exit by unwinding the stack, which would
// abort the process. Like later versions, this parks the thread.
class GilRelease {
public:
    GilRelease() = default;
    GilRelease(const GilRelease&) = delete;
    GilRelease& operator=(const GilRelease&) = delete;
    ~GilRelease() {
        try {
            PyEval_RestoreThread(state_);
        } catch (...) {
            while (true) pause();
        }
    }

private:
    PyThreadState* state_ = PyEval_SaveThread();
};

constexpr nb::call_guard<GilRelease> without_gil;

// The values are bytes, since a path need not be UTF-8.
using GivenOptions = std::vector<std::pair<std::string, nb::bytes>>;

struct NamedOptions {
    explicit NamedOptions(const GivenOptions& given) {
        for (const auto& [name, value] : given) all.emplace_back(name, std::string(value.c_str(), value.size()));
    }

    std::vector<NamedOption> all;
};

// Not nanobind's kind of shared_ptr, whose release takes the GIL: the engine's thread may be the last to hold it.
struct SharedQueue {
    std::shared_ptr<ReadyQueue> queue = std::make_shared<ReadyQueue>();
};

// Tokens that the engine will take. A long batch of them would be ten times as large in Python's lists.
struct Prompt {
    Prompt(const AsyncEngine& engine, std::vector<Token> ids) : tokens(std::move(ids)) { engine.check_prompt(tokens); }

    std::vector<Token> tokens;
};

std::vector<Message> read_messages(std::string_view json) {
    std::vector<Message> messages;
    try {
        tools::Parameter document = tools::Parameter::parse(json);
        for (tools::Parameter& entry : document.at("messages").items()) messages.push_back(tools::read_message(entry));
    } catch (const tools::ParameterError& error) {
        throw Error(ErrorCode::invalid_argument, error.what());
    }
    return messages;
}

std::filesystem::path download(const std::string& repository, Monitor& monitor) {
    const auto check = [&](const std::filesystem::path& preview) { tools::require_support(repository, preview); };
    return hub::download(repository, monitor.watching(hub::DownloadOptions{.on_preview = check}));
}

SharedEngine* load(const std::filesystem::path& path, const NamedOptions& model, const NamedOptions& engine,
                   Monitor& monitor) {
    const EngineOptions options = read_engine_options(engine.all);
    return new SharedEngine(Model::load(path, monitor.watching(read_model_options(model.all))), options);
}

RequestOptions prepare(const SharedEngine& self, const NamedOptions& options, const Monitor& monitor) {
    const Model model = self.get()->model();  // so that close() need not wait for a grammar
    return read_request_options(model, options.all, monitor.token());
}

Prompt chat_prompt(const SharedEngine& self, std::string_view json, const RequestOptions& options) {
    const auto engine = self.get();
    return {*engine, engine->model().chat_template().encode(read_messages(json), options.chat)};
}

Prompt token_prompt(const SharedEngine& self, std::vector<Token> tokens) { return {*self.get(), std::move(tokens)}; }

Request* submit(const SharedEngine& self, const Prompt& prompt, const RequestOptions& options, bool result_only) {
    return new Request(result_only, [&](StreamOptions stream) {
        return self.get()->submit(prompt.tokens, options.generate, std::move(stream));
    });
}

Request* embed(const SharedEngine& self, const std::vector<std::string>& texts, const NamedOptions& options) {
    return new Request(true, [&](StreamOptions stream) {
        return self.get()->embed(texts, read_embed_options(options.all), std::move(stream));
    });
}

Request* rerank(const SharedEngine& self, std::string_view query, const std::vector<std::string>& documents,
                const NamedOptions& options) {
    return new Request(true, [&](StreamOptions stream) {
        return self.get()->rerank(query, documents, read_rerank_options(options.all), std::move(stream));
    });
}

std::vector<Token> tokenize(const SharedEngine& self, std::string_view text, bool parse_control, bool add_bos) {
    return self.get()->model().tokenizer().encode(text, {.parse_control = parse_control, .add_bos = add_bos});
}

std::string detokenize(const SharedEngine& self, const std::vector<Token>& tokens) {
    return self.get()->model().tokenizer().decode(tokens);
}

std::pair<int, int> count_requests(const SharedEngine& self) {
    const EngineStatus status = self.get()->status();
    return {status.running, status.waiting};
}

nb::object take_progress(Monitor& monitor) {
    const auto position = monitor.take_progress();
    if (!position) return nb::none();
    const auto& [item, done, total] = *position;
    return nb::make_tuple(to_text(item), done, total);
}

nb::list take_log(Monitor& monitor) {
    nb::list lines;
    for (const auto& [level, line] : monitor.take_log()) {
        lines.append(nb::make_tuple(static_cast<int>(level), to_text(line)));
    }
    return lines;
}

nb::object poll_request(Request& request, const SharedQueue& shared) {
    const std::optional<Update> update = request.poll(shared.queue);
    return update ? nb::object(to_dict(*update)) : nb::none();
}

void raise_error(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        const nb::object exception = to_exception(error);
        PyErr_SetObject(exception.type().ptr(), exception.ptr());
    }
}

void bind(nb::module_& module) {
    nb::set_leak_warnings(false);  // a daemon thread keeps what it holds
    nb::register_exception_translator(raise_error);
    Py_AtExit(SharedEngine::close_all);

    nb::class_<NamedOptions>(module, "NamedOptions").def(nb::init<const GivenOptions&>());
    nb::class_<RequestOptions>(module, "RequestOptions");
    nb::class_<Prompt>(module, "Prompt");
    nb::class_<Monitor>(module, "Monitor")
        .def(nb::init<>())
        .def("stop", &Monitor::stop)
        .def("take_progress", take_progress)
        .def("take_log", take_log);
    nb::class_<SharedQueue>(module, "ReadyQueue")
        .def(nb::init<>())
        .def("fileno", [](const SharedQueue& self) { return self.queue->fileno(); })
        .def("take", [](const SharedQueue& self) { return self.queue->take(); });
    nb::class_<Request>(module, "Request")
        .def_prop_ro("id", &Request::id)
        .def("poll", poll_request)
        .def("cancel", &Request::cancel);
    nb::class_<SharedEngine>(module, "Engine")
        .def("info", [](const SharedEngine& self) { return to_dict(self.get()->model()); })
        .def("count_requests", count_requests)
        .def("prepare", prepare, without_gil)
        .def("chat_prompt", chat_prompt, without_gil)
        .def("token_prompt", token_prompt)
        .def("submit", submit)
        .def("embed", embed, without_gil)
        .def("rerank", rerank, without_gil)
        .def("tokenize", tokenize, without_gil)
        .def("detokenize", detokenize, without_gil)
        .def("close", &SharedEngine::close, without_gil);
    module.def("version", version);
    module.def("check_model_options", [](const NamedOptions& options) { read_model_options(options.all); });
    module.def("download", download, without_gil);
    module.def("load", load, without_gil);
}

}  // namespace
}  // namespace qwenrt::python

NB_MODULE(_native, module) { qwenrt::python::bind(module); }
