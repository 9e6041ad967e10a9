#include "export/flame_graphs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "io/gzip.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

using Writer = protozero::pbf_writer;

std::string StackAt(const Table& stacks, size_t row) {
  return Printable(stacks.Get<std::string_view>(row, "stack"));
}
int64_t NanosecondsAt(const Table& stacks, size_t row) {
  return std::llround(stacks.Get<double>(row, "self_ms") * 1e6);
}

}  // namespace

std::string ToFolded(const Table& stacks) {
  std::string out;
  for (size_t row = 0; row < stacks.rows(); ++row)
    out += fmt::format("{} {}\n", StackAt(stacks, row), NanosecondsAt(stacks, row));
  return out;
}

std::string ToPprof(const Table& stacks) {
  std::string bytes;
  Writer profile(bytes);
  for (const char* text : {"", "device_time", "nanoseconds"}) profile.add_string(6, text);
  constexpr uint64_t kFirstFrame = 3;
  {
    Writer sample_type(profile, 1);
    sample_type.add_int64(1, 1);
    sample_type.add_int64(2, 2);
  }
  // A frame's place in the table of strings is also the id of its function and of its location.
  std::map<std::string, uint64_t> ids;
  const auto id_of = [&](std::string_view frame) {
    const auto [entry, added] = ids.try_emplace(std::string(frame), kFirstFrame + ids.size());
    const uint64_t id = entry->second;
    if (!added) return id;
    profile.add_string(6, entry->first);
    {
      Writer function(profile, 5);
      function.add_uint64(1, id);
      function.add_uint64(2, id);
    }
    Writer location(profile, 4);
    location.add_uint64(1, id);
    Writer(location, 4).add_uint64(1, id);
    return id;
  };
  for (size_t row = 0; row < stacks.rows(); ++row) {
    const std::string stack = StackAt(stacks, row);
    std::vector<uint64_t> locations;
    for (const std::string_view frame : Split(stack, ';')) locations.push_back(id_of(frame));
    Writer sample(profile, 2);
    sample.add_packed_uint64(1, locations.rbegin(), locations.rend());
    sample.add_int64(2, NanosecondsAt(stacks, row));
  }
  return Gzipped(bytes, /*level=*/6);
}

}  // namespace stepscope
