// Answers that are a list of blocks, as in the Responses and Messages APIs.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/api.h"

namespace qwenrt::tools {

struct Block {
    enum class Kind { reasoning, text, call };

    Kind kind;
    std::string text = {};  // a call's arguments
    std::string name = {};  // of the tool called
    std::string id = new_id("");
    bool is_whole = true;  // false if the limit on tokens cut it, or if it is a call that broke off
};

// Cuts an answer into blocks. In a stream, each block ends before the next begins.
class BlockWriter : public Writer {
public:
    std::string whole(std::span<const Result> results) final;
    std::string events(std::size_t index, const Update& update) final;

protected:
    // The stream's first events, or nothing if they have been sent.
    std::string begin_once();
    [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }

private:
    virtual std::string body(const Result& result) = 0;
    // The events of a stream. Those in the middle are about the last of blocks().
    virtual std::string begin_answer() = 0;
    virtual std::string begin_block(const Block& block) = 0;
    virtual std::string extend_block(const Block& block, std::string_view text) = 0;
    virtual std::string end_block(const Block& block) = 0;
    virtual std::string end_answer(const Result& result) = 0;

    void add(const Delta& delta);
    void open(Block::Kind kind, const std::string& name = "");
    void extend(std::string_view text);
    void close(bool is_cut);
    void release_held_text();

    std::vector<Block> blocks_;
    std::string held_text_;
    std::string events_;
    bool has_begun_ = false;
};

// The members of two JSON objects in one, without parsing either. The first has some.
std::string join_objects(std::string first, std::string_view second);
// A server-sent event whose type is both its name and a member of its data, before those of the object `fields`.
std::string typed_event(std::string_view type, std::string_view fields);

}  // namespace qwenrt::tools
