#pragma once

#include <string_view>

#include "import/chrome/parse/batch.h"

namespace stepscope::chrome {

// Part of a file's text, padded for json.h.
struct Window {
  std::string_view text;
  bool is_last = false;
};

enum class Stop : uint8_t {
  kAtLimit,    // At the first event that starts at or after the limit.
  kNeedsMore,  // What starts here may go on beyond the window.
  kListEnded,
  kInputEnded,  // Between events.
  kInputEndedInEvent,
};

struct Stopped {
  Stop why;
  size_t at;
};

// Reads events, and repairs those that need it. It keeps no state from one event to the next, so
// the result does not depend on where earlier reads stopped.
Stopped ReadEvents(Window window, size_t from, size_t limit, bool keep_args, Batch& batch);

}  // namespace stepscope::chrome
