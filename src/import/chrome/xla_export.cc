#include "import/chrome/xla_export.h"

#include <algorithm>
#include <deque>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "base/wire.h"
#include "import/chrome/lanes.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/times.h"
#include "import/common/xspace_fields.h"

namespace stepscope::chrome {
namespace {

using Writer = protozero::pbf_writer;

struct Slice {
  const Item* item;
  std::string name;
  std::vector<std::pair<std::string, std::string>> stats;

  bool Has(std::string_view stat) const {
    return std::ranges::any_of(stats, [&](auto& entry) { return entry.first == stat; });
  }
  PicoSum start() const { return item->start(); }
  PicoSum end() const { return item->start() + item->duration; }
};

// Threads can share a name, so a line's key is its name, a zero byte and its id.
using Lines = std::map<std::string, std::vector<Slice>>;

std::string_view LineName(const Lines::value_type& line) {
  return std::string_view(line.first).substr(0, line.first.find('\0'));
}

// "/device:TPU:0", from "host /device:TPU:0 (pid 3)" in some versions.
std::string_view PlaneName(std::string_view process) {
  const size_t start = std::min(process.find("/device:"), process.find("/host:"));
  return start == std::string_view::npos ? "" : Before(process.substr(start), " (pid");
}

Slice SliceOf(const Document& document, size_t batch, const Item& item) {
  Slice slice{&item, TextOf(DescribedEvent(document.descriptions, item.description).name)};
  const char* at = item.args == 0 ? "" : document.args[batch].data() + item.args - 1;
  ForEachMember(at, [&](std::string_view key, std::string_view value) {
    if (key == "long_name") {
      slice.name = TextOf(value);
    } else {
      slice.stats.emplace_back(key, TextOf(value));
    }
  });
  // The export leaves out every stat that starts with an underscore, and a TPU op's FLOPs.
  if (slice.Has("step_num")) slice.stats.emplace_back("_r", "1");
  for (size_t i = 0; !slice.Has("flops") && i < slice.stats.size(); ++i) {
    if (slice.stats[i].first == "model_flops")
      slice.stats.emplace_back("flops", slice.stats[i].second);
  }
  return slice;
}

// The export also drops the flow from a CPU op to its end marker, so this restores it. A marker
// inside an op of the same name belongs to that op. Any other belongs to the oldest unfinished op
// of that name.
void LinkEndMarkers(Lines& lines) {
  std::map<std::string_view, std::vector<Slice*>> by_op;
  for (auto& [name, slices] : lines) {
    for (Slice& slice : slices) {
      std::string_view op = slice.name;
      if (ConsumePrefix(op, "end: ") || slice.Has("hlo_op")) by_op[op].push_back(&slice);
    }
  }
  uint64_t flow = 0;
  for (auto& [op, slices] : by_op) {
    std::ranges::stable_sort(slices, {}, &Slice::start);
    std::deque<Slice*> waiting;
    for (Slice* slice : slices) {
      if (!slice->name.starts_with("end: ")) {
        waiting.push_back(slice);
        continue;
      }
      if (waiting.empty()) continue;
      constexpr ptrdiff_t kMostAtOnce = 1024;
      const auto recent = waiting.end() - std::min(std::ssize(waiting), kMostAtOnce);
      auto owner = std::find_if(recent, waiting.end(), [&](Slice* candidate) {
        return candidate->item->lane == slice->item->lane && candidate->end() >= slice->start();
      });
      if (owner == waiting.end()) owner = waiting.begin();
      const std::string id = std::to_string(++flow);
      (*owner)->stats.insert((*owner)->stats.end(), {{"_pt", "0"}, {"_p", id}});
      slice->stats.insert(slice->stats.end(), {{"_ct", "0"}, {"_c", id}});
      waiting.erase(owner);
    }
  }
}

// The export drops a TPU op's program id, but the name of the execution around the op has it.
void AddPrograms(Lines& lines) {
  const auto executions = std::ranges::find(lines, "XLA Modules", LineName);
  const auto ops = std::ranges::find(lines, "XLA Ops", LineName);
  if (executions == lines.end() || ops == lines.end()) return;
  for (Slice& op : ops->second) {
    const PicoSum middle = op.start() + op.item->duration / 2;
    const auto after =
        std::partition_point(executions->second.begin(), executions->second.end(),
                             [&](auto& execution) { return execution.start() <= middle; });
    if (after == executions->second.begin() || after[-1].end() < middle || op.Has("hlo_module"))
      continue;
    op.stats.emplace_back("hlo_module", after[-1].name);
  }
}

void WriteNames(const Dictionary& names, uint32_t field, Writer& plane) {
  for (size_t id = 0; id < names.size(); ++id) {
    Writer entry(plane, field);
    entry.add_uint64(MapEntryField::kKey, id);
    Writer(entry, MapEntryField::kValue)
        .add_string(XMetadata::kName, std::string(names.Joined(id)));
  }
}

void WritePlane(std::string_view name, const Lines& lines, int64_t origin_ns, Writer& space) {
  Writer plane(space, XSpace::kPlanes);
  plane.add_string(XPlane::kName, std::string(name));
  Dictionary event_names;
  Dictionary stat_names;
  for (const auto& entry : lines) {
    Writer line(plane, XPlane::kLines);
    line.add_string(XLine::kName, std::string(LineName(entry)));
    for (const Slice& slice : entry.second) {
      const PicoSum start = slice.start() - PicoSum{origin_ns} * kNanosecond;
      Writer event(line, XLine::kEvents);
      event.add_uint64(XEvent::kMetadataId, event_names.Add(slice.name));
      event.add_int64(XEvent::kOffsetPs, slice.item->timed ? static_cast<Picos>(std::clamp<PicoSum>(
                                                                 start, -kTimeLimit, kTimeLimit))
                                                           : kTimeLimit);
      event.add_int64(XEvent::kDurationPs, slice.item->duration);
      for (const auto& [stat_name, value] : slice.stats) {
        Writer stat(event, XEvent::kStats);
        stat.add_uint64(XStat::kMetadataId, stat_names.Add(stat_name));
        if (const std::optional<int64_t> number = ParseNumber<int64_t>(value)) {
          stat.add_int64(XStat::kSigned, *number);
        } else {
          stat.add_string(XStat::kText, value);
        }
      }
    }
  }
  WriteNames(event_names, XPlane::kEventMetadata, plane);
  WriteNames(stat_names, XPlane::kStatMetadata, plane);
}

}  // namespace

bool IsXlaExport(const Document& document) {
  return std::ranges::any_of(document.lane_names, [](auto& named) {
    return !named.names_thread && !PlaneName(named.name).empty();
  });
}

Column<char> ToXSpace(const Document& document) {
  const std::vector<Lane> lanes = DescribeLanes(document);
  std::map<std::string_view, Lines> planes;
  for (size_t batch = 0; batch < document.items.size(); ++batch) {
    for (const Item& item : document.items[batch]) {
      if (item.shape != Shape::kSlice && item.shape != Shape::kInstant) continue;
      const Lane& lane = lanes[item.lane];
      planes[PlaneName(lane.process_name)][lane.name + '\0' + lane.process + '/' + lane.thread]
          .push_back(SliceOf(document, batch, item));
    }
  }
  std::string bytes;
  Writer space(bytes);
  const int64_t origin_ns = ChooseOrigin(document);
  for (auto& [name, lines] : planes) {
    for (auto& [key, slices] : lines) std::ranges::stable_sort(slices, {}, &Slice::start);
    if (name.starts_with("/host:")) LinkEndMarkers(lines);
    if (name.starts_with("/device:TPU")) AddPrograms(lines);
    WritePlane(name, lines, origin_ns, space);
    lines.clear();
  }
  Column<char> column;
  column.Append(bytes);
  return column;
}

}  // namespace stepscope::chrome
