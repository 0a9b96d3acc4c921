// SubRip (.srt) and WebVTT (.vtt).
#pragma once

#include "cli/parts.h"

namespace qwenrt::tools {

bool looks_like_subtitles(std::string_view document);

// The text of the cues, with only `source` and `holder` set.
std::vector<Part> find_subtitle_parts(std::string_view document, PartKind kind);

}  // namespace qwenrt::tools
