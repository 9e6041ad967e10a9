#pragma once

#include <optional>
#include <string_view>

// Finds where events and keys begin in text that may be damaged JSON, by looking for the keys that
// traces are known to have.
namespace stepscope::chrome {

struct KeyAt {
  std::string_view name;
  size_t value;  // Where its value starts.
};

// Accepts "key": and 'key':. One of an event's own keys is also accepted without its quotes or its
// colon.
std::optional<KeyAt> FindKeyAt(std::string_view text, size_t at);

bool IsEventKey(std::string_view key);

// Whether an object that has a phase opens here. Empty if the text ends too soon to tell.
std::optional<bool> IsEventStart(std::string_view text, size_t at);

// The first event start or document key at or after a position, or npos. If more text follows,
// it is also npos where that text could change the answer.
size_t FindBoundary(std::string_view text, size_t from, bool more_follows = false);

}  // namespace stepscope::chrome
