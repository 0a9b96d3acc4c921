#include "core/engine/page_table.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

namespace qwenrt {
namespace {

constexpr int spare_pages = 32;
// So many users can take turns without a miss.
constexpr std::uint64_t kept_requests = 64;
// Reserved pages cost no memory, but each cached prefix lengthens a search.
constexpr std::uint64_t kept_reserved_requests = 1024;

std::span<const Token> page_of(std::span<const Token> tokens, int index) {
    const auto rest = tokens.subspan(static_cast<std::size_t>(index) * page_tokens);
    return rest.first(std::min<std::size_t>(rest.size(), page_tokens));
}

// Steers how much is cached, never what counts as a match.
std::size_t hash_of(std::span<const Token> tokens, const CacheScope& scope) {
    const std::hash<std::string_view> hash;
    return hash({reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()}) ^
           (scope.salt ? hash(*scope.salt) : 0);
}

}  // namespace

PageTable::PageTable(int pages, CopyPage copy_page, bool reserved)
    : pages_(pages), copy_page_(std::move(copy_page)), reserved_(reserved), ghosts_(std::size_t{4} * pages) {}

PageTable::Match PageTable::find(const Sequence& sequence, int most) const {
    Match match;
    Page last = root;
    // Neighbours that computed the same page at once leave twins, so every branch that matches is followed.
    std::vector<Page> level = first_pages_;
    std::erase_if(level, [&](Page page) { return !nodes_[page].scope.shares_with(sequence.scope); });
    for (int start = 0; !level.empty() && start < most; start += page_tokens) {
        std::vector<Page> next;
        for (const Page page : level) {
            const Node& node = nodes_[page];
            const int equal = common_prefix(node.tokens, page_of(sequence.tokens, start / page_tokens));
            if (equal == 0) continue;
            if (equal == page_tokens) next.insert(next.end(), node.children.begin(), node.children.end());
            const int tokens = std::min(reusable(sequence, page, start, start + equal), most);
            if (tokens <= match.tokens) continue;
            match.tokens = tokens;
            last = page;
        }
        level = std::move(next);
    }
    for (Page page = last; page != root; page = nodes_[page].parent) match.pages.push_back(page);
    std::ranges::reverse(match.pages);
    return match;
}

bool PageTable::can_attach(const Sequence& sequence, const Match& match) const {
    const auto whole_pages = std::span(match.pages).first(match.tokens / page_tokens);
    const auto already_used = std::ranges::count_if(whole_pages, [&](Page page) { return nodes_[page].users > 0; });
    return in_use() + sequence.pages_needed() - already_used <= pages_;
}

void PageTable::attach(Sequence& sequence, const Match& match) {
    const int whole_pages = match.tokens / page_tokens;
    if (sequence.scope.is_cached) count_ghost_hits(sequence, whole_pages);
    for (int index = 0; index < whole_pages; ++index) share(sequence, match.pages[index]);
    if (const int rest = match.tokens % page_tokens; rest > 0) continue_from(sequence, match.pages.back(), rest);
    sequence.computed = match.tokens;
    grow(sequence);
}

bool PageTable::grow(Sequence& sequence, int drafted) {
    while (std::ssize(sequence.pages) < sequence.pages_needed(drafted)) {
        if (in_use() == pages_) return false;
        add_page(sequence);
    }
    return true;
}

void PageTable::commit(Sequence& sequence, int rows) {
    for (const int end = sequence.computed + rows; sequence.computed < end; ++sequence.computed) {
        Node& node = nodes_[sequence.pages[sequence.computed / page_tokens]];
        if (sequence.computed + 1 == sequence.prompt_size) node.prompt_ends.set(node.tokens.size());
        node.tokens.push_back(sequence.tokens[sequence.computed]);
    }
}

void PageTable::end_answer(const Sequence& sequence) noexcept {
    if (sequence.computed <= sequence.prompt_size) return;
    const int last = sequence.computed - 1;
    nodes_[sequence.pages[last / page_tokens]].answer_ends[last % page_tokens] = true;
}

void PageTable::release(Sequence& sequence) noexcept {
    if (sequence.computed > 0 && sequence.scope.is_cached) ++releases_;
    for (; !sequence.pages.empty(); sequence.pages.pop_back()) {
        const Page page = sequence.pages.back();
        if (--nodes_[page].users > 0) continue;
        shorten(page, sequence.kept_tokens - (static_cast<int>(sequence.pages.size()) - 1) * page_tokens);
        if (!sequence.scope.keeps_pages() || nodes_[page].tokens.empty() || merge_into_sibling(page)) {
            discard(page, used_);
        } else {
            nodes_[page].released_at = releases_;
            may_hold_groups_ = may_hold_groups_ || !sequence.scope.is_cached;
            idle_.splice(idle_.end(), used_, nodes_[page].entry);
        }
    }
    sequence.computed = 0;
}

void PageTable::clear() noexcept {
    while (!idle_.empty()) discard(idle_.front(), idle_);
}

void PageTable::clear_ended_groups() noexcept {
    if (!std::exchange(may_hold_groups_, false)) return;
    for (auto entry = idle_.begin(); entry != idle_.end();) {
        const Page page = *entry++;
        const Node& node = nodes_[page];
        // Another thread may end a group between a page and its parent.
        if (!node.scope.keeps_pages() && node.children.empty()) {
            discard(page, idle_);
        } else if (!node.scope.is_cached) {
            may_hold_groups_ = true;
        }
    }
}

// The longest prefix that the sequence may take, if the page at position `start` matches it up to `equal`.
int PageTable::reusable(const Sequence& sequence, Page page, int start, int equal) const {
    const Node& node = nodes_[page];
    // The end of a prompt may be in the middle of a message, so it counts only for the very same prompt.
    if (equal == sequence.size() && node.prompt_ends[equal - start - 1]) return equal;
    const int shareable = sequence.shareable(equal);
    for (int end = equal; end > shareable; --end) {
        if (node.answer_ends[end - start - 1]) return end;
    }
    return shareable;
}

void PageTable::share(Sequence& sequence, Page page) {
    sequence.pages.push_back(page);
    if (nodes_[page].users++ == 0) begin_use(page, idle_);
}

// Gives the sequence a page of its own that begins with the first `tokens` of `source`.
void PageTable::continue_from(Sequence& sequence, Page source, int tokens) {
    if (nodes_[source].users == 0 && std::ssize(nodes_[source].tokens) == tokens) return share(sequence, source);
    const auto kept = page_of(sequence.tokens, static_cast<int>(sequence.pages.size())).first(tokens);
    // In a full cache the page that makes way is the source itself, and eviction leaves its bytes alone.
    const Page page = add_page(sequence);
    if (page != source) copy_page_(source, page);
    nodes_[page].tokens.assign(kept.begin(), kept.end());
}

Page PageTable::add_page(Sequence& sequence) {
    const Page parent = sequence.pages.empty() ? root : sequence.pages.back();
    if (free_.empty()) provide_free_page();
    const Page page = free_.back();
    sequence.pages.reserve(std::bit_ceil(sequence.pages.size() + 1));
    children_of(parent).push_back(page);  // the last step that can fail
    sequence.pages.push_back(page);
    nodes_[page].parent = parent;
    nodes_[page].users = 1;
    nodes_[page].scope = sequence.scope;
    begin_use(page, free_);
    return page;
}

void PageTable::provide_free_page() {
    if (should_grow()) {
        std::list<Page> fresh{touched()};
        Node node{.entry = fresh.begin()};
        node.tokens.reserve(page_tokens);
        nodes_.push_back(std::move(node));
        free_.splice(free_.end(), fresh);
    } else {
        const Node& oldest = nodes_[idle_.front()];
        const std::size_t hash = hash_of(oldest.tokens, oldest.scope);
        if (oldest.scope.is_cached) ghosts_[hash % ghosts_.size()] = hash;
        discard(idle_.front(), idle_);
    }
}

// A fresh page costs memory for good, and most prompts never come back. So the cache grows to hold two of the largest
// loads seen so far, the latest requests if they may be different users', and the pages whose eviction proved a
// mistake.
bool PageTable::should_grow() const {
    if (touched() == pages_) return false;
    if (touched() < 2 * peak_in_use_ + spare_pages + ghost_hits_) return true;
    const Node& oldest = nodes_[idle_.front()];
    const std::uint64_t age = releases_ - oldest.released_at;
    return reserved_ ? age < kept_reserved_requests : oldest.scope.salt && age < kept_requests;
}

void PageTable::begin_use(Page page, std::list<Page>& from) {
    used_.splice(used_.end(), from, nodes_[page].entry);
    peak_in_use_ = std::max(peak_in_use_, in_use());
}

// Forgets all but the first `tokens` of a page, unless another continues it.
void PageTable::shorten(Page page, int tokens) noexcept {
    Node& node = nodes_[page];
    while (node.children.empty() && std::ssize(node.tokens) > std::max(tokens, 0)) {
        node.tokens.pop_back();
        node.prompt_ends[node.tokens.size()] = node.answer_ends[node.tokens.size()] = false;
    }
}

void PageTable::discard(Page page, std::list<Page>& from) {
    Node& node = nodes_[page];
    std::erase(children_of(node.parent), page);
    node.tokens.clear();
    node.scope = {};
    node.prompt_ends.reset();
    node.answer_ends.reset();
    free_.splice(free_.end(), from, node.entry);
}

// False unless a sibling holds all that the page does. Among different users it must hold no more either: the page that
// was saved would tell that a guess begins another's text.
bool PageTable::merge_into_sibling(Page page) {
    const Node& node = nodes_[page];
    if (!node.children.empty()) return false;
    for (const Page other : children_of(node.parent)) {
        Node& sibling = nodes_[other];
        if (other == page || !sibling.scope.shares_with(node.scope)) continue;
        if (common_prefix(sibling.tokens, node.tokens) < std::ssize(node.tokens)) continue;
        if (node.scope.salt && sibling.tokens.size() > node.tokens.size()) continue;
        sibling.prompt_ends |= node.prompt_ends;
        sibling.answer_ends |= node.answer_ends;
        // It stands in for a page that was just used, and its parents are released after it.
        if (sibling.users == 0 && node.scope.salt) {
            sibling.released_at = releases_;
            idle_.splice(idle_.end(), idle_, sibling.entry);
        }
        return true;
    }
    return false;
}

void PageTable::count_ghost_hits(const Sequence& sequence, int first_page) {
    for (int index = first_page; index < sequence.size() / page_tokens && ghost_hits_ < pages_; ++index) {
        const std::size_t hash = hash_of(page_of(sequence.tokens, index), sequence.scope);
        std::size_t& entry = ghosts_[hash % ghosts_.size()];
        if (entry != hash) continue;
        entry = 0;
        ++ghost_hits_;
    }
}

}  // namespace qwenrt
