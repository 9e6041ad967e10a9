#pragma once

#include "timeline/timeline.h"

namespace stepscope::timeline {

// What to search for: either text in a name, ignoring case, or the device work of one op.
struct Pattern {
  std::string lower_text;
  std::string op;
  // These narrow the op, unless they are empty. kAbsent asks for an op that has none.
  std::string program;
  std::string program_id;
  std::string scope;
  std::string source;

  static constexpr std::string_view kAbsent = "(none)";

  bool empty() const { return lower_text.empty() && op.empty(); }
  bool Matches(const Row& row, const Label& label) const;
};

struct Found {
  std::optional<Place> place;
  // The position of this match among all of them, counted from 1 in order of time.
  uint64_t rank = 0;
  uint64_t total = 0;
  // The number of matches in each of several equal parts of the capture.
  std::vector<uint32_t> density;
};

// A position in the order of matches: by time, and then by place.
struct Cursor {
  Picos time = 0;
  // Without a place, the cursor is before all events that start at the time.
  std::optional<Place> place;
  auto operator<=>(const Cursor&) const = default;
};

// The nearest match after the cursor, or before it. It wraps around. Spans that were worked out
// from events repeat their names, so text is looked for in them only if no recorded event has it.
Found Search(const Timeline& timeline, const Pattern& pattern, const Cursor& from, bool backward);

}  // namespace stepscope::timeline
