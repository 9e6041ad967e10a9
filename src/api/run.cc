#include "api/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "api/formats.h"
#include "base/error.h"
#include "base/hash_map.h"
#include "base/parallel.h"

namespace stepscope {
namespace {

// Small files are read side by side; a large one gets every core to itself.
constexpr uint64_t kBatchBytes = uint64_t{32} << 20;

void CheckOptions(const Analysis& analysis, const Request& request) {
  for (const auto& option : request.options) {
    const auto spec = std::find_if(analysis.options.begin(), analysis.options.end(),
                                   [&](const OptionSpec& s) { return s.name == option.first; });
    if (spec == analysis.options.end()) {
      throw UsageError(fmt::format("{} has no option --{}", analysis.name, option.first));
    }
    const auto& choices = spec->choices;
    if (!choices.empty() && std::count(choices.begin(), choices.end(), option.second) == 0) {
      throw UsageError(fmt::format("--{} takes one of {}, not '{}'", option.first,
                                   fmt::join(choices, ", "), option.second));
    }
  }
  request.Count("top");
  analysis.start(request);
}

struct Outcome {
  std::string failure;
  std::function<void()> merge;
  Caveats caveats;
  std::optional<uint64_t> fingerprint;
};

Outcome ReadHost(const HostFile& file, const Analysis& analysis, Reduction& reduction,
                 Progress& progress) {
  try {
    const Trace trace = ImportHost({file.host, file.input ? file.input : Input::Open(file.path),
                                    analysis.reads_arguments, &progress});
    Outcome outcome{.merge = reduction.Summarize(trace), .caveats = trace.caveats};
    const bool any_work = std::any_of(trace.devices.begin(), trace.devices.end(),
                                      [](const Device& device) { return device.work.size() > 0; });
    if (any_work) {
      outcome.fingerprint = HashOf(file.size, trace.event_count, trace.extent.start,
                                   trace.extent.end, trace.origin_unix_ns.value_or(0));
    } else if (trace.device_kind != DeviceKind::kGpu) {
      outcome.caveats.Add("nothing-recorded",
                          "No op ran while the profiler was on, or none was recorded. Check that "
                          "the capture covers some steps and waits for their results.");
    }
    return outcome;
  } catch (const Error& error) {
    return {.failure = fmt::format("{}: {}", file.path, error.what())};
  } catch (const std::bad_alloc&) {
    return {.failure = file.path + ": needs more memory than there is; use a larger machine"};
  }
}

size_t BatchSize(std::span<const HostFile> files) {
  size_t count = 1;
  uint64_t bytes = files[0].size;
  for (; count < std::min(files.size(), 8 * CoreCount()); ++count) {
    bytes += files[count].size;
    if (bytes > kBatchBytes) break;
  }
  return count;
}

}  // namespace

Result RunAnalysis(const Analysis& analysis, Request request,
                   const std::function<Capture()>& find_capture, Progress& progress) {
  CheckOptions(analysis, request);
  const Capture capture = find_capture();
  request.capture = capture.name;
  const std::unique_ptr<Reduction> reduction = analysis.start(request);
  Result result{.analysis = analysis.name, .caveats = capture.caveats};
  for (const HostFile& file : capture.files) progress.total += file.size;

  std::vector<std::string> failures;
  HashSet<uint64_t> fingerprints;
  uint64_t finished = 0;
  for (std::span<const HostFile> rest = capture.files; !rest.empty();) {
    std::vector<Outcome> batch(BatchSize(rest));
    ParallelFor(batch.size(),
                [&](size_t i) { batch[i] = ReadHost(rest[i], analysis, *reduction, progress); });
    for (size_t i = 0; i < batch.size(); ++i) {
      const Outcome& outcome = batch[i];
      finished += rest[i].size;
      if (!outcome.merge) {
        failures.push_back(outcome.failure);
        result.caveats.Add("host-unreadable", outcome.failure + ". That host is left out.");
        continue;
      }
      outcome.merge();
      result.caveats.Add(outcome.caveats);
      if (outcome.fingerprint && !fingerprints.insert(*outcome.fingerprint).second) {
        result.caveats.Add("hosts-identical",
                           "Some files have the same size, events and times as another. If they "
                           "are copies, totals count the same work more than once.");
      }
    }
    progress.done = finished;
    rest = rest.subspan(batch.size());
  }
  if (failures.size() == capture.files.size()) {
    throw Error(failures.size() == 1
                    ? failures[0]
                    : fmt::format("{} (no other of the {} files can be read either)", failures[0],
                                  failures.size()));
  }

  reduction->Finish(result);
  for (Table& table : result.tables) {
    if (!table.spec().indivisible) table.KeepFirst(request.Count("top").value_or(SIZE_MAX));
  }
  return result;
}

}  // namespace stepscope
