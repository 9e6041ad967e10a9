#include "store/discovery/profile_files.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/formats.h"
#include "import/nsight/archive.h"
#include "io/content.h"
#include "io/storage.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// A zip that is cut short may have been a rank's archive. It counts, so that its loss is reported.
bool HoldsArchive(const fs::path& path, const std::shared_ptr<const Input>& input) {
  try {
    return nsight::IsArchive(input);
  } catch (const Error&) {
    return path.extension() == ZipReader::kSuffix;
  }
}

bool ContainsSuffix(std::string_view name, Suffix::Trait trait) {
  return std::ranges::any_of(SuffixesWith(trait),
                             [&](Suffix suffix) { return Contains(name, suffix.text); });
}

}  // namespace

FileName ParseFileName(const fs::path& path) {
  const std::string name = path.filename().string();
  std::string_view stem = name;
  FileName parsed{.compressed = ContentStream::ConsumeCompressionSuffix(stem)};
  for (const auto& [text, traits] : SuffixesWith(Suffix::kOwn)) {
    if (!ConsumeSuffix(stem, text)) continue;
    parsed.own_suffix = true;
    parsed.original = (traits & Suffix::kOriginal) != 0;
    parsed.copy = (traits & Suffix::kCopy) != 0;
    break;
  }
  // A converted file may keep the suffix of its source too, as in report.nsys-rep.sqlite.
  for (const auto& [text, traits] : SuffixesWith(Suffix::kShared | Suffix::kRaw)) {
    if (parsed.own_suffix || (ConsumeSuffix(stem, text) && (traits & Suffix::kOriginal) != 0))
      break;
  }
  parsed.stem = stem.empty() ? "host" : stem;
  return parsed;
}

bool IsNamedLikeProfile(const fs::path& path) {
  return ParseFileName(path).own_suffix || HasSuffix(path.extension().native(), Suffix::kRaw);
}

bool MayBeNamedLikeProfile(std::string_view name) {
  return !Contains(name, ".jsonl") && ContainsSuffix(name, Suffix::kShared);  // Metrics are .jsonl.
}

bool IsNamedLikeLeftover(const fs::path& path) {
  return path.filename().string().starts_with('.') ||
         IsAnyOf(path.extension().string(), {".tmp", ".part", ".gstmp"});
}

bool IsProfile(const fs::path& path) {
  if (IsNamedLikeProfile(path)) return true;
  if (IsNamedLikeLeftover(path)) return false;
  try {
    const auto input = Input::Open(path);
    return ZipReader::Recognizes(input->bytes()) ? HoldsArchive(path, input)
                                                 : DetectFormat(input) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

bool IsDump(const fs::path& path) {
  if (IsNamedLikeProfile(path)) return false;
  try {
    const Format* format = DetectFormat(Input::Open(path));
    return format != nullptr && format->is_dump;
  } catch (const Error&) {
    return false;
  }
}

void DropDuplicates(std::vector<fs::path>& files) {
  constexpr std::string_view kPerfettoCopy = "perfetto_trace";  // JAX writes it on request.
  std::set<fs::path> originals;
  std::set<fs::path> folders_with_originals;
  const std::set<fs::path> all(files.begin(), files.end());
  for (const fs::path& file : files) {
    const FileName name = ParseFileName(file);
    if (!name.original) continue;
    originals.insert(file.parent_path() / name.stem);
    folders_with_originals.insert(file.parent_path());
  }
  std::erase_if(files, [&](const fs::path& file) {
    const FileName name = ParseFileName(file);
    const auto exists_as = [&](Suffix suffix) {
      return all.contains(fs::path(file).replace_extension(suffix.text));
    };
    return (name.compressed && exists_as({})) ||
           (HasSuffix(file.extension().native(), Suffix::kRaw) &&
            std::ranges::any_of(SuffixesWith(Suffix::kExport), exists_as)) ||
           (name.copy && originals.contains(file.parent_path() / name.stem)) ||
           (name.stem == kPerfettoCopy && folders_with_originals.contains(file.parent_path()));
  });
}

bool LooksWhole(const fs::path& file) {
  if (storage::IsBucket(file.native())) return true;  // An object appears whole or not at all.
  try {
    const auto input = Input::Open(file);
    const Format* format = DetectFormat(input);
    return format != nullptr &&
           (ContentStream::IsCompressed(input->bytes()) || format->looks_whole(input->bytes()));
  } catch (const Error&) {
    return false;
  }
}

std::optional<uint64_t> TimestampOf(const fs::path& file) {
  constexpr uint64_t kEarliest = 1'000'000'000;
  const auto timestamp = ParseNumber<uint64_t>(AfterLast(ParseFileName(file).stem, "."));
  const bool is_one =
      timestamp >= kEarliest && ContainsSuffix(file.filename().native(), Suffix::kTimestamped);
  return is_one ? timestamp : std::nullopt;
}

}  // namespace stepscope
