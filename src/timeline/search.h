#pragma once

#include "timeline/timeline.h"

namespace stepscope::timeline {

// Text in a name, in any case; or else the device work of one op.
struct Pattern {
  std::string lower_text;
  std::string op;
  std::string program;  // These three narrow the op, unless they are empty.
  std::string program_id;
  std::string scope;

  bool empty() const { return lower_text.empty() && op.empty(); }
  bool Matches(const Row& row, const Label& label) const;
};

struct Found {
  std::optional<Place> place;
  uint64_t rank = 0;  // From 1, in order of time.
  uint64_t total = 0;
  std::vector<uint32_t> density;  // Matches in equal parts of the capture.
};

// A position in the order of matches: by time, and then by place.
struct Cursor {
  Picos time = 0;
  std::optional<Place> place;  // Without one, it is before all that start at the time.
};

// The nearest match after the cursor, or before it. It wraps around.
Found Search(const Timeline& timeline, const Pattern& pattern, const Cursor& from, bool backward);

}  // namespace stepscope::timeline
