#include <list>
#include <random>

#include "mini_backend.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

TEST_CASE("reserved pages keep many unrelated prompts, and not all") {
    PageTable table(
        5000, [](Page, Page) {}, /*reserved=*/true);
    for (int prompt = 0; prompt < 1100; ++prompt) {
        Sequence sequence{.tokens = {prompt}};
        table.attach(sequence, {});
        table.commit(sequence, 1);
        table.release(sequence);
    }
    CHECK(table.touched() == 1025);
    CHECK(table.find({.tokens = {100}}, 1).tokens == 1);
}

TEST_CASE("a prefix is reused to the token") {
    Cache cache(16);
    CHECK(cache.run(counting(0, 100)) == 0);
    CHECK(cache.run(counting(0, 150)) == 100);
    CHECK(cache.copies == 0);
    CHECK(cache.run(counting(0, 70) + counting(500, 10)) == 70);
    CHECK(cache.copies == 1);
    CHECK(cache.run(counting(0, 150)) == 149);
    CHECK(cache.run(counting(0, 128)) == 127);
    CHECK(cache.run(counting(0, 129)) == 128);
    // Equal tokens after a different beginning are no match.
    CHECK(cache.run(counting(900, 64) + counting(64, 64)) == 0);
    cache.tables.pages.clear();
    CHECK(cache.run(counting(0, 150)) == 0);
}

TEST_CASE("a group's pages are its own, and are free once it has ended") {
    Cache cache(5);
    CHECK(cache.run(counting(0, 128)) == 0);
    auto group = std::make_shared<char>();
    cache.scope = {.is_cached = false, .group = group};
    CHECK(cache.run(counting(0, 100)) == 0);
    CHECK(cache.run(counting(0, 100)) == 99);
    cache.scope = {};
    CHECK(cache.tables.pages.find({.tokens = counting(0, 128)}, 128).tokens == 128);
    group.reset();
    cache.run(counting(1000, 192));  // would otherwise evict the oldest prompt
    CHECK(cache.run(counting(0, 128)) == 127);
}

TEST_CASE("a second turn pays only for its new tokens in a full cache") {
    Cache cache(3);
    cache.run(counting(0, 180));
    CHECK(cache.run(counting(0, 170) + counting(500, 22)) == 170);
    CHECK(cache.run(counting(0, 100) + counting(700, 92)) == 100);
}

TEST_CASE("eviction takes the least recently used prefix, from its end") {
    Cache cache(6);
    cache.run(counting(0, 192));
    cache.run(counting(1000, 128));
    cache.run(counting(2000, 128));
    CHECK(cache.tables.pages.find({.tokens = counting(0, 192)}, 192).tokens == 128);
    CHECK(cache.tables.pages.find({.tokens = counting(1000, 128)}, 128).tokens == 128);
}

TEST_CASE("memory stays flat over thousands of requests") {
    Cache cache(2048);
    SECTION("that differ") {
        for (int request = 0; request < 3000; ++request) {
            REQUIRE(cache.run(counting(0, 80) + counting(1000 * (request + 1), 90)) == (request == 0 ? 0 : 80));
        }
        CHECK(cache.tables.pages.touched() <= 40);
    }
    SECTION("that repeat") {
        for (int request = 0; request < 1000; ++request) cache.run(counting(0, 100));
        CHECK(cache.tables.pages.touched() == 3);
    }
}

TEST_CASE("the cache grows to hold prompts that keep coming back") {
    Cache cache(512);
    int cached = 0;
    for (int round = 0; round < 4; ++round) {
        cached = 0;
        for (int document = 0; document < 10; ++document) cached += cache.run(counting(document * 1000, 640));
    }
    CHECK(cached == 10 * 639);
}

TEST_CASE("users who take turns lose nothing while the cache has room") {
    const int users = GENERATE(12, 60);
    Cache cache(2048);
    cache.scope = with_salt("");
    for (int turn = 0; turn < 4; ++turn) {
        for (int user = 0; user < users; ++user)
            REQUIRE(cache.run(counting(user * 10000, (turn + 1) * 512)) == turn * 512);
    }
}

TEST_CASE("memory stays flat over many users") {
    Cache cache(2048);
    cache.scope = with_salt("");
    for (int request = 0; request < 1000; ++request) cache.run(counting(1000 * request, 100));
    CHECK(cache.tables.pages.touched() <= 2 * 65);
}

TEST_CASE("a right guess takes as many pages as a wrong one") {
    const auto pages_after = [](Token guess) {
        Cache cache(16);
        cache.scope = with_salt("");
        for (const auto& prompt : {counting(0, 20), counting(0, 10) + counting(guess, 1), counting(500, 5)})
            cache.run(prompt);
        return cache.tables.pages.touched();
    };
    CHECK(pages_after(10) == pages_after(11));
}

