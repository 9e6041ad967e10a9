#include "import/dumps/iterations.h"

namespace stepscope::dumps {

// A layer's allocations recur within one forward pass too. So the mark of an iteration is made
// outside all modules, or is the first and the rarest of those made inside them.
std::vector<Moment> IterationsByRecurrence(const DeviceMemory& memory, const Stacks& stacks) {
  constexpr size_t kFewestIterations = 4;
  struct Seen {
    size_t count = 0;
    size_t first = 0;
    size_t last = 0;
  };
  const size_t size = memory.changes.size();
  std::vector<Seen> seen(stacks.list.size());
  const auto stack_of = [&](size_t i) { return memory.holders[memory.changes[i].holder].stack; };
  for (size_t i = 0; i < size; ++i) {
    if (memory.changes[i].bytes <= 0) continue;
    Seen& own = seen[stack_of(i)];
    own = {own.count + 1, own.count == 0 ? i : own.first, i};
  }
  size_t outside = SIZE_MAX;
  size_t first_inside = SIZE_MAX;
  size_t rarest_inside = SIZE_MAX;
  for (size_t stack = 0; stack < seen.size(); ++stack) {
    const auto [count, first, last] = seen[stack];
    if (count == 0 || stacks.traits[stack].pass != Pass::kForward) continue;
    const bool recurs = count >= kFewestIterations && 2 * (last - first) > size;
    if (!stacks.traits[stack].in_module) {
      if (recurs && (outside == SIZE_MAX || count < seen[outside].count)) outside = stack;
      continue;
    }
    if (first_inside == SIZE_MAX || first < seen[first_inside].first) first_inside = stack;
    if (recurs) rarest_inside = std::min(rarest_inside, count);
  }
  size_t mark = outside;
  if (mark == SIZE_MAX && rarest_inside != SIZE_MAX && seen[first_inside].count >= rarest_inside)
    mark = first_inside;
  std::vector<Moment> iterations;
  for (size_t i = 0; mark != SIZE_MAX && i < size; ++i) {
    if (memory.changes[i].bytes > 0 && stack_of(i) == mark)
      iterations.push_back({i, memory.changes[i].time});
  }
  return iterations;
}

}  // namespace stepscope::dumps
