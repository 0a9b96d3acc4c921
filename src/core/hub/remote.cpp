#include "core/hub/remote.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "core/hub/documents.h"
#include "core/hub/url.h"

namespace qwenrt::hub {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int max_redirects = 10;
constexpr int max_pages = 1000;
constexpr std::size_t max_listing_bytes = 32 << 20;
constexpr std::size_t max_files = 1 << 17;
constexpr int max_retries = 6;
constexpr auto first_pause = 250ms;
constexpr auto longest_pause = 600s;  // the hub counts requests over five minutes
// Until bytes arrive, no try starts later than this. With the 10 s that a try may take, a dead hub fails within 15 s.
constexpr auto last_start = 3s;

std::optional<std::uint64_t> parse_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return number;
}

// From a header such as  "api";r=0;t=20, "pages";r=7;t=90 : the seconds until the quotas that are spent renew.
std::uint64_t rate_limit_seconds(std::string header) {
    std::erase(header, ' ');
    std::optional<std::uint64_t> spent;
    std::optional<std::uint64_t> soonest;
    for (std::size_t start = 0, end = 0; start < header.size(); start = end + 1) {
        end = std::min(header.find(',', start), header.size());
        const std::string quota = header.substr(start, end - start) + ';';
        const std::size_t at = quota.find(";t=");
        if (at == std::string::npos) continue;
        const std::uint64_t seconds = parse_number(quota.substr(at + 3, quota.find(';', at + 1) - at - 3)).value_or(0);
        if (quota.find(";r=0;") != std::string::npos) spent = std::max(spent.value_or(0), seconds);
        soonest = std::min(soonest.value_or(seconds), seconds);
    }
    return spent.value_or(soonest.value_or(0));
}

std::chrono::seconds wait_asked_by(const Response& response) {
    std::uint64_t seconds = response.retry_after.count();
    // Every answer states the quota, also one that fails for another reason.
    if (seconds == 0 && response.status == 429) seconds = rate_limit_seconds(response.header("ratelimit"));
    return std::chrono::seconds(std::min<std::uint64_t>(seconds, 86400));
}

// Empty unless the tag is a checksum: storage servers and redirects have tags of their own.
std::string checksum_in(std::string tag) {
    if (tag.starts_with("W/")) tag.erase(0, 2);
    std::erase(tag, '"');
    return is_sha1(tag) || is_sha256(tag) ? tag : std::string();
}

// The URL after `page`, from a header such as  <URL>; rel="next". Empty on the last page.
std::string next_page(const Response& page) {
    const std::string links = page.header("link");
    const std::size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
    const std::size_t open = links.rfind('<', relation);
    if (relation == std::string::npos || open == std::string::npos) return {};
    std::string next = resolve_url(page.url, links.substr(open + 1, links.find('>', open) - open - 1));
    const std::size_t query = next.find('?');
    if (origin_of(next) == origin_of(page.url) || query == std::string::npos) return next;
    // Mirrors pass on the link to the public hub, which their users cannot reach.
    return page.url.substr(0, page.url.find('?')) + next.substr(query);
}

// A server that ignores Range sends the file from its start.
void prepare_for(const Response& response, AppendFile& partial) {
    if (response.status == 200) {
        partial.clear();
    } else if (!response.header("content-range").starts_with(fmt::format("bytes {}-", partial.size()))) {
        partial.clear();
        throw Interruption{"the server sent another part of the file than was asked for"};
    }
}

}  // namespace

Remote::Remote(const Settings& settings, std::string repository, const Caller& caller)
    : settings_(settings), repository_(std::move(repository)), caller_(caller), http_(settings, caller) {
    if (!settings.token.withheld.empty()) caller.log(LogLevel::warning, settings.token.withheld);
}

