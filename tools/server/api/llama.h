// llama.cpp's own paths, which editors call.
#pragma once

#include <memory>
#include <string>

#include "server/api.h"

namespace qwenrt::tools::llama {

extern const Endpoint completion;
extern const Endpoint infill;

void tokenize(Service& service, http::Exchange& exchange);
void detokenize(Service& service, http::Exchange& exchange);

// What the reader tells the writer.
struct Format {
    std::string model_name;
    bool returns_tokens = false;
};

std::unique_ptr<Writer> make_writer(Format format, Tokenizer tokenizer);

}  // namespace qwenrt::tools::llama
