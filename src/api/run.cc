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
constexpr uint64_t kBatchBytes = uint64_t{16} << 20;

void CheckOptions(const Analysis& analysis, const Request& request) {
  for (const auto& option : request.options) {
    const auto spec = std::find_if(analysis.options.begin(), analysis.options.end(),
                                   [&](const OptionSpec& s) { return s.name == option.first; });
    if (spec == analysis.options.end()) {
      throw UsageError(fmt::format("{} has no option --{}", analysis.name, option.first));
    }
  }
  CheckChoices(request.options, analysis.options);
  request.Count("top");
  analysis.start(request);
}

struct Host {
  std::optional<Trace> trace;
  std::string failure;
};

struct Reading {
  bool arguments = false;
  bool use_cache = true;
};

Host ReadHost(const HostFile& file, Reading reading, Progress& progress) {
  try {
    return {
        ImportHost({file.host, file.input ? file.input : Input::Open(file.path), reading.arguments,
                    &progress, false, file.path, reading.use_cache, file.part})};
  } catch (const Error& error) {
    return {.failure = fmt::format("{}: {}", file.path, error.what())};
  } catch (const std::bad_alloc&) {
    return {.failure = file.path + ": needs more memory than there is; use a larger machine"};
  }
}

// Notices what is odd about a host beside those before it.
class Roll {
 public:
  void Add(const HostFile& file, Trace& trace, Caveats& caveats) {
    caveats.Add(trace.caveats);
    if (!names_.insert(trace.host).second) {
      caveats.Add("ranks-repeated",
                  "Several files record the same rank, so they may be of different runs or "
                  "windows. Each is read as a host of its own; give one capture's files by name.");
      trace.host += fmt::format(" ({})", file.host);
    }
    const bool any_work = std::any_of(trace.devices.begin(), trace.devices.end(),
                                      [](const Device& device) { return device.work.size() > 0; });
    if (!any_work && trace.device_kind != DeviceKind::kGpu) {
      caveats.Add("nothing-recorded",
                  "No op ran while the profiler was on, or none was recorded. Check that the "
                  "capture covers some steps and waits for their results.");
    }
    const uint64_t fingerprint =
        HashOf(file.size, trace.event_count, trace.extent.start, trace.extent.end,
               trace.origin_unix_ns.value_or(0), trace.host == file.host ? "" : trace.host);
    if (any_work && !fingerprints_.insert(fingerprint).second) {
      caveats.Add("hosts-identical",
                  "Some files have the same size, events and times as another. If they are "
                  "copies, totals count the same work more than once.");
    }
  }

 private:
  HashSet<std::string> names_;
  HashSet<uint64_t> fingerprints_;
};

size_t BatchSize(std::span<const HostFile> files) {
  size_t count = 1;
  uint64_t bytes = files[0].size;
  for (; count < std::min(files.size(), 8 * CoreCount()); ++count) {
    bytes += files[count].size;
    if (bytes > kBatchBytes) break;
  }
  return count;
}

using Hosts = std::vector<std::shared_ptr<const Trace>>;

// Hands over the hosts that can be read, in order, a batch at a time.
Caveats ReadBatches(const Capture& capture, Reading reading, Progress& progress,
                    const std::function<void(Hosts)>& take) {
  Caveats caveats = capture.caveats;

  std::vector<std::string> failures;
  Roll roll;
  uint64_t finished = progress.done;
  for (std::span<const HostFile> rest = capture.files; !rest.empty();) {
    std::vector<Host> batch(BatchSize(rest));
    ParallelFor(batch.size(), [&](size_t i) { batch[i] = ReadHost(rest[i], reading, progress); });
    Hosts hosts;
    for (size_t i = 0; i < batch.size(); ++i) {
      finished += rest[i].size;
      if (batch[i].trace) {
        roll.Add(rest[i], *batch[i].trace, caveats);
        hosts.push_back(std::make_shared<const Trace>(std::move(*batch[i].trace)));
      } else {
        failures.push_back(batch[i].failure);
        caveats.Add("host-unreadable", batch[i].failure + ". That host is left out.");
      }
    }
    take(std::move(hosts));
    progress.done = finished;
    rest = rest.subspan(batch.size());
  }
  if (failures.size() == capture.files.size()) {
    throw Error(failures.size() == 1
                    ? failures[0]
                    : fmt::format("{} (no other of the {} files can be read either)", failures[0],
                                  failures.size()));
  }

  return caveats;
}

Caveats Reduce(const Capture& capture, Reading reading, Reduction& reduction, Progress& progress) {
  const auto summarize = [&](Hosts hosts) {
    std::vector<std::function<void()>> merges(hosts.size());
    ParallelFor(hosts.size(), [&](size_t i) {
      merges[i] = reduction.Summarize(*hosts[i]);
      hosts[i].reset();
    });
    for (const auto& merge : merges) merge();
  };
  if (capture.hosts.empty()) return ReadBatches(capture, reading, progress, summarize);
  summarize(capture.hosts);
  return capture.caveats;
}

}  // namespace

Capture LoadCapture(Capture capture, bool use_cache, Progress& progress) {
  for (const HostFile& file : capture.files) progress.total += file.size;
  Hosts all;
  capture.caveats = ReadBatches(capture, {true, use_cache}, progress, [&](Hosts hosts) {
    all.insert(all.end(), hosts.begin(), hosts.end());
  });
  capture.hosts = std::move(all);
  return capture;
}

std::vector<Capture> FindCaptures(const Analysis& analysis, const std::vector<std::string>& paths) {
  if (!analysis.compares) return {FindCapture(paths)};
  if (paths.size() != 2)
    throw UsageError(fmt::format("{} takes two paths, BEFORE and AFTER", analysis.name));
  return {FindCapture({paths[0]}), FindCapture({paths[1]})};
}

Result RunAnalysis(const Analysis& analysis, Request request,
                   const std::function<std::vector<Capture>()>& find_captures, Progress& progress) {
  CheckOptions(analysis, request);
  const std::vector<Capture> captures = find_captures();
  request.capture = captures[0].name;
  for (const Capture& capture : captures) {
    for (const HostFile& file : capture.files) progress.total += file.size;
  }
  const std::unique_ptr<Reduction> reduction = analysis.start(request);
  Result result{.analysis = analysis.name};
  for (size_t i = 0; i < captures.size(); ++i) {
    if (i > 0) reduction->NextCapture();
    const Caveats caveats =
        Reduce(captures[i], {analysis.reads_arguments, request.use_cache}, *reduction, progress);
    const std::string side = i == 0 ? "Before: " : "After: ";
    for (const Caveat& caveat : caveats.list())
      result.caveats.Add(caveat.code, analysis.compares ? side + caveat.message : caveat.message,
                         caveat.count);
  }
  reduction->Finish(result);
  for (Table& table : result.tables) {
    if (!table.spec().indivisible) table.KeepFirst(request.Count("top").value_or(SIZE_MAX));
  }
  return result;
}

}  // namespace stepscope