Listing Remote::list() {
    Listing listing;
    std::size_t earlier_bytes = 0;
    std::string url = fmt::format("{}/api/models/{}/tree/main?recursive=true", settings_.endpoint, repository_);
    for (int pages = 0; !url.empty(); ++pages) {
        std::string body;
        const auto collect = [&](const Response&, std::string_view bytes) {
            body += bytes;
            if (pages >= max_pages || earlier_bytes + body.size() > max_listing_bytes) {
                give_up(repository_, fmt::format("its file list is longer than {} pages or {} MiB", max_pages,
                                                 max_listing_bytes >> 20));
            }
        };
        retry(repository_, [&] {
            body.clear();
            url = next_page(follow({url, collect}, repository_));
        });
        std::optional<Listing> page = parse_tree_page(body);
        if (!page)
            give_up(repository_, origin_of(settings_.endpoint) + " answered with something other than a list of files");
        listing.merge(*page);
        if (listing.size() > max_files) give_up(repository_, fmt::format("it has more than {} files", max_files));
        earlier_bytes += body.size();
    }
    return listing;
}

RemoteFile Remote::describe(const std::string& revision, const std::string& name) {
    const std::string subject = fmt::format("{} of {}", name, repository_);
    RemoteFile file{.name = name};
    std::optional<std::uint64_t> size;
    // The hub describes a large file in the redirect to its storage, and a small one along the way to it.
    const auto take_notes = [&](const Response& response) {
        if (file.commit.empty()) file.commit = response.header("x-repo-commit");
        if (file.checksum.empty()) file.checksum = checksum_in(response.header("x-linked-etag"));
        if (file.checksum.empty()) file.checksum = checksum_in(response.header("etag"));
        if (!size) size = parse_number(response.header("x-linked-size"));
        if (!size && response.succeeded()) size = parse_number(response.header("content-length"));
        return size && !file.commit.empty() && !file.checksum.empty();
    };
    retry(subject, [&] { follow({file_url(revision, name)}, subject, take_notes); });
    if (!is_sha1(file.commit) || file.checksum.empty() || !size) {
        give_up(subject, origin_of(settings_.endpoint) + " did not give its commit, checksum and size as the hub does");
    }
    file.size = *size;
    return file;
}

void Remote::fetch(const RemoteFile& file, AppendFile& partial, std::uint64_t enough_bytes) {
    struct Enough {};
    const std::string subject = fmt::format("{} of {}", file.name, repository_);
    const auto attempt = [&] {
        if (partial.size() == file.size) return;
        bool is_first_piece = true;
        const auto store = [&](const Response& response, std::string_view bytes) {
            if (std::exchange(is_first_piece, false)) prepare_for(response, partial);
            const std::uint64_t done = partial.size() + bytes.size();
            if (done > file.size) {
                partial.clear();
                give_up(subject, fmt::format("the server sent more than the {} bytes it announced", file.size));
            }
            partial.append(bytes);
            caller_.report({file.name, done, file.size});
            if (done >= enough_bytes) throw Enough{};
        };
        follow({file_url(file.commit, file.name), store, partial.size()}, subject);
        if (partial.size() < file.size) {
            throw Interruption{fmt::format("it ended after {} of {} bytes", partial.size(), file.size)};
        }
    };
    try {
        retry(subject, attempt, [&] { return partial.size(); });
    } catch (const Enough&) {
        // Only an exception ends a transfer early.
    }
}

std::string Remote::file_url(const std::string& revision, const std::string& name) const {
    return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_, revision, url_path(name));
}

Response Remote::send(Request request) {
    if (!is_token_refused_ && origin_of(request.url) == origin_of(settings_.endpoint)) {
        request.token = settings_.token.value;
    }
    Response response = http_.send(request);
    if (response.status != 401 || request.token.empty()) return response;
    is_token_refused_ = true;
    caller_.log(LogLevel::warning, fmt::format("{} refused the token in {}, which may have expired; trying without it",
                                               origin_of(request.url), settings_.token.source));
    request.token = {};
    return http_.send(request);
}

