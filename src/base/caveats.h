#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace stepscope {

// A repair, drop or guess that a reader of the result should know about.
struct Caveat {
  std::string code;
  std::string message;
  int64_t count = 0;
};

class Caveats {
 public:
  // Equal caveats add up. A count of zero adds nothing.
  void Add(std::string_view code, std::string_view message, uint64_t count = 1);
  void Add(const Caveats& others);
  // Adds only the caveats that are not listed yet, for when the same input is read twice.
  void AddNew(const Caveats& others);

  const std::vector<Caveat>& list() const { return list_; }
  auto Tie() { return std::tie(list_); }

 private:
  std::vector<Caveat> list_;
};

}  // namespace stepscope