TEST_CASE("others pass a request that waits for a prefix, which keeps its age") {
    Cache cache(16, 32);
    Sequence book{.tokens = counting(0, 200)};
    Sequence same_book = book;
    Sequence question{.tokens = counting(2000, 10)};
    for (Sequence* sequence : {&book, &same_book, &question}) cache.scheduler.add(*sequence);
    for (const auto& chunk : cache.scheduler.next_step()) cache.compute(chunk);
    CHECK(std::array{same_book.computed, question.computed} == std::array{0, 10});
    while (same_book.pending() > 0) {
        for (const auto& chunk : cache.scheduler.next_step()) cache.compute(chunk);
    }
    CHECK(cache.scheduler.running() == std::vector{&book, &same_book, &question});
}

TEST_CASE("a long prompt does not stall decoding") {
    const int prefill_chunk = GENERATE(0, 4);
    Cache cache(16, 32, 16, prefill_chunk);
    Sequence decoding{.tokens = counting(0, 5)};
    Sequence prompt{.tokens = counting(100, 200)};
    cache.scheduler.add(decoding);
    cache.compute(cache.scheduler.next_step().at(0));
    decoding.is_generating = true;
    cache.scheduler.add(prompt);
    while (prompt.pending() > 0) {
        decoding.tokens.push_back(7);
        const auto chunks = cache.scheduler.next_step();
        REQUIRE(chunks.size() == 2);
        CHECK(chunks[0].sequence == &decoding);
        CHECK(chunks[1].rows == std::min(prefill_chunk == 0 ? 31 : 4, prompt.pending()));
        for (const auto& chunk : chunks) cache.compute(chunk);
    }
}

TEST_CASE("short prompts overtake a long one, which keeps half of the rows") {
    Cache cache(16, 32);
    Sequence book{.tokens = counting(0, 200)};
    Sequence page{.tokens = counting(1000, 100)};
    Sequence question{.tokens = counting(2000, 10)};
    for (Sequence* sequence : {&book, &page, &question}) cache.scheduler.add(*sequence);
    for (const auto& chunk : cache.scheduler.next_step()) cache.compute(chunk);
    CHECK(std::array{book.computed, page.computed, question.computed} == std::array{16, 6, 10});
}

TEST_CASE("any mix of requests sees the right cache entries, and ends") {
    const int pages = GENERATE(3, 5, 12, 100);
    const int max_rows = GENERATE(3, 50, 512);
    const int states = GENERATE(0, 4, 9);
    constexpr int max_running = 4;
    Cache cache(pages, max_rows, max_running, pages % 2 * 7, states);
    std::mt19937 random(pages * max_rows);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };

    struct Job {
        Sequence sequence;
        int final_size;
    };
    std::list<Job> jobs;
    for (int job = 0; job < 40; ++job) {
        auto prompt = counting(0, below(130)) + counting(1000 * below(3), 1 + below(40));
        const int final_size = std::min(pages * page_tokens, static_cast<int>(prompt.size()) + below(90));
        Sequence& sequence = jobs.emplace_back(Job{{.tokens = std::move(prompt)}, final_size}).sequence;
        sequence.scope = std::array{CacheScope{}, with_salt("a"), with_salt("a"), with_salt("b")}[below(4)];
        sequence.scope.is_cached = below(8) > 0;
        sequence.prompt_size = sequence.size();
        if (sequence.size() > 20) sequence.boundaries = {20};
        cache.scheduler.add(sequence);
    }
    for (int step = 0; !jobs.empty(); ++step) {
        const auto chunks = cache.scheduler.next_step();
        const bool interrupted = below(states > 0 ? 300 : 10) == 0;  // which costs a hybrid more than the step
        int rows = 0;
        for (const auto& chunk : chunks) {
            cache.compute(chunk, interrupted);
            rows += chunk.rows;
        }
        REQUIRE((step < 20000 && rows > 0 && rows <= max_rows && chunks.size() <= max_running));
        jobs.remove_if([&](Job& job) {
            Sequence& sequence = job.sequence;
            const bool ends = (sequence.pending() == 0 && sequence.size() == job.final_size) || below(3000) == 0;
            if (ends) cache.scheduler.remove(sequence);
            if (!ends && sequence.pending() == 0) {
                sequence.tokens.push_back(below(50) == 0 ? 1 : 0);
                sequence.is_generating = true;
            }
            return ends;
        });
    }
    CHECK(cache.tables.pages.in_use() == 0);
}

}  // namespace
}  // namespace qwenrt::test
