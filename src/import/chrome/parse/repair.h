#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::chrome {

// Counts the repairs of each kind.
struct Repairs {
  uint64_t strings = 0;
  uint64_t values = 0;
  uint64_t punctuation = 0;
  uint64_t abandoned = 0;  // Stretches that were left partly unread.

  uint64_t total() const { return strings + values + punctuation + abandoned; }
  void Add(const Repairs& more) {
    strings += more.strings;
    values += more.values;
    punctuation += more.punctuation;
    abandoned += more.abandoned;
  }
};

// Rewrites damaged text between two boundaries as strict JSON: usually one event, but none if it
// is only noise, and several if the braces between them were lost. Each is padded for json.h.
std::vector<std::string> RepairEvents(std::string_view damaged, Repairs& repairs);

}  // namespace stepscope::chrome
