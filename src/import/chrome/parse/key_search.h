#pragma once

#include <optional>
#include <string_view>

// Finds its way in text that may not be JSON, by the keys that traces are known to have.
namespace stepscope::chrome {

struct KeyAt {
  std::string_view name;
  size_t value;  // Where its value starts.
};

// Takes "key": and 'key':, and for an event's own keys also one without its quotes or colon.
std::optional<KeyAt> FindKeyAt(std::string_view text, size_t at);

bool IsEventKey(std::string_view key);
// A key that stands beside traceEvents and never inside an event.
bool IsDocumentKey(std::string_view key);

// Whether an object that has a phase opens here. Empty if the text ends too soon to tell.
std::optional<bool> IsEventStart(std::string_view text, size_t at);

// The first event start or document key at or after a position, or npos. If more text follows,
// it is also npos where that text could change the answer.
size_t FindBoundary(std::string_view text, size_t from, bool more_follows = false);

}  // namespace stepscope::chrome
