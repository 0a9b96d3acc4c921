// Which endpoint gets which token. No request is made.
#include "core/hub/settings.h"
#include "core/model/models.h"

namespace qwenrt::test {
namespace {

hub::AccessToken token_for(const char* endpoint) {
    const ScopedVariable chosen("HF_ENDPOINT", endpoint);
    return hub::Settings::from_environment().token;
}

struct SavedLogin {
    SavedLogin() { home.write("token", "\uFEFFhf_saved\r\n"); }

    TempFolder home;
    ScopedVariable home_variable{"HF_HOME", home.path().c_str()};
    ScopedVariable no_token{"HF_TOKEN", ""};
    ScopedVariable no_older_token{"HUGGING_FACE_HUB_TOKEN", ""};
    ScopedVariable no_path{"HF_TOKEN_PATH", ""};
    ScopedVariable no_ban{"HF_HUB_DISABLE_IMPLICIT_TOKEN", ""};
};

TEST_CASE("a saved token is for the public hub alone") {
    const SavedLogin login;
    const auto check = [](const std::string& token) {
        for (const char* hub : {"", "https://HuggingFace.co:443/"}) CHECK(token_for(hub).value == token);
        for (const char* other :
             {"https://mirror.test", "http://huggingface.co", "https://huggingface.co:444",
              "https://huggingface.co.test", "https://huggingface.co@mirror.test", "http://127.0.0.1"}) {
            CHECK(token_for(other).value.empty());
        }
    };
    check("hf_saved");
    const ScopedVariable moved("HF_TOKEN_PATH", login.home.write("moved", "hf_moved").c_str());
    check("hf_moved");
    const ScopedVariable older("HUGGING_FACE_HUB_TOKEN", "hf_old");
    check("hf_old");
    const ScopedVariable ban("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
    check("");
}

TEST_CASE("HF_TOKEN travels in the clear only on loopback") {
    const SavedLogin login;
    const ScopedVariable token("HF_TOKEN", "hf_a");
    for (const char* safe : {"", "https://mirror.test", "http://LocalHost:1", "http://127.0.0.2", "http://[::1]:1"}) {
        CHECK(token_for(safe).value == "hf_a");
    }
    for (const char* open : {"http://mirror.test", "http://huggingface.co", "http://192.0.2.1", "http://127.0.0.1.test",
                             "http://localhost.test", "http://127.0.0.1@mirror.test"}) {
        CHECK(token_for(open).value.empty());
        CHECK_THAT(token_for(open).withheld, ContainsSubstring("HF_TOKEN is not sent"));
    }
}

}  // namespace
}  // namespace qwenrt::test
