#include "store/cache.h"

#include <fmt/core.h>
#include <isa-l/crc64.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "base/codec.h"
#include "base/error.h"
#include "base/parallel.h"
#include "io/cache_folder.h"
#include "io/file_version.h"
#include "io/output_file.h"
#include "store/discovery/engine_files.h"
#include "store/discovery/packed_folder.h"
#include "store/hosts.h"
#include "trace/trace.h"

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

// Encodes or decodes a trace. The binding fails to compile once Trace gains a field, so that none
// is forgotten.
template <typename Codec, typename AnyTrace>
void Transfer(Codec& codec, AnyTrace& trace) {
  auto& [host, origin, process, rank, kind, framework, engine, extent, count, inferred, unread,
         events, tracks, labels, ops, programs, unused, devices, untimed, finished, recorded,
         sequence, logged, steps, compilations, waits, evaluations, allocations, served, sensors,
         snapshot, flight, caveats, arguments, text, buffers, memo] = trace;
  codec(host, origin, process, rank, kind, framework, engine, extent, count, inferred, unread,
        events, tracks, labels, ops, programs, unused, devices, untimed, finished, recorded,
        sequence, logged, steps, compilations, waits, evaluations, allocations, served, sensors,
        caveats);
}

uint64_t EntryBytes(const Trace& trace) {
  constexpr uint64_t kBytesPerEvent = 30;
  return trace.event_count * kBytesPerEvent;
}

}  // namespace

std::string TraceKey(const HostFile& file) {
  if (file.input || CacheRoot().empty()) return {};
  const FileVersion version = VersionOf(file.path);
  if (version.id.empty() || version.unsettled.count() > 0) return {};
  // An archive may have changed since it was unpacked.
  if (file.unpacked && file.unpacked->version != version.id) return {};
  std::string key =
      Encode(BuildId(), file.host, file.path, file.member, file.part, file.stages, version.id);
  if (file.unpacked) return key;
  std::vector<std::string> others = file.StageLocations();
  for (const GraphFile& graphs : GraphFilesOf(file)) {
    others.push_back(graphs.path);
    key += Encode(graphs.path, graphs.batch_size);
  }
  for (const std::string& path : others) {
    const FileVersion other = VersionOf(path);
    if (other.unsettled.count() > 0) return {};
    key += other.id;
  }
  return key;
}

std::optional<Trace> CachedTrace(const std::string& key) {
  Trace trace;
  auto entry = ReadEntry("traces", key, [&](Decoder& in) { Transfer(in, trace); });
  if (!entry) return std::nullopt;
  trace.buffers.push_back(std::move(entry));
  return trace;
}

bool FitsInCache(const Trace& trace) {
  struct statvfs disk {};
  return !trace.is_dump() && EntryBytes(trace) <= CacheLimit() &&
         statvfs(CacheFolder("traces").c_str(), &disk) == 0 &&
         EntryBytes(trace) <= disk.f_bavail * disk.f_frsize / 4;
}

std::chrono::nanoseconds TimeToCache(const Trace& trace) {
  return std::chrono::nanoseconds(EntryBytes(trace));  // At 1 GB a second.
}

void CacheTrace(const std::string& key, const Trace& trace) {
  if (!FitsInCache(trace)) return;
  WriteEntry("traces", key, [&](Encoder& out) { Transfer(out, trace); });
  TrimCache();
}

std::string QuestionOf(const Command& analysis, const Request& request) {
  return Encode(std::string(analysis.name), request.options, request.unprofiled, request.runs,
                RowsWanted(request), analysis.reads(request));
}

std::string EncodeAnswer(const Result& result) {
  Encoder out;
  out(result.caveats, result.gate_failed, result.tables.size());
  for (const Table& table : result.tables) out(std::string(table.spec().name), table);
  return std::move(out).Finish();
}

Result DecodeAnswer(std::string_view bytes, const Command& analysis) {
  Decoder in(bytes);
  Result result;
  size_t tables = 0;
  in(result.caveats, result.gate_failed, tables);
  for (std::string name; result.tables.size() < tables;) {
    in(name);
    const auto spec = std::ranges::find(analysis.tables, name, &TableSpec::name);
    if (spec == analysis.tables.end()) throw Error("no such table");
    in(result.tables.emplace_back(**spec));
  }
  return result;
}

std::string AnswerKey(std::string key, const Capture& capture) {
  if (key.empty() || !capture.hosts.empty()) return {};
  key += Encode(capture.name, capture.caveats, capture.files.size());
  for (const HostFile& file : capture.files) {
    const std::string own = TraceKey(file);
    if (own.empty()) return {};
    key += own;
  }
  return key;
}

std::optional<Result> CachedAnswer(const std::string& key, const Command& analysis) {
  std::optional<Result> result;
  ReadEntry("answers", key, [&](Decoder& in) {
    std::string bytes;
    in(bytes);
    result = DecodeAnswer(bytes, analysis);
  });
  return result;
}

void CacheAnswer(const std::string& key, const Result& result) {
  constexpr size_t kMostCells = 100'000;  // About a millisecond to write.
  constexpr size_t kAnswersPerTrim = 32;
  size_t cells = 0;
  for (const Table& table : result.tables) {
    cells += (table.rows() + table.rows_left_out()) * table.spec().columns.size();
  }
  if (key.empty() || LacksAHost(result.caveats) || cells > kMostCells) return;
  WriteEntry("answers", key, [&](Encoder& out) { out(EncodeAnswer(result)); });
  if (Hash()(key) % kAnswersPerTrim == 0) TrimCache();
}

}  // namespace stepscope
