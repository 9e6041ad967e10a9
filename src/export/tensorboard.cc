#include "export/tensorboard.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/error.h"
#include "io/output_file.h"
#include "runs/metrics.h"
#include "runs/run_folder.h"
#include "runs/segments.h"

namespace stepscope {
namespace {

// Fields of TensorFlow's Event, Summary and Summary.Value.
enum EventField : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5 };
enum SummaryField : uint8_t { kValue = 1 };
enum ValueField : uint8_t { kTag = 1, kSimpleValue = 2 };

template <typename Integer>
std::string BytesOf(Integer value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// TFRecord stores a CRC-32C that is rotated and offset.
std::string Checksum(std::string bytes) {
  constexpr int kRotation = 15;
  constexpr uint32_t kOffset = 0xa282ead8;
  const uint32_t crc = ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()),
                                    static_cast<int>(bytes.size()), ~0U);
  return BytesOf(std::rotr(crc, kRotation) + kOffset);
}

std::string Record(const std::string& event) {
  const std::string length = BytesOf<uint64_t>(event.size());
  return length + Checksum(length) + event + Checksum(event);
}

std::string EventOf(const std::string& tag, const runs::Point& point) {
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(kWallTime, point.time);
  event.add_int64(kStep, point.step == runs::Point::kNoStep ? 0 : point.step);
  {
    protozero::pbf_writer summary(event, kSummary);
    protozero::pbf_writer value(summary, kValue);
    value.add_string(kTag, tag);
    value.add_float(kSimpleValue, static_cast<float>(point.value));
  }
  return bytes;
}

// TensorBoard knows no kinds of step, so a kind becomes a prefix where a name needs one.
std::string TagOf(const runs::Series& series, const std::vector<runs::Series>& all) {
  const bool is_shared = std::ranges::count(all, series.name, &runs::Series::name) > 1;
  const bool is_plain = series.kind.empty() || series.kind == "train";
  return series.kind == "system" || (is_shared && !is_plain) ? series.kind + '/' + series.name
                                                             : series.name;
}

void WriteEvents(const std::vector<runs::Series>& all, const Sink& write) {
  constexpr size_t kChunkBytes = 1 << 20;
  std::string version;
  protozero::pbf_writer(version).add_string(kFileVersion, "brain.Event:2");
  std::string chunk = Record(version);
  for (const runs::Series& series : all) {
    const std::string tag = TagOf(series, all);
    for (const runs::Point& point : series.points) {
      if (!point.superseded) chunk += Record(EventOf(tag, point));
      if (chunk.size() < kChunkBytes) continue;
      write(chunk);
      chunk.clear();
    }
  }
  write(chunk);
}

}  // namespace

Caveats ExportTensorBoard(const std::string& run, const std::string& folder) {
  Caveats caveats = runs::ReadRun(run).caveats;
  std::set<int64_t> processes;
  for (const runs::Segment& segment : runs::FindSegments(run, std::nullopt))
    processes.insert(segment.process);
  if (processes.empty()) throw Error(run + ": has no metrics yet");
  for (const int64_t process : processes) {
    std::filesystem::path place = folder;
    if (process != *processes.begin()) place /= fmt::format("process-{}", process);
    std::error_code error;
    std::filesystem::create_directories(place, error);
    if (error) throw Error(fmt::format("{}: cannot be made ({})", place.string(), error.message()));
    const std::vector<runs::Series> all = runs::ReadMetrics(run, {.process = process}, caveats);
    WriteFile(place / "events.out.tfevents.0.stepscope",
              [&](const Sink& write) { WriteEvents(all, write); });
  }
  return caveats;
}

}  // namespace stepscope
