#include "import/chrome/lanes.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace stepscope::chrome {

std::vector<Lane> DescribeLanes(const Document& document) {
  HashMap<std::string, std::string_view> process_names;
  HashMap<std::string, std::string_view> thread_names;
  for (const LaneName& named : document.lane_names) {
    const std::string_view name = named.name;
    (named.names_thread ? thread_names[named.process + '\0' + named.thread]
                        : process_names[named.process]) =
        name.substr(0, name.find_last_not_of(' ') + 1);
  }
  std::vector<Lane> lanes;
  lanes.reserve(document.lanes.size());
  for (size_t i = 0; i < document.lanes.size(); ++i) {
    const std::vector<std::string_view> ids = document.lanes.Parts(i);
    lanes.push_back({std::string(ids[0]), std::string(ids[1]),
                     std::string(FindOr(process_names, ids[0], "")),
                     std::string(FindOr(thread_names, document.lanes.Joined(i), ids[1]))});
  }
  return lanes;
}

std::vector<size_t> InNaturalOrder(const std::vector<Lane>& lanes) {
  std::vector<size_t> order(lanes.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return lanes[a].process != lanes[b].process ? NaturalLess(lanes[a].process, lanes[b].process)
                                                : NaturalLess(lanes[a].thread, lanes[b].thread);
  });
  return order;
}

}  // namespace stepscope::chrome
