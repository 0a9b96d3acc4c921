#include "core/hub/remote.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "core/hub/documents.h"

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
constexpr auto longest_pause = 60s;
// Until bytes arrive, no try starts later than this. With the 10 s that a try may take, a dead hub fails within 15 s.
constexpr auto last_start = 3s;

std::optional<std::uint64_t> parse_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return number;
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
    : settings_(settings), repository_(std::move(repository)), caller_(caller), http_(settings, caller) {}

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
        if (!page) give_up(repository_, settings_.endpoint + " answered with something other than a list of files");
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
        give_up(subject, settings_.endpoint + " did not give its commit, checksum and size as the hub does");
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

Response Remote::follow(Request request, const std::string& subject,
                        const std::function<bool(const Response&)>& is_enough) {
    for (int redirects = 0; redirects <= max_redirects; ++redirects) {
        Response response = http_.send(request);
        if (!response.succeeded() && response.redirect.empty()) reject(response, subject);
        if ((is_enough && is_enough(response)) || response.succeeded()) return response;
        request.url = response.redirect;
    }
    give_up(subject, fmt::format("it was redirected more than {} times", max_redirects));
}

void Remote::retry(const std::string& subject, const std::function<void()>& attempt,
                   const std::function<std::uint64_t()>& progress) {
    const Clock::time_point start = Clock::now();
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
            if (retries == max_retries || pause > longest_pause || is_late) give_up(subject, interruption.cause);
            caller_.log(is_alive ? LogLevel::info : LogLevel::debug,
                        fmt::format("{}: {}; trying again", subject, interruption.cause));
            caller_.sleep(pause);
        }
    }
}

void Remote::reject(const Response& response, const std::string& subject) const {
    constexpr std::array passing{408, 429, 500, 502, 503, 504};
    const std::string answer = fmt::format("{} answered HTTP {}", origin_of(response.url), response.status);
    if (std::ranges::count(passing, response.status) > 0) {
        const auto seconds = std::min<std::uint64_t>(parse_number(response.header("retry-after")).value_or(0), 86400);
        throw Interruption{seconds == 0 ? answer : fmt::format("{} and asks for a wait of {} s", answer, seconds),
                           std::chrono::seconds(seconds)};
    }
    const std::string reason = response.header("x-error-code");
    if (reason == "GatedRepo") {
        fail(ErrorCode::not_found, "{0} is gated; accept its terms at {1}/{0} and set HF_TOKEN", repository_,
             public_endpoint);
    }
    if (reason == "EntryNotFound") fail(ErrorCode::not_found, "{} does not exist ({})", subject, answer);
    if (response.status == 401 || response.status == 403 || response.status == 404) {
        fail(ErrorCode::not_found, "{} does not exist or is not open to you ({}); check the name, and {}", subject,
             answer,
             settings_.token.empty() ? "set HF_TOKEN if it is private" : "that HF_TOKEN is valid and may read it");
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
