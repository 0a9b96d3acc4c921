#include "cli/line_editor.h"

#include <histedit.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <new>

#include "cli/keyboard.h"
#include "common/console.h"

namespace qwenrt::tools {
namespace {

constexpr int history_size = 1000;

unsigned char insert_paste(EditLine* editor, int /*key*/) {
    constexpr std::wstring_view end_mark = L"\x1b[201~";
    std::wstring text;
    wchar_t previous = 0;
    for (wchar_t letter = 0; !text.ends_with(end_mark); previous = letter) {
        if (el_wgetc(editor, &letter) != 1) return CC_ERROR;
        // libedit has the terminal swap CR and LF, so a CRLF arrives in reverse.
        if (letter != L'\r' || previous != L'\n') text += letter == L'\r' ? L'\n' : letter;
    }
    text.resize(text.size() - end_mark.size());
    el_winsertstr(editor, text.c_str());
    return CC_REFRESH;
}

// libedit types the tail of any escape sequence that it does not know into the line.
void bind_keys(EditLine* editor) {
    const auto bind = [&](const std::string& keys, const char* command) {
        el_set(editor, EL_BIND, keys.c_str(), command, nullptr);
    };
    for (const std::string modifier : {"", ";2", ";3", ";4", ";5", ";6", ";7", ";8"}) {
        // Insert, Page Up, Page Down and the function keys do nothing.
        for (int key = 1; key <= 24; ++key) bind(fmt::format("\\e[{}{}~", key, modifier), "ed-ignore");
        bind("\\e[3" + modifier + "~", modifier.empty() ? "ed-delete-next-char" : "em-delete-next-word");
        if (modifier.empty()) continue;
        const std::string start = "\\e[1" + modifier;
        bind(start + "A", "ed-prev-history");
        bind(start + "B", "ed-next-history");
        bind(start + "C", "em-next-word");
        bind(start + "D", "ed-prev-word");
        bind(start + "H", "ed-move-to-beg");
        bind(start + "F", "ed-move-to-end");
    }
    bind("\\e[1~", "ed-move-to-beg");
    bind("\\e[4~", "ed-move-to-end");
    bind("\\e[200~", "paste");
    bind("^W", "ed-delete-prev-word");
    bind("^I", "ed-insert");
}

char* current_prompt(EditLine* editor) {
    void* prompt = nullptr;
    el_get(editor, EL_CLIENTDATA, &prompt);
    return static_cast<std::string*>(prompt)->data();
}

struct TypedLine {
    const char* text = nullptr;
    bool interrupted = false;
};

TypedLine read_line(EditLine* editor) {
    const Keyboard keyboard(editor);
    int count = 0;
    const char* text = el_gets(editor, &count);
    return {text, count < 0 && errno == EINTR};
}

}  // namespace

struct LineEditor::Impl {
    std::unique_ptr<History, void (*)(History*)> entries{history_init(), history_end};
    std::unique_ptr<EditLine, void (*)(EditLine*)> editor{el_init("qwen-cli", stdin, stderr, stderr), el_end};
    std::string prompt;
};

LineEditor::LineEditor() {
    // libedit counts characters and columns by the locale. Our text is UTF-8, whatever LANG says.
    std::setlocale(LC_CTYPE, "C.UTF-8");
    impl_ = std::make_unique<Impl>();
    if (!impl_->entries || !impl_->editor) throw std::bad_alloc();

    HistEvent event{};
    history(impl_->entries.get(), &event, H_SETSIZE, history_size);
    history(impl_->entries.get(), &event, H_SETUNIQUE, 1);

    EditLine* editor = impl_->editor.get();
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, impl_->entries.get());
    el_set(editor, EL_CLIENTDATA, &impl_->prompt);
    el_set(editor, EL_PROMPT, current_prompt);
    el_wset(editor, EL_ADDFN, L"paste", L"Insert pasted text", insert_paste);
    bind_keys(editor);
    el_source(editor, nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read_message() {
    std::string message;
    while (true) {
        impl_->prompt = message.empty() ? "> " : ". ";
        const TypedLine line = read_line(impl_->editor.get());
        if (line.text == nullptr) {
            write_status("\n");
            if (!line.interrupted) return std::nullopt;
            notice("{}", dimmed("[Ctrl-D or /exit leaves]"));
            message.clear();
            continue;
        }
        message += line.text;
        if (message.ends_with('\n')) message.pop_back();
        if (!message.ends_with('\\')) break;
        message.back() = '\n';
    }
    HistEvent event{};
    if (!message.empty()) history(impl_->entries.get(), &event, H_ENTER, message.c_str());
    return message;
}

}  // namespace qwenrt::tools
