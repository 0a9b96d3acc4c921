// Where a hybrid model's states are saved, and who may go on from them.
#include <list>
#include <random>

#include "mini_backend.h"

namespace qwenrt::test {
namespace {

struct HybridCache : Cache {
    explicit HybridCache(int state_slots = 10) : Cache(1024, 512, 16, 0, state_slots) {}
};

const std::vector<Token> think{7, 8};

TEST_CASE("a hybrid's next turn computes only what is new") {
    HybridCache cache(4);
    const auto question = counting(100, 90);
    cache.run(question + think, counting(500, 30));
    CHECK(cache.steps == 31);
    SECTION("where the reasoning stays") {
        CHECK(cache.run(question + think + counting(500, 30) + counting(900, 9)) == 122);
    }
    SECTION("where it is dropped") { CHECK(cache.run(question + counting(520, 10) + counting(900, 9)) == 90); }
    SECTION("where it is asked again") { CHECK(cache.run(question + think) == 91); }
    SECTION("unless the cache was cleared") {
        cache.tables.states.clear();
        CHECK(cache.run(question + think) == 0);
    }
}

TEST_CASE("a prompt's last tokens can be taken back, though they came in a step of their own") {
    HybridCache cache;
    cache.run(counting(100, 511) + think);
    CHECK(cache.run(counting(100, 506) + counting(900, 9)) == 506);
    CHECK(cache.run(counting(100, 505) + counting(900, 9)) == 0);
}

TEST_CASE("the system message and the question outlast a long run of tool calls") {
    HybridCache cache(6);
    const auto system = counting(100, 200), question = system + counting(1000, 50);
    cache.landmarks = {200, 250};
    auto chat = question;
    for (int call = 0; call < 20; ++call) {
        const auto answer = counting(2000 + 100 * call, 10);
        const int known = call == 0 ? 0 : static_cast<int>(chat.size()) - 20;
        REQUIRE(cache.run(chat + think, answer) == known);
        chat = chat + think + answer + counting(9000, 20);
    }
    CHECK(cache.run(question + counting(5000, 40)) == 250);
    CHECK(cache.run(system + counting(6000, 40)) == 200);
}

TEST_CASE("another question on a long text costs little, and a third nothing") {
    HybridCache cache;
    const auto book = counting(100, 5000);
    cache.run(book + counting(9000, 30));
    CHECK(cache.run(book + counting(9100, 30)) == 4480);
    CHECK(cache.run(book + counting(9200, 30)) == 5000);
    CHECK(cache.run(counting(100, 4000) + counting(9300, 30)) == 2944);
}

TEST_CASE("a long prompt that is cancelled and sent again goes on where it was") {
    HybridCache cache;
    if (GENERATE(false, true)) cache.scope = with_salt("a");
    const auto book = counting(100, 8000);
    // Its end is no page's, and so no step's would be.
    cache.run(counting(100, 90), counting(190, 10));
    Sequence sequence{.tokens = book, .scope = cache.scope, .prompt_size = 8000};
    cache.scheduler.add(sequence);
    while (sequence.computed < 5000) cache.compute(cache.scheduler.next_step().at(0));
    const int reached = sequence.computed;
    cache.compute(cache.scheduler.next_step().at(0), /*interrupted=*/true);
    cache.scheduler.remove(sequence);
    CHECK(cache.tables.states.touched() == 4);
    CHECK(cache.run(book) == reached);
}

TEST_CASE("chats that take turns need two states each, which one user's get after a miss") {
    const bool is_one_user = GENERATE(false, true);
    HybridCache cache(is_one_user ? 40 : 18);
    if (!is_one_user) cache.scope = with_salt("a");
    std::vector<std::vector<Token>> chats(8);
    for (int turn = 0; turn < 6; ++turn) {
        for (Token first = 10000 * turn; auto& chat : chats) {
            const int known = static_cast<int>(chat.size());
            chat = chat + counting(first += 1000, turn == 0 ? 130 : 10);
            cache.boundaries = {known};
            cache.landmarks = {static_cast<int>(chat.size())};
            const int cached = cache.run(chat + think, counting(0, 3));
            if (turn >= 3 || !is_one_user) CHECK(cached == known);
        }
    }
}

TEST_CASE("requests that arrive together compute their common start once") {
    HybridCache cache;
    std::vector<Sequence> sequences;
    for (const Token own : {1000, 2000, 3000})
        sequences.push_back({.tokens = counting(0, 100) + counting(own, 20), .prompt_size = 120});
    for (Sequence& sequence : sequences) cache.scheduler.add(sequence);
    int rows = 0;
    while (sequences.back().pending() > 0) {
        for (const auto& chunk : cache.scheduler.next_step()) {
            cache.compute(chunk);
            rows += chunk.rows;
        }
    }
    CHECK(rows == 160);
}

// The miniature backend checks each step's pages and state.
TEST_CASE("related requests in a crowded cache get their own states and end, though steps are interrupted") {
    const int seed = GENERATE(range(0, 6));
    std::mt19937 random(seed);
    const auto below = [&](std::size_t limit) { return static_cast<int>(random() % limit); };
    Cache cache(40, 100 + below(500), 4, below(2) * 48, 4 + below(8));
    std::vector<std::vector<Token>> texts{counting(0, 1100)};
    std::list<Sequence> requests;
    for (int step = 0; step < 200 || !requests.empty(); ++step) {
        REQUIRE(step < 2000);
        if (step < 200 && below(4) == 0) {
            std::vector<Token> tokens = texts[below(texts.size())];
            tokens.resize(tokens.size() - below(std::min<std::size_t>(tokens.size(), below(2) == 0 ? 10 : 1000)));
            Sequence& request = requests.emplace_back();
            request.tokens = tokens + counting(2000 + step, below(3) * 20);
            request.prompt_size = request.size();
            request.landmarks = {below(request.size())};
            if (seed % 2 == 0) request.scope = with_salt("a");
            cache.scheduler.add(request);
        }
        const std::vector<Scheduler::Chunk> chunks = cache.scheduler.next_step();
        REQUIRE(chunks.empty() == requests.empty());
        const bool interrupted = below(20) == 0;
        for (const Scheduler::Chunk& chunk : chunks) cache.compute(chunk, interrupted);
        std::erase_if(requests, [&](Sequence& request) {
            if (request.pending() > 0 && below(200) > 0) return false;
            if (request.pending() == 0 && below(5) > 0) {
                request.is_generating = true;
                request.tokens.push_back(below(2));
                return false;
            }
            texts.push_back(request.tokens);
            cache.scheduler.remove(request);
            return true;
        });
    }
}

TEST_CASE("a state tells nothing of another user's message") {
    HybridCache cache;
    cache.scope = with_salt("a");
    cache.boundaries = {95};
    cache.run(counting(0, 100));
    for (const int right : {96, 99, 100}) CHECK(cache.run(counting(0, right) + counting(900, 20)) == 95);
    cache.scope = with_salt("b");
    CHECK(cache.run(counting(0, 100)) == 0);
}

TEST_CASE("a request that is not to be cached leaves no state") {
    HybridCache cache;
    cache.scope.is_cached = false;
    for (int request = 0; request < 3; ++request) CHECK(cache.run(counting(0, 2000), counting(0, 3)) == 0);
    CHECK(cache.tables.states.touched() == 1);
}

TEST_CASE("one user's states stay few") {
    HybridCache cache(40);
    for (int request = 0; request < 100; ++request) cache.run(counting(1000 * request, 20), counting(0, 3));
    CHECK(cache.tables.states.touched() == 10);
}

}  // namespace
}  // namespace qwenrt::test
