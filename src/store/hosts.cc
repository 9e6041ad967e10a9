#include "store/hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <span>

#include "base/error.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "import/formats.h"
#include "import/names/engines.h"
#include "io/content.h"
#include "io/file_version.h"
#include "io/process.h"
#include "io/storage.h"
#include "store/cache.h"
#include "store/cache_filler.h"
#include "store/discovery/engine_files.h"

namespace stepscope {
namespace {

constexpr std::string_view kHostUnreadable = "host-unreadable";

// Small files are read side by side; a large one gets every core to itself.
size_t BatchSize(std::span<const HostFile> files) {
  constexpr uint64_t kBatchBytes = uint64_t{16} << 20;
  size_t count = 1;
  uint64_t bytes = files[0].size;
  for (; count < std::min(files.size(), 8 * CoreCount()); ++count) {
    bytes += files[count].size;
    if (bytes > kBatchBytes) break;
  }
  return count;
}

// A trace points into its file, and readers pass over a file more than once, so a mapping whose
// bytes can change is not safe. The copy has no name once it is mapped.
std::shared_ptr<const Input> OpenCopyOf(const std::string& path) {
  try {
    const ScratchFolder scratch;
    std::error_code error;
    if (std::filesystem::copy_file(path, scratch.PathOf("copy"), error))
      return Input::Open(scratch.PathOf("copy"));
  } catch (const Error&) {
    // A container may have no temporary folder, or a small one.
  }
  const auto input = Input::Open(path);
  CheckFitsInMemory(input->bytes().size());
  Column<char> copy;
  copy.Append(input->bytes());
  return Input::Own(std::move(copy));
}

// Compressed files can be joined as they are, but only to others of their kind.
std::shared_ptr<const Input> OpenStages(const HostFile& file) {
  std::vector<std::shared_ptr<const Input>> inputs{Input::Open(file.Location())};
  for (const std::string& location : file.StageLocations()) inputs.push_back(Input::Open(location));
  const bool alike = std::ranges::all_of(inputs, [&](const auto& input) {
    return input->bytes().substr(0, 1) == inputs[0]->bytes().substr(0, 1);
  });
  CheckFitsInMemory(file.size);
  Column<char> joined;
  for (const auto& input : inputs) {
    const Column<char> unpacked = alike ? Column<char>() : ContentStream::Open(input)->ReadAll();
    joined.Append(alike ? input->bytes() : std::string_view(unpacked.begin(), unpacked.size()));
  }
  return Input::Own(std::move(joined));
}

std::shared_ptr<const Input> OpenFile(const HostFile& file) {
  if (file.input) return file.input;
  if (!file.stages.empty()) return OpenStages(file);
  // What was unpacked is a copy already, and so is each member that is read of a combined archive.
  const bool is_private = file.unpacked || file.archive;
  return file.read_from_copy && !is_private ? OpenCopyOf(file.path) : Input::Open(file.Location());
}

}  // namespace

Host ReadHost(const HostFile& file, const ReadOptions& options, Progress& progress) {
  if (storage::IsBucket(file.path))
    return ReadHost(HostAddress::Of(file).Open(), options, progress);
  constexpr uint64_t kLargeFile = uint64_t{16} << 20;
  constexpr std::chrono::milliseconds kSlowRead(250);
  // Arguments stay in the file, so a cache entry would not spare reading it.
  const bool arguments = options.reads == Reads::kArguments;
  const std::string key = options.use_cache && !arguments ? TraceKey(file) : "";
  try {
    if (std::optional<Trace> trace = CachedTrace(key)) return {std::move(trace)};
    const auto started = std::chrono::steady_clock::now();
    const std::string location = file.Location();
    const std::string version = VersionOf(location).id;
    const auto check_unchanged = [&] {
      // A file that was removed meanwhile has kept its bytes.
      if (const std::string now = VersionOf(location).id; !now.empty() && now != version)
        throw Error("changed while it was being read; try again once it is written");
    };
    const auto input = OpenFile(file);
    check_unchanged();
    Host host{
        ImportHost({file.host, input, arguments, &progress, false, location, options.use_cache,
                    file.part, file.archive, options.reads == Reads::kDeviceEvents,
                    !file.stages.empty(), GraphFilesOf(file)})};
    if (!file.read_from_copy) check_unchanged();
    const auto elapsed = std::chrono::steady_clock::now() - started;
    const bool is_cheap = file.size < kLargeFile && elapsed < kSlowRead;
    if (key.empty() || (is_cheap && !options.must_cache)) return host;
    // The trace is cached now only if that takes a small share of the time that reading it took.
    constexpr int kNegligible = 20;
    if (options.must_cache ||
        (options.reads == Reads::kAllEvents && TimeToCache(*host.trace) * kNegligible < elapsed)) {
      CacheTrace(key, *host.trace);
    } else {
      host.cache_later = FitsInCache(*host.trace);
    }
    return host;
  } catch (const Error& error) {
    return {.failure = fmt::format("{}{}: {}", file.path, file.member, error.what())};
  } catch (const std::bad_alloc&) {
    return {.failure = file.path + file.member +
                       ": needs more memory than there is; use a larger machine"};
  }
}

HostIdentity IdentityOf(const HostFile& file, const Trace& trace) {
  HostIdentity host{trace.host, trace.caveats};
  if (std::ranges::any_of(trace.devices,
                          [](const Device& device) { return device.work.size() > 0; })) {
    host.fingerprint =
        HashOf(file.size, trace.event_count, trace.extent.start, trace.extent.end,
               trace.origin_unix_ns.value_or(0), trace.host == file.host ? "" : trace.host);
  } else if (trace.device_kind != DeviceKind::kGpu && !trace.is_dump()) {
    host.caveats.Add("nothing-recorded",
                     "No op ran while the profiler was on, or none was recorded. Check that the "
                     "capture covers some steps and waits for their results.");
  }
  return host;
}

std::string HostList::Add(const HostFile& file, const HostIdentity& host) {
  caveats_.Add(host.caveats);
  const bool repeated = !names_.insert(host.host).second;
  caveats_.Add("ranks-repeated",
               "Several files record the same rank, so they may be of different runs or "
               "windows. Each is read as a host of its own; give one capture's files by name.",
               // A server's replicas each count their ranks from zero.
               repeated && !ReadEngineFileName(file.host).is_worker ? 1 : 0);
  if (host.fingerprint && !fingerprints_.insert(*host.fingerprint).second) {
    caveats_.Add("hosts-identical",
                 "Some files have the same size, events and times as another. If they are "
                 "copies, totals count the same work more than once.");
  }
  return repeated ? fmt::format("{} ({})", host.host, file.host) : host.host;
}

void HostList::AddFailure(const std::string& failure) {
  failures_.push_back(failure);
  caveats_.Add(kHostUnreadable, failure + ". That host is left out.");
}

Caveats HostList::Close() && {
  if (!names_.empty() || failures_.empty()) return std::move(caveats_);
  throw Error(failures_.size() == 1
                  ? failures_[0]
                  : fmt::format("{} (no other of the {} files can be read either)", failures_[0],
                                failures_.size()));
}

bool LacksAHost(const Caveats& caveats) {
  return std::ranges::count(caveats.list(), kHostUnreadable, &Caveat::code) > 0;
}

Caveats ReadBatches(const Capture& capture, const ReadOptions& options, Progress& progress,
                    const std::function<void(const Hosts&)>& take) {
  HostList host_list(capture);
  uint64_t finished = progress.done;
  for (std::span<const HostFile> rest = capture.files; !rest.empty();) {
    std::vector<Host> batch(BatchSize(rest));
    ParallelFor(batch.size(), [&](size_t i) { batch[i] = ReadHost(rest[i], options, progress); });
    Hosts hosts;
    for (size_t i = 0; i < batch.size(); ++i) {
      finished += rest[i].size;
      std::optional<Trace>& trace = batch[i].trace;
      if (!trace) {
        host_list.AddFailure(batch[i].failure);
        continue;
      }
      trace->host = host_list.Add(rest[i], IdentityOf(rest[i], *trace));
      hosts.push_back(std::make_shared<const Trace>(std::move(*trace)));
      if (batch[i].cache_later && options.filler != nullptr) options.filler->Add(rest[i]);
    }
    take(hosts);
    progress.done = finished;
    rest = rest.subspan(batch.size());
  }
  return std::move(host_list).Close();
}

Capture LoadCapture(Capture capture, const ReadOptions& options, Progress& progress) {
  Hosts all;
  capture.caveats = ReadBatches(capture, options, progress, [&](const Hosts& hosts) {
    all.insert(all.end(), hosts.begin(), hosts.end());
  });
  capture.hosts = std::move(all);
  return capture;
}

}  // namespace stepscope
