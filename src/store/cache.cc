#include "store/cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <isa-l/crc64.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/parallel.h"
#include "io/cache_folder.h"
#include "io/file_version.h"
#include "io/output_file.h"
#include "io/process.h"
#include "store/packed_folder.h"

namespace stepscope {
namespace {

// An entry is its key and its value, encoded, and then a checksum of each block of those.
constexpr size_t kBlock = size_t{8} << 20;

uint64_t Checksum(uint64_t so_far, std::string_view bytes) {
  return crc64_ecma_refl(so_far, reinterpret_cast<const unsigned char*>(bytes.data()),
                         bytes.size());
}

std::string PathOf(std::string_view kind, const std::string& key) {
  return fmt::format("{}/{}/{:016x}", CacheRoot(), kind, Hash()(key));
}

void WriteEntry(std::string_view kind, const std::string& key,
                const std::function<void(Encoder&)>& encode) {
  if (CacheFolder(kind).empty()) return;
  try {
    OutputFile file(PathOf(kind, key));
    std::ofstream stream(file.draft(), std::ios::binary);
    std::vector<uint64_t> sums;
    size_t written = 0;
    Encoder out([&](std::string_view bytes) {
      for (std::string_view part; !bytes.empty(); bytes.remove_prefix(part.size())) {
        if (written % kBlock == 0) sums.push_back(0);
        part = bytes.substr(0, kBlock - written % kBlock);
        sums.back() = Checksum(sums.back(), part);
        written += part.size();
        if (written > CacheLimit() || !(stream << part)) throw Error("no room");
      }
    });
    out(key);
    encode(out);
    std::move(out).Finish();
    stream << std::string_view(reinterpret_cast<const char*>(sums.data()),
                               sums.size() * sizeof(uint64_t));
    stream.close();
    if (stream) file.Commit();
  } catch (const std::exception&) {
    return;
  }
}

bool IsWhole(std::string_view entry) {
  const size_t blocks =
      (entry.size() + kBlock + sizeof(uint64_t) - 1) / (kBlock + sizeof(uint64_t));
  if (entry.size() <= blocks * sizeof(uint64_t)) return false;
  const std::string_view body = entry.substr(0, entry.size() - blocks * sizeof(uint64_t));
  std::vector<uint64_t> sums(blocks);
  ParallelFor(blocks, [&](size_t i) {
    sums[i] = Checksum(0, body.substr(std::min(i * kBlock, body.size()), kBlock));
  });
  return std::memcmp(sums.data(), body.end(), blocks * sizeof(uint64_t)) == 0;
}

// Returns the mapped entry, or null.
std::shared_ptr<const Input> ReadEntry(std::string_view kind, const std::string& key,
                                       const std::function<void(Decoder&)>& decode) {
  const std::string path = PathOf(kind, key);
  if (key.empty() || access(path.c_str(), R_OK) != 0) return nullptr;
  try {
    auto entry = Input::Open(path);
    if (!IsWhole(entry->bytes())) return nullptr;
    Decoder in(entry->bytes());
    std::string stored_key;
    in(stored_key);
    if (stored_key != key) return nullptr;
    decode(in);
    MarkUsed(path);
    return entry;
  } catch (const Error&) {
    return nullptr;
  }
}

// The binding fails to compile once Trace gains a field.
template <typename Codec, typename AnyTrace>
void Transfer(Codec& codec, AnyTrace& trace) {
  auto& [host, origin, process, kind, extent, count, inferred, unread, partial, events, tracks,
         labels, ops, programs, unused, devices, untimed, finished, recorded, steps, compilations,
         waits, evaluations, allocations, caveats, arguments, text, buffers] = trace;
  codec(host, origin, process, kind, extent, count, inferred, unread, partial, events, tracks,
        labels, ops, programs, unused, devices, untimed, finished, recorded, steps, compilations,
        waits, evaluations, allocations, caveats);
}

bool HasRoomFor(const Trace& trace, const std::string& folder) {
  constexpr uint64_t kBytesPerEvent = 40;
  const uint64_t bytes = trace.event_count * kBytesPerEvent;
  struct statvfs disk {};
  return bytes <= CacheLimit() && statvfs(folder.c_str(), &disk) == 0 &&
         bytes <= disk.f_bavail * disk.f_frsize / 4;
}

// Each writer keeps a trace in memory, so only a few may be at work.
bool TakeWritersPlace(const std::string& folder) {
  for (const char* name : {"/lock-0", "/lock-1"}) {
    const int lock = open((folder + name).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0) return true;
  }
  return false;
}

// Whoever waits for this program's output, or its sockets, must not wait for the writer too.
void Detach() {
  setsid();
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing, stream);
  closefrom(STDERR_FILENO + 1);
  constexpr unsigned kLongestWriteSeconds = 900;
  sigset_t no_signals;
  sigemptyset(&no_signals);
  pthread_sigmask(SIG_SETMASK, &no_signals, nullptr);
  alarm(kLongestWriteSeconds);
  const sched_param none{};
  sched_setscheduler(0, SCHED_IDLE, &none);
}

}  // namespace

