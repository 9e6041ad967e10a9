#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/common/source.h"
#include "io/zip.h"
#include "trace/trace.h"

// The zip files that nsys-jax and `stepscope record` write. docs/nsight.md has their layout.
namespace stepscope::nsight {

constexpr int kArchiveFormat = 1;
constexpr std::string_view kManifestMember = "stepscope.csv";
constexpr std::string_view kExportMember = "export.sqlite";
constexpr std::string_view kProjectionMember = "nvtx_gpu_proj_trace/trace.parquet";

// Throws Error.
class Archive {
 public:
  explicit Archive(std::shared_ptr<const Input> input);

  // The processes of a combined archive, or one empty name.
  const std::vector<std::string>& parts() const { return parts_; }
  // Maps each member's name in one process's original archive to its name in this archive.
  std::map<std::string, std::string> MembersOf(const std::string& part) const;
  // What `record` noted about a process. Empty for nsys-jax.
  std::map<std::string, std::string> ManifestOf(const std::string& part) const;
  // Equal for copies of one recording: the size and checksum of its events.
  std::optional<std::pair<uint64_t, uint64_t>> IdentityOf(const std::string& part) const;
  const ZipReader& zip() const { return zip_; }
  // A member's bytes, decompressed if they are stored as xz.
  std::shared_ptr<const Input> Content(const std::string& member) const;

 private:
  ZipReader zip_;
  std::vector<std::string> parts_;
  std::map<std::string, std::string> shared_;
  std::map<std::string, std::map<std::string, std::string>> own_;
};

// Whether a zip is one of these archives, and not some other zip such as a checkpoint. Takes the
// whole file.
bool IsArchive(const std::shared_ptr<const Input>& input);
Trace ImportArchive(const Source& source);

}  // namespace stepscope::nsight
