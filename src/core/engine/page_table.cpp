#include "core/engine/page_table.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

namespace qwenrt {
namespace {

constexpr int spare_pages = 32;

std::span<const Token> page_of(std::span<const Token> tokens, int index) {
    const auto rest = tokens.subspan(static_cast<std::size_t>(index) * page_tokens);
    return rest.first(std::min<std::size_t>(rest.size(), page_tokens));
}

// Steers how much is cached, never what counts as a match.
std::size_t hash_of(std::span<const Token> tokens) {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()});
}

}  // namespace

PageTable::PageTable(int pages, CopyPage copy_page)
    : pages_(pages), copy_page_(std::move(copy_page)), ghosts_(std::size_t{4} * pages) {}

PageTable::Match PageTable::find(std::span<const Token> tokens) const {
    Match match;
    Page last = root;
    // Neighbours that computed the same page at once leave twins, so every branch that matches is followed.
    std::vector<Page> level = first_pages_;
    for (int index = 0; !level.empty(); ++index) {
        std::vector<Page> next;
        for (const Page page : level) {
            const Node& node = nodes_[page];
            const int equal = common_prefix(node.tokens, page_of(tokens, index));
            if (equal == page_tokens) next.insert(next.end(), node.children.begin(), node.children.end());
            if (equal == 0 || index * page_tokens + equal <= match.tokens) continue;
            match.tokens = index * page_tokens + equal;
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
    count_ghost_hits(sequence, whole_pages);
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
        nodes_[sequence.pages[sequence.computed / page_tokens]].tokens.push_back(sequence.tokens[sequence.computed]);
    }
}

void PageTable::release(Sequence& sequence) noexcept {
    for (; !sequence.pages.empty(); sequence.pages.pop_back()) {
        const Page page = sequence.pages.back();
        if (--nodes_[page].users > 0) continue;
        if (is_redundant(page)) {
            discard(page, used_);
        } else {
            idle_.splice(idle_.end(), used_, nodes_[page].entry);
        }
    }
    sequence.computed = 0;
}

void PageTable::clear() noexcept {
    while (!idle_.empty()) discard(idle_.front(), idle_);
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
    begin_use(page, free_);
    return page;
}

// A fresh page costs memory for good, and most prompts never come back. So the cache grows to hold two of the largest
// loads seen so far, and beyond that only by the pages whose eviction proved a mistake.
void PageTable::provide_free_page() {
    if (touched() < std::min(pages_, 2 * peak_in_use_ + spare_pages + ghost_hits_)) {
        std::list<Page> fresh{touched()};
        Node node{.entry = fresh.begin()};
        node.tokens.reserve(page_tokens);
        nodes_.push_back(std::move(node));
        free_.splice(free_.end(), fresh);
    } else {
        const std::size_t hash = hash_of(nodes_[idle_.front()].tokens);
        ghosts_[hash % ghosts_.size()] = hash;
        discard(idle_.front(), idle_);
    }
}

void PageTable::begin_use(Page page, std::list<Page>& from) {
    used_.splice(used_.end(), from, nodes_[page].entry);
    peak_in_use_ = std::max(peak_in_use_, in_use());
}

void PageTable::discard(Page page, std::list<Page>& from) {
    std::erase(children_of(nodes_[page].parent), page);
    nodes_[page].tokens.clear();
    free_.splice(free_.end(), from, nodes_[page].entry);
}

// Whether the page holds nothing that its siblings do not.
bool PageTable::is_redundant(Page page) {
    const Node& node = nodes_[page];
    const auto covers = [&](Page sibling) {
        return sibling != page && common_prefix(nodes_[sibling].tokens, node.tokens) == std::ssize(node.tokens);
    };
    return node.children.empty() && (node.tokens.empty() || std::ranges::any_of(children_of(node.parent), covers));
}

void PageTable::count_ghost_hits(const Sequence& sequence, int first_page) {
    for (int index = first_page; index < sequence.size() / page_tokens && ghost_hits_ < pages_; ++index) {
        const std::size_t hash = hash_of(page_of(sequence.tokens, index));
        std::size_t& entry = ghosts_[hash % ghosts_.size()];
        if (entry != hash) continue;
        entry = 0;
        ++ghost_hits_;
    }
}

}  // namespace qwenrt
