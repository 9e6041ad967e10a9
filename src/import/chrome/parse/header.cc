#include "import/chrome/parse/header.h"

#include <algorithm>

#include "base/text.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/parse/key_search.h"

namespace stepscope::chrome {
namespace {

std::string_view Member(std::string_view object, std::string_view name) {
  std::string_view found;
  ForEachMember(object.data(), [&](std::string_view key, std::string_view value) {
    if (key == name) found = value;
  });
  return found;
}

}  // namespace

// ROCm's events may count a machine's CPUs and hidden GPUs too, while the header counts only the
// visible GPUs. If those are all alike, it does not matter which one is meant.
Header::Gpu Header::GpuNumbered(int64_t number) const {
  if (const auto found = devices.find(number); found != devices.end()) return found->second;
  if (devices.empty() || number < 0) return {};
  const Gpu& first = devices.begin()->second;
  const bool alike = std::ranges::all_of(devices, [&](const auto& entry) {
    return entry.second.model == first.model && entry.second.hardware.cores == first.hardware.cores;
  });
  return alike ? first : Gpu();
}

void Header::Read(std::string_view key, std::string_view value) {
  if (key == "baseTimeNanoseconds") {
    base_time_ns = IntegerOf(value);
  } else if (key == "distributedInfo") {
    rank = IntegerOf(Member(value, "rank"));
  } else if (key == "deviceProperties" || key == "computeProperties") {
    ForEachElement(value.data(), [&](std::string_view device) {
      const std::optional<int64_t> id = IntegerOf(Member(device, "id"));
      const auto number = [&](std::string_view name) {
        return static_cast<double>(
            std::clamp<int64_t>(IntegerOf(Member(device, name)).value_or(0), 0, INT64_MAX / 4));
      };
      if (!id) return;
      devices[*id] = {TextOf(Member(device, "name")),
                      {.memory_bytes = number("totalGlobalMem"),
                       .cores = number("numSms"),
                       .capability = static_cast<int>(
                           std::min(number("computeMajor") * 10 + number("computeMinor"), 1e4)),
                       .amd = number("warpSize") == 64}};
    });
  } else if (IsAnyOf(key, {"ERROR", "WARNING", "INFO"})) {
    ForEachElement(value.data(), [&](std::string_view line) {
      // Each line starts with a time and a place in Kineto's source, up to a bracket.
      const std::string text = TextOf(line);
      const size_t bracket = text.find("] ");
      const std::string message = bracket == std::string::npos ? text : text.substr(bracket + 2);
      if (key == "ERROR") {
        recorder_messages.Add("recorder-error", message);
      } else if (key == "WARNING" || Contains(message, "stopped early? = 1")) {
        recorder_messages.Add("recorder-warning", message);
      }
    });
  }
}

void Header::Salvage(std::string_view key, std::string_view text) {
  for (size_t at = 0; key == "distributedInfo" && at < text.size(); ++at) {
    const std::optional<KeyAt> inner = FindKeyAt(text, at);
    if (!inner || inner->name != "rank") continue;
    const std::string_view rest = text.substr(inner->value);
    rank = ParseNumber<int64_t>(rest.substr(0, rest.find_first_not_of("0123456789")));
    return;
  }
}

}  // namespace stepscope::chrome
