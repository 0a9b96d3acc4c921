#include "core/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>

#include "core/base/ascii.h"
#include "core/hub/names.h"
#include "core/hub/url.h"

namespace qwenrt::hub {
namespace {

using Clock = std::chrono::steady_clock;
using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

constexpr std::chrono::seconds contact_limit{10};

// The state of one request, which libcurl's callbacks share.
struct Transfer {
    CURL* curl;
    const Request& request;
    const Caller& caller;
    std::chrono::seconds stall_limit;
    Response response = {};
    Clock::time_point last_heard = Clock::now();
    std::exception_ptr failure = {};

    // No exception may pass through libcurl.
    template <class Work>
    bool guarded(Work work) noexcept {
        try {
            work();
        } catch (...) {
            failure = std::current_exception();
        }
        return !failure;
    }

    void read_head() {
        if (response.status != 0) return;
        long status = 0;
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        response.status = static_cast<int>(status);
        response.url = request.url;
        for (curl_header* h = nullptr; (h = curl_easy_nextheader(curl, CURLH_HEADER, -1, h)) != nullptr;) {
            const auto [entry, is_first] = response.headers.emplace(ascii_lower(h->name), h->value);
            if (!is_first && entry->first == "ratelimit") entry->second += fmt::format(", {}", h->value);
        }
        curl_off_t seconds = 0;  // from a number or a date
        curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
        response.retry_after = std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
    }

    void receive(std::string_view bytes) {
        caller.check_stop();
        read_head();
        // The text of an error or a redirect is dropped, and does not count as a sign of life.
        if (!response.succeeded()) return;
        request.sink(response, bytes);
        last_heard = Clock::now();
    }

    void watch() const {
        caller.check_stop();
        if (Clock::now() - last_heard > stall_limit) {
            throw Interruption{fmt::format("{} sent nothing for {} s", origin_of(request.url), stall_limit.count())};
        }
    }
};

std::size_t on_body(char* bytes, std::size_t /*one*/, std::size_t count, void* state) {
    auto& transfer = *static_cast<Transfer*>(state);
    return transfer.guarded([&] { transfer.receive({bytes, count}); }) ? count : CURL_WRITEFUNC_ERROR;
}

// libcurl calls this at least once a second.
int on_tick(void* state, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& transfer = *static_cast<Transfer*>(state);
    return transfer.guarded([&] { transfer.watch(); }) ? 0 : 1;
}

HeaderList request_headers(const Request& request) {
    HeaderList headers(curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
    if (!headers) throw std::bad_alloc();
    const auto add = [&](const std::string& line) {
        if (curl_slist_append(headers.get(), line.c_str()) == nullptr) throw std::bad_alloc();
    };
    if (request.first_byte > 0) add(fmt::format("Range: bytes={}-", request.first_byte));
    if (!request.token.empty()) add(fmt::format("Authorization: Bearer {}", request.token));
    return headers;
}

[[noreturn]] void throw_failure(CURLcode code, std::string_view detail, const std::string& url) {
    if (code == CURLE_OUT_OF_MEMORY) throw std::bad_alloc();
    std::string cause = fmt::format("{}: {}", origin_of(url), detail.empty() ? curl_easy_strerror(code) : detail);
    if (code == CURLE_SSL_CACERT_BADFILE) {
        fail(ErrorCode::network, "{}; check CURL_CA_BUNDLE and SSL_CERT_FILE", cause);
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION) {
        cause += " (behind a proxy with its own certificate, name that file in CURL_CA_BUNDLE)";
    }
    throw Interruption{cause};
}

CURL* new_handle() {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started != CURLE_OK) fail(ErrorCode::network, "libcurl cannot start: {}", curl_easy_strerror(started));
    CURL* curl = curl_easy_init();
    if (curl == nullptr) throw std::bad_alloc();
    return curl;
}

void configure(Transfer& transfer, const Settings& settings) {
    CURL* curl = transfer.curl;
    const auto set_text = [&](CURLoption option, const std::string& text) {
        if (curl_easy_setopt(curl, option, text.c_str()) == CURLE_OUT_OF_MEMORY) throw std::bad_alloc();
    };
    set_text(CURLOPT_URL, transfer.request.url);
    curl_easy_setopt(curl, CURLOPT_NOBODY, transfer.request.sink ? 0L : 1L);
    set_text(CURLOPT_PROTOCOLS_STR, "http,https");
    set_text(CURLOPT_USERAGENT, "qwenrt");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(contact_limit.count()));
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // or a hanging name lookup outlasts every time limit
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L * 1024);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
    if (!settings.ca_bundle.empty()) set_text(CURLOPT_CAINFO, settings.ca_bundle);
    // A token travels in the clear only to this computer, and a proxy would carry it off.
    if (!transfer.request.token.empty() && !is_encrypted(transfer.request.url)) set_text(CURLOPT_NOPROXY, "*");
}

}  // namespace

std::string Response::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string() : found->second;
}

HttpClient::HttpClient(const Settings& settings, const Caller& caller)
    : settings_(settings), caller_(caller), curl_(new_handle(), curl_easy_cleanup) {}

Response HttpClient::send(const Request& request) {
    CURL* curl = curl_.get();
    // However long the user allows a slow download to pause, a hub that never answers is reported soon.
    Transfer transfer{curl, request, caller_,
                      has_answered_ ? settings_.stall_limit : std::min(settings_.stall_limit, contact_limit)};
    const HeaderList headers = request_headers(request);
    std::array<char, CURL_ERROR_SIZE> detail{};
    // libcurl must not keep pointers to this frame.
    const std::unique_ptr<CURL, decltype(&curl_easy_reset)> reset(curl, curl_easy_reset);
    configure(transfer, settings_);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());

    const CURLcode code = curl_easy_perform(curl);
    transfer.read_head();
    const char* redirect = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) transfer.response.redirect = redirect;

    if (transfer.failure) std::rethrow_exception(transfer.failure);
    if (code != CURLE_OK) throw_failure(code, detail.data(), request.url);
    has_answered_ = has_answered_ || transfer.response.succeeded();
    return transfer.response;
}

}  // namespace qwenrt::hub