std::string TraceKey(const HostFile& file) {
  if (file.input || CacheRoot().empty()) return {};
  const FileVersion version = VersionOf(file.path);
  if (version.id.empty() || version.unsettled.count() > 0) return {};
  // An archive may have changed since it was unpacked.
  if (file.unpacked && file.unpacked->version != version.id) return {};
  return Encode(BuildId(), file.host, file.path, file.member, file.part, version.id);
}

std::optional<Trace> CachedTrace(const std::string& key) {
  Trace trace;
  auto entry = ReadEntry("traces", key, [&](Decoder& in) { Transfer(in, trace); });
  if (!entry) return std::nullopt;
  trace.buffers.push_back(std::move(entry));
  return trace;
}

void CacheTraceLater(const std::string& key, const Trace& trace) {
  const std::string folder = key.empty() ? "" : CacheFolder("traces");
  if (folder.empty() || !HasRoomFor(trace, folder)) return;
  const pid_t child = fork();
  if (child > 0) WaitFor(child);
  if (child != 0) return;
  // The child only starts the writer, which is then no process's to wait for.
  if (fork() == 0) {
    Detach();
    if (TakeWritersPlace(folder)) {
      WriteEntry("traces", key, [&](Encoder& out) { Transfer(out, trace); });
      TrimCache();
    }
  }
  _exit(0);
}

std::string AnswerKey(const Analysis& analysis, const Request& request,
                      const std::vector<Capture>& captures) {
  std::string key = Encode(std::string(analysis.name), request.options, request.unprofiled,
                           analysis.gpu_events_suffice(request));
  for (const Capture& capture : captures) {
    if (!request.use_cache || !capture.hosts.empty()) return {};
    key += Encode(capture.name, capture.caveats, capture.files.size());
    for (const HostFile& file : capture.files) {
      const std::string own = TraceKey(file);
      if (own.empty()) return {};
      key += own;
    }
  }
  return key;
}

std::optional<Result> CachedAnswer(const std::string& key, const Analysis& analysis) {
  Result result{.analysis = analysis.name};
  const auto decode = [&](Decoder& in) {
    std::vector<std::string> names;
    in(result.caveats, result.gate_failed, names);
    for (const std::string& name : names) {
      const auto spec = std::find_if(analysis.tables.begin(), analysis.tables.end(),
                                     [&](const TableSpec* s) { return s->name == name; });
      if (spec == analysis.tables.end()) throw Error("no such table");
      in(result.tables.emplace_back(**spec));
    }
  };
  return ReadEntry("answers", key, decode) ? std::optional(std::move(result)) : std::nullopt;
}

void CacheAnswer(const std::string& key, const Result& result) {
  constexpr size_t kMostCells = 100'000;  // A millisecond's writing.
  constexpr size_t kAnswersPerTrim = 32;
  size_t cells = 0;
  std::vector<std::string> names;
  for (const Table& table : result.tables) {
    cells += (table.rows() + table.rows_left_out()) * table.spec().columns.size();
    names.emplace_back(table.spec().name);
  }
  // What keeps a host from being read, such as a missing nsys, may pass.
  const auto& caveats = result.caveats.list();
  const bool partial = std::any_of(caveats.begin(), caveats.end(),
                                   [](const Caveat& c) { return c.code == "host-unreadable"; });
  if (key.empty() || partial || cells > kMostCells) return;
  WriteEntry("answers", key, [&](Encoder& out) {
    out(result.caveats, result.gate_failed, names);
    for (const Table& table : result.tables) out(table);
  });
  if (Hash()(key) % kAnswersPerTrim == 0) TrimCache();
}

}  // namespace stepscope
