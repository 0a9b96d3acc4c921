// Which tokens each page of the KV cache holds, and who uses it.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <span>
#include <vector>

#include "core/engine/sequence.h"

namespace qwenrt {

// Pages form a tree in which a path from the root spells a cached prefix. Sequences share full pages, and each writes
// only to pages of its own. A page that nobody uses stays cached until it is the least recently used one.
// After a failed allocation the table is sound, and the sequence at hand must be released.
class PageTable {
public:
    using CopyPage = std::function<void(Page from, Page to)>;

    // A cached prefix. It is valid until pages are next handed out or released.
    struct Match {
        int tokens = 0;
        std::vector<Page> pages;  // the last one may match only in part
    };

    // Pages that are `reserved` take their memory whether they are used or not, as a GPU's do.
    PageTable(int pages, CopyPage copy_page, bool reserved = false);

    // The longest prefix that the sequence's scope lets it reuse, cut to `most` tokens.
    [[nodiscard]] Match find(const Sequence& sequence, int most) const;
    [[nodiscard]] bool can_attach(const Sequence& sequence, const Match& match) const;
    // Gives a sequence without pages its cached prefix, and room for all its other tokens.
    void attach(Sequence& sequence, const Match& match);
    // Makes room for tokens that were appended, and for `drafted` more. Returns false if the pages ran out.
    bool grow(Sequence& sequence, int drafted = 0);
    // Records that the next `rows` pending tokens have been computed.
    void commit(Sequence& sequence, int rows);
    // Records that the sequence's answer ends where it is computed to, so that a next turn can go on from there.
    void end_answer(const Sequence& sequence) noexcept;
    void release(Sequence& sequence) noexcept;
    // Forgets the pages that nobody uses.
    void clear() noexcept;
    // Forgets those of the groups that have ended.
    void clear_ended_groups() noexcept;

    [[nodiscard]] int in_use() const { return static_cast<int>(used_.size()); }
    // The pages that were ever handed out, which are those that a CPU backend has committed memory to.
    [[nodiscard]] int touched() const { return static_cast<int>(nodes_.size()); }

private:
    static constexpr Page root = -1;

    struct Node {
        std::vector<Token> tokens;  // those computed so far
        Page parent = root;
        std::vector<Page> children;
        int users = 0;
        CacheScope scope;
        std::bitset<page_tokens> prompt_ends;  // by slot: whether a prompt had its last token there
        std::bitset<page_tokens> answer_ends;
        std::uint64_t released_at = 0;    // by `releases_`
        std::list<Page>::iterator entry;  // in `used_`, `idle_` or `free_`; moving it allocates nothing
    };

    std::vector<Page>& children_of(Page page) { return page == root ? first_pages_ : nodes_[page].children; }
    [[nodiscard]] int reusable(const Sequence& sequence, Page page, int start, int equal) const;
    void share(Sequence& sequence, Page page);
    void continue_from(Sequence& sequence, Page source, int tokens);
    Page add_page(Sequence& sequence);
    void provide_free_page();
    [[nodiscard]] bool should_grow() const;
    void begin_use(Page page, std::list<Page>& from);
    void shorten(Page page, int tokens) noexcept;
    void discard(Page page, std::list<Page>& from);
    bool merge_into_sibling(Page page);
    void count_ghost_hits(const Sequence& sequence, int first_page);

    int pages_;
    CopyPage copy_page_;
    bool reserved_;
    std::vector<Node> nodes_;        // by page
    std::vector<Page> first_pages_;  // the root's children
    std::list<Page> used_;
    std::list<Page> idle_;          // least recently used first, so a child always before its parent
    std::list<Page> free_;          // touched, and holding nothing
    bool may_hold_groups_ = false;  // in `idle_`
    int peak_in_use_ = 0;
    std::uint64_t releases_ = 0;       // of sequences that left pages in the cache
    std::vector<std::size_t> ghosts_;  // hashes of recently evicted pages, indexed by themselves
    int ghost_hits_ = 0;               // pages that were asked for after their eviction
};

}  // namespace qwenrt