Response Remote::follow(Request request, const std::string& subject,
                        const std::function<bool(const Response&)>& is_enough) {
    for (int redirects = 0; redirects <= max_redirects; ++redirects) {
        Response response = send(request);
        if (!response.succeeded() && response.redirect.empty()) reject(response, subject);
        if ((is_enough && is_enough(response)) || response.succeeded()) return response;
        request.url = response.redirect;
    }
    give_up(subject, fmt::format("it was redirected more than {} times", max_redirects));
}

void Remote::retry(const std::string& subject, const std::function<void()>& attempt,
                   const std::function<std::uint64_t()>& progress) {
    Clock::time_point start = Clock::now();
    const std::uint64_t at_start = progress ? progress() : 0;
    std::uint64_t furthest = at_start;
    for (int retries = 0;; ++retries) {
        try {
            attempt();
            return;
        } catch (const Interruption& interruption) {
            if (progress && progress() > furthest) {
                furthest = progress();
                retries = 0;
            }
            const auto pause =
                std::max<std::chrono::milliseconds>(first_pause * (1 << retries), interruption.retry_after);
            const bool is_alive = furthest > at_start || interruption.retry_after > 0s;
            const bool has_second_chance = retries == 0 && http_.has_answered();
            const bool is_late = !is_alive && !has_second_chance && Clock::now() + pause > start + last_start;
            if (retries == max_retries || pause > longest_pause || is_late) {
                if (!interruption.is_rate_limit) give_up(subject, interruption.cause);
                fail(ErrorCode::network, "cannot download {}: {}; it limits requests, so run the command again later{}",
                     subject, interruption.cause, settings_.token.value.empty() ? ", or set HF_TOKEN" : "");
            }
            caller_.log(is_alive ? LogLevel::info : LogLevel::debug,
                        fmt::format("{}: {}; trying again", subject, interruption.cause));
            caller_.sleep(pause);
            start += interruption.retry_after;
        }
    }
}

std::string Remote::token_advice() const {
    const AccessToken& token = settings_.token;
    if (is_token_refused_) return fmt::format("renew the token in {}", token.source);
    if (!token.value.empty()) return fmt::format("see that the token in {} may read it", token.source);
    return token.withheld.empty() ? "set HF_TOKEN" : "give an https:// HF_ENDPOINT, so that HF_TOKEN is sent";
}

void Remote::reject(const Response& response, const std::string& subject) const {
    constexpr std::array passing{408, 429, 500, 502, 503, 504};
    const std::string answer = fmt::format("{} answered HTTP {}", origin_of(response.url), response.status);
    if (std::ranges::count(passing, response.status) > 0) {
        const std::chrono::seconds wait = wait_asked_by(response);
        throw Interruption{wait == 0s ? answer : fmt::format("{} and asks for a wait of {} s", answer, wait.count()),
                           wait, response.status == 429};
    }
    const std::string reason = response.header("x-error-code");
    if (reason == "GatedRepo") {
        fail(ErrorCode::not_found, "{0} is gated; accept its terms at {1}/{0} and {2}", repository_, public_endpoint,
             token_advice());
    }
    if (reason == "EntryNotFound") fail(ErrorCode::not_found, "{} does not exist ({})", subject, answer);
    if (response.status == 401 || response.status == 403 || response.status == 404) {
        fail(ErrorCode::not_found,
             "{} does not exist or is not open to you ({}); check the name, and if it is private, {}", subject, answer,
             token_advice());
    }
    give_up(subject, answer);
}

void Remote::give_up(const std::string& subject, const std::string& cause) const {
    constexpr std::string_view mirror = "https://hf-mirror.com";
    fail(ErrorCode::network,
         "cannot download {}: {}\nCheck the connection and run the command again, or use another server:\n"
         "  export HF_ENDPOINT={}",
         subject, cause, settings_.endpoint == mirror ? public_endpoint : mirror);
}

}  // namespace qwenrt::hub
