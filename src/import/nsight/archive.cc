#include "import/nsight/archive.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/csv.h"
#include "base/error.h"
#include "base/hash_map.h"
#include "import/nsight/projection.h"
#include "import/nsight/raw_report.h"
#include "import/nsight/sqlite_export.h"
#include "io/companion.h"
#include "io/content.h"

namespace stepscope::nsight {
namespace {

using Members = std::map<std::string, std::string>;

// "dump/module_0040.NAME.sm_8.0_gpu_after_optimizations.hlo.pb.xz". Processes that shared a
// folder can share an id.
RangeLabels::FindHlo HloFinder(const Archive& archive, const Members& members) {
  std::multimap<uint64_t, std::string> dumps;
  for (const auto& [name, member] : members) {
    std::string_view rest = name;
    ConsumeSuffix(rest, ".xz");
    if (!ConsumePrefix(rest, "dump/module_") || !rest.ends_with("after_optimizations.hlo.pb"))
      continue;
    if (const auto id = ParseNumber<uint64_t>(Before(rest, "."))) dumps.emplace(*id, member);
  }
  return [&archive, dumps](uint64_t id, std::string_view program) -> std::shared_ptr<const Input> {
    constexpr size_t kKeptOfALongName = 100;
    for (auto [dump, end] = dumps.equal_range(id); dump != end; ++dump) {
      if (!Contains(dump->second, '.' + std::string(program.substr(0, kKeptOfALongName)))) continue;
      try {
        return archive.Content(dump->second);
      } catch (const Error&) {
        return Input::Borrow("");
      }
    }
    return nullptr;
  };
}

ProjectionTables ReadTables(const Archive& archive, const Members& members) {
  const auto parquet = [&](const std::string& name, Words columns) {
    if (!members.contains(name)) return std::string();
    std::string job = "parquet.read";
    for (const std::string_view column : columns) (job += '\n') += column;
    return AskCompanion(job, archive.Content(members.at(name))->bytes());
  };
  const auto csv = members.find("report_nvtx_pushpop_trace.csv.xz");
  const bool has_csv = csv != members.end();
  return {.projected = parquet(std::string(kProjectionMember),
                               {"Name", "Projected Start", "Projected Duration", "Orig Start",
                                "Orig Duration", "RangeId", "ParentId", "Text", "Start", "End",
                                "Range ID", "Parent ID", "PID", "TID"}),
          .host_ranges = has_csv ? ""
                                 : parquet("report_nvtx_pushpop_trace.parquet",
                                           {"Name", "Start (ns)", "End (ns)", "TID"}),
          .threads = parquet("thread-metadata.parquet", {"Name", "PID", "TID"}),
          .devices = parquet("device-metadata.parquet", {kDeviceModelColumn, kDeviceMemoryColumn}),
          .host_ranges_csv = std::string(has_csv ? archive.Content(csv->second)->bytes() : "")};
}

}  // namespace

Archive::Archive(std::shared_ptr<const Input> input) : zip_(std::move(input)) {
  std::set<std::string> parts;
  for (const auto& [name, member] : zip_.members()) {
    for (const std::string_view differing : {kManifestMember, kExportMember, kProjectionMember}) {
      std::string_view part = name;
      if (ConsumePrefix(part, differing) && ConsumePrefix(part, "/")) parts.emplace(part);
    }
  }
  parts_.assign(parts.begin(), parts.end());
  std::sort(parts_.begin(), parts_.end(), NaturalLess);
  if (parts_.empty()) parts_.emplace_back();
  for (const auto& [name, member] : zip_.members()) {
    const std::string last(AfterLast(name, "/"));
    if (last.size() == name.size() || !parts.contains(last)) {
      shared_.emplace(name, name);
    } else {
      own_[last][name.substr(0, name.size() - last.size() - 1)] = name;
    }
  }
}

std::map<std::string, std::string> Archive::MembersOf(const std::string& part) const {
  Members members = FindOr(own_, part, {});
  members.insert(shared_.begin(), shared_.end());
  return members;
}

std::map<std::string, std::string> Archive::ManifestOf(const std::string& part) const {
  const std::string member = FindOr(MembersOf(part), std::string(kManifestMember), "");
  std::map<std::string, std::string> manifest;
  if (member.empty()) return manifest;
  const auto content = Content(member);
  for (CsvReader rows(content->bytes()); rows.Next();)
    manifest[std::string(rows.Text(0))] = rows.Text(1);
  if (ParseNumber<int>(manifest["format"]).value_or(0) > kArchiveFormat) {
    throw Error(fmt::format("has archive format {}, and this stepscope reads up to {}; upgrade it",
                            manifest["format"], kArchiveFormat));
  }
  return manifest;
}

std::optional<std::pair<uint64_t, uint64_t>> Archive::IdentityOf(const std::string& part) const {
  for (const auto& [name, member] : MembersOf(part)) {
    const ZipReader::Member& stored = zip_.members().at(member);
    if (name == kExportMember || name == kProjectionMember)
      return std::pair(stored.size, stored.checksum);
  }
  return std::nullopt;
}

std::shared_ptr<const Input> Archive::Content(const std::string& member) const {
  auto stored = zip_.Read(member);
  if (!ContentStream::IsCompressed(stored->bytes())) return stored;
  const auto stream = ContentStream::Open(stored);
  stream->set_packed_size(zip_.members().at(member).packed_size);
  Column<char> content = stream->ReadAll();
  if (stream->ending() != ContentStream::Ending::kWhole) {
    throw Error("is damaged: its member " + member + " does not decode; record it again");
  }
  return Input::Own(std::move(content));
}

bool IsArchive(const std::shared_ptr<const Input>& input) {
  const ZipReader zip(input);
  size_t reports = 0;
  size_t exports = 0;
  for (const auto& [name, member] : zip.members()) {
    if (StartsWithAny(name, {kManifestMember, kExportMember, kProjectionMember})) return true;
    reports += name.ends_with(".nsys-rep") ? 1 : 0;
    exports += name.ends_with(".sqlite") ? 1 : 0;
  }
  // Several reports, or one with its export, are a folder that somebody zipped.
  return reports == 1 && exports == 0;
}

Trace ImportArchive(const Source& source) {
  const auto indexed = source.archive ? source.archive : std::make_shared<Archive>(source.input);
  const Archive& archive = *indexed;
  archive.ManifestOf(source.part);
  const Members members = archive.MembersOf(source.part);
  const RangeLabels::FindHlo find_hlo = HloFinder(archive, members);
  Source inner = source;
  inner.path.clear();
  if (const auto exported = members.find(std::string(kExportMember)); exported != members.end()) {
    inner.input = archive.Content(exported->second);
    return ImportExportWithHlo(inner, find_hlo);
  }
  if (members.contains(std::string(kProjectionMember)))
    return ImportProjection(source.host, ReadTables(archive, members), find_hlo);
  for (const auto& [name, member] : members) {
    if (!name.ends_with(".nsys-rep")) continue;
    inner.input = archive.Content(member);
    return ImportExportWithHlo(Exported(inner), find_hlo);
  }
  throw Error(
      "is a zip, but not an archive of nsys-jax or `stepscope record`, and no profile was "
      "found in it; check what it holds");
}

}  // namespace stepscope::nsight
