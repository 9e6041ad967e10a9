#include "export/flame_graphs.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "io/gzip.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

using Writer = protozero::pbf_writer;

// Field numbers, from pprof's profile.proto.
enum ProfileField : uint8_t {
  kSampleType = 1,
  kSample = 2,
  kLocation = 4,
  kFunction = 5,
  kString = 6
};
enum ValueTypeField : uint8_t { kType = 1, kUnit = 2 };
enum SampleField : uint8_t { kSampleLocations = 1, kSampleValue = 2 };
enum LocationField : uint8_t { kLocationId = 1, kLine = 4 };
enum LineField : uint8_t { kLineFunction = 1 };
enum FunctionField : uint8_t { kFunctionId = 1, kFunctionName = 2 };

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
  for (const char* text : {"", "device_time", "nanoseconds"}) profile.add_string(kString, text);
  constexpr uint64_t kTypeString = 1, kUnitString = 2, kFirstFrame = 3;
  {
    Writer sample_type(profile, kSampleType);
    sample_type.add_int64(kType, kTypeString);
    sample_type.add_int64(kUnit, kUnitString);
  }
  // A frame's place in the table of strings is also the id of its function and of its location.
  std::map<std::string, uint64_t> ids;
  const auto id_of = [&](std::string_view frame) {
    const auto [entry, added] = ids.try_emplace(std::string(frame), kFirstFrame + ids.size());
    const uint64_t id = entry->second;
    if (!added) return id;
    profile.add_string(kString, entry->first);
    {
      Writer function(profile, kFunction);
      function.add_uint64(kFunctionId, id);
      function.add_uint64(kFunctionName, id);
    }
    Writer location(profile, kLocation);
    location.add_uint64(kLocationId, id);
    Writer(location, kLine).add_uint64(kLineFunction, id);
    return id;
  };
  for (size_t row = 0; row < stacks.rows(); ++row) {
    const std::string stack = StackAt(stacks, row);
    std::vector<uint64_t> locations;
    for (const std::string_view frame : Split(stack, ';')) locations.push_back(id_of(frame));
    Writer sample(profile, kSample);
    sample.add_packed_uint64(kSampleLocations, locations.rbegin(), locations.rend());
    sample.add_int64(kSampleValue, NanosecondsAt(stacks, row));
  }
  return Gzipped(bytes, /*level=*/6);
}

}  // namespace stepscope
