#include "import/formats.h"

#include <algorithm>

#include "base/error.h"
#include "import/chrome/chrome.h"
#include "import/dumps/dumps.h"
#include "import/nsight/archive.h"
#include "import/nsight/raw_report.h"
#include "import/nsight/sqlite_export.h"
#include "import/nsight/table_pages.h"
#include "import/xplane/xplane.h"
#include "io/content.h"
#include "io/tar.h"

namespace stepscope {
namespace {

Trace ImportChrome(const Source& source) { return chrome::Import(source, xplane::Import); }

bool CannotTell(std::string_view /*content*/) { return true; }

using enum Suffix::Trait;

const std::vector<Format> kFormats{
    {xplane::Recognizes,
     xplane::LooksWhole,
     xplane::Import,
     {{".xplane.pb", kOwn | kOriginal | kArgumentsInFile},
      {".xplane.riegeli", kOwn | kOriginal},
      {".pb", kShared | kOriginal}}},
    {dumps::Recognizes,
     dumps::LooksWhole,
     dumps::Import,
     {{".pickle", kShared}, {".pkl", kShared}},
     /*is_dump=*/true},
    {chrome::Recognizes,
     chrome::LooksWhole,
     ImportChrome,
     {{".pt.trace.json", kOwn | kCopy | kTimestamped},
      {".trace.json", kOwn | kCopy},
      {".json", kShared | kCreatedEmpty}}},
    {nsight::RecognizesExport,
     nsight::HasAllPages,
     nsight::ImportExport,
     {{".sqlite", kShared | kExport}}},
    {nsight::RecognizesReport,
     CannotTell,
     nsight::ImportReport,
     {{".nsys-rep", kRaw}, {".qdrep", kShared}}},
    {ZipReader::Recognizes, CannotTell, nsight::ImportArchive, {{ZipReader::kSuffix, kShared}}}};

struct Head {
  std::string bytes;
  ContentStream::Ending ending;
};

Head ReadHead(const std::shared_ptr<const Input>& input) {
  constexpr size_t kHeadBytes = size_t{64} << 10;
  std::string bytes(kHeadBytes, '\0');
  const auto stream = ContentStream::Open(input);
  bytes.resize(stream->Read(bytes));
  return {std::move(bytes), stream->ending()};
}

const Format* FormatOf(const Head& head) {
  // The text of a tar's first member could be mistaken for a damaged trace.
  if (TarReader::Recognizes(head.bytes)) return nullptr;
  for (const Format& format : kFormats) {
    if (format.recognizes(head.bytes)) return &format;
  }
  return nullptr;
}

std::string WhyUnreadable(const Head& head) {
  constexpr size_t kShortestProfile = 24;
  if (head.ending == ContentStream::Ending::kDamaged) {
    return "is damaged: its compressed data does not decode; copy it again from its source";
  }
  if (head.ending == ContentStream::Ending::kWhole && head.bytes.empty()) {
    return "is empty: the capture was never written; check that the job reached the end of its "
           "profiling window and had disk space";
  }
  if (head.ending == ContentStream::Ending::kCut ||
      (head.bytes.size() < kShortestProfile && head.bytes.starts_with('\n'))) {
    return "is cut short before its first whole event; copy it again, or capture again";
  }

  if (head.bytes.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer; run `git lfs pull` to fetch the profile";
  }
  return "is not a profile that stepscope reads, or its start is damaged; give an .xplane.pb file, "
         "a JSON trace, an Nsight report, export or archive, a dump of PyTorch's, or a folder or "
         "tar that holds one";
}

}  // namespace

std::vector<Suffix> SuffixesWith(int traits) {
  std::vector<Suffix> found;
  for (const Format& format : kFormats) {
    for (const Suffix& suffix : format.suffixes) {
      if ((suffix.traits & traits) != 0) found.push_back(suffix);
    }
  }
  return found;
}

bool HasSuffix(std::string_view name, Suffix::Trait trait) {
  return std::ranges::any_of(SuffixesWith(trait),
                             [&](Suffix suffix) { return name.ends_with(suffix.text); });
}

const Format* DetectFormat(const std::shared_ptr<const Input>& input) {
  return FormatOf(ReadHead(input));
}

Trace ImportHost(const Source& source) {
  const Head head = ReadHead(source.input);
  if (ContentStream::IsCompressed(head.bytes))
    throw Error("was compressed twice; unpack it once and give the result");
  if (TarReader::Recognizes(head.bytes))
    throw Error(
        "is a tar archive, which is read only if its own path is given; do so, or unpack it");
  if (const Format* format = FormatOf(head)) return format->import(source);
  // A JSON trace's events may come after a header that is longer than the head.
  if (chrome::LooksLikeJson(head.bytes)) return ImportChrome(source);
  if (dumps::IsPickle(head.bytes)) return dumps::Import(source);
  if (head.bytes.starts_with("SQLite format 3")) return nsight::ImportExport(source);
  throw Error(WhyUnreadable(head));
}

}  // namespace stepscope
