#include "import/xplane/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "table/data_writers.h"

namespace stepscope::xplane {
namespace {

// Readers of JSON lose digits beyond 2^53.
template <typename Integer>
std::string IntegerJson(Integer value) {
  const bool exact = std::abs(static_cast<double>(value)) < 0x1p53;
  return exact ? std::to_string(value) : fmt::format("\"{}\"", value);
}

std::string ToJson(const Stat& stat, const StatNames& names) {
  std::string json;
  switch (stat.kind) {
    case Stat::Kind::kNone:
      return "null";
    case Stat::Kind::kDouble: {
      const auto number = std::bit_cast<double>(stat.bits);
      return std::isfinite(number) ? fmt::format("{}", number) : "null";
    }
    case Stat::Kind::kUnsigned:
      return IntegerJson(stat.bits);
    case Stat::Kind::kSigned:
      return IntegerJson(static_cast<int64_t>(stat.bits));
    case Stat::Kind::kBytes:
      return fmt::format("\"({} bytes)\"", stat.bits);
    default:
      AppendJsonString(json, stat.Text(names));
      return json;
  }
}

}  // namespace

std::vector<Argument> ReadArguments(const Space& space, std::string_view bytes, uint64_t offset) {
  const auto plane = std::partition_point(space.planes.begin(), space.planes.end(), [&](auto& p) {
    return p.message.data() + p.message.size() <= bytes.data() + offset;
  });
  std::vector<Argument> arguments;
  const auto add_stats = [&](std::string_view message, uint32_t field) {
    for (WireReader in(message); in.Next();) {
      if (in.field() != field) continue;
      const Stat stat = Stat::Read(in.Bytes());
      const std::string name(plane->stat_names.NameOf(stat.id));
      std::erase_if(arguments, [&](const Argument& argument) { return argument.name == name; });
      if (!name.empty()) arguments.push_back({name, ToJson(stat, plane->stat_names)});
    }
  };
  WireReader event(bytes.substr(offset));
  event.Next();
  uint64_t metadata_id = 0;
  for (WireReader in(event.Bytes()); in.Next();) {
    if (in.field() == XEvent::kMetadataId) metadata_id = in.Unsigned();
  }
  add_stats(plane->metadata[plane->MetadataIndex(metadata_id)].message, XMetadata::kStats);
  add_stats(event.Bytes(), XEvent::kStats);
  return arguments;
}

}  // namespace stepscope::xplane
