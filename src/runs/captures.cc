#include "runs/captures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "runs/documents.h"

namespace stepscope::runs {
namespace {

using storage::Depth;

struct CaptureListing {
  std::string path;
  storage::Entries files;
  storage::Entries receipts;
};

std::set<int64_t> ExpectedProcesses(const std::vector<JsonValue>& receipts) {
  constexpr int64_t kLargestJob = 1 << 20;
  std::set<int64_t> expected;
  int64_t world_size = 0;
  for (const JsonValue& receipt : receipts) {
    for (const JsonValue& index : receipt["processes"].Items())
      expected.insert(index.Integer().value_or(0));
    if (receipt["processes"].Text() == "all")
      world_size = std::max(world_size, receipt["world_size"].Integer().value_or(0));
  }
  for (int64_t index = 0; index < std::min(world_size, kLargestJob); ++index)
    expected.insert(index);
  return expected;
}

bool HoldsFileOf(const storage::Entries& files, const JsonValue& receipt) {
  const std::string_view name = receipt["file"].Text();
  // The workers of Pathways store their own files, under names that the job is not told.
  if (name.empty()) return !files.empty();
  const auto found = std::ranges::lower_bound(files, name, {}, &storage::Entry::name);
  if (found == files.end() || found->name() != name) return false;
  // A bucket lists an object with a gzip encoding by its compressed size.
  return static_cast<int64_t>(found->size) == receipt["bytes"].Integer() ||
         found->version.ends_with(" gzip");
}

std::string NameProcesses(const std::set<int64_t>& indices) {
  constexpr size_t kMostNamed = 5;
  std::vector<int64_t> named(indices.begin(), indices.end());
  named.resize(std::min(named.size(), kMostNamed));
  const size_t more = indices.size() - named.size();
  return fmt::format("process{} {}{}", indices.size() > 1 ? "es" : "", fmt::join(named, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

void SetStateFromReceipts(const storage::Entries& files, CaptureRecord& capture) {
  std::set<int64_t> awaited = ExpectedProcesses(capture.receipts);
  int stored = 0;
  int external = 0;
  int given_up = 0;
  capture.started = capture.receipts[0]["started"].Number().value_or(capture.started);
  for (const JsonValue& receipt : capture.receipts) {
    const int64_t index = receipt["index"].Integer().value_or(0);
    const std::string_view state = receipt["state"].Text();
    awaited.erase(index);
    if (state == "stored" && HoldsFileOf(files, receipt)) {
      ++stored;
    } else if (state == "external") {
      ++external;
    } else if (state == "failed" || state == "refused") {
      if (given_up++ == 0)
        capture.note = fmt::format("process {} {}: {}", index, state, receipt["reason"].Text());
    } else {
      awaited.insert(index);
    }
    if (capture.note.empty()) capture.note = receipt["reason"].Text();
    capture.started =
        std::min(capture.started, receipt["started"].Number().value_or(capture.started));
    if (const auto first = receipt["first_step"].Integer())
      capture.first_step = std::min(capture.first_step.value_or(*first), *first);
    capture.last_step = std::max(capture.last_step, receipt["last_step"].Integer());
  }
  if (!awaited.empty()) {
    capture.state = CaptureState::kIncomplete;
    capture.note = fmt::format("there is no whole file from {}", NameProcesses(awaited));
  } else if (stored > 0) {
    capture.state = given_up > 0 ? CaptureState::kPartial : CaptureState::kComplete;
  } else {
    capture.state = external > 0 ? CaptureState::kExternal : CaptureState::kFailed;
  }
}

CaptureRecord Inspect(const CaptureListing& listing, Document* receipts) {
  CaptureRecord capture{std::string(AfterLast(listing.path, "/")), listing.path,
                        CaptureState::kComplete};
  std::string fault;
  for (const storage::Entry& file : listing.files) {
    if (file.name().starts_with(kIncompleteMarker)) fault = "its files have not all arrived";
    if (file.is_folder || file.name().starts_with('.')) continue;
    ++capture.files;
    capture.bytes += file.size;
    capture.started = std::max(capture.started, file.modified);
  }
  for (size_t i = 0; i < listing.receipts.size(); ++i) {
    if (receipts[i].too_new) throw Error(receipts[i].failure);
    if (!receipts[i].failure.empty()) fault = receipts[i].failure;
    if (receipts[i].json.IsObject()) capture.receipts.push_back(std::move(receipts[i].json));
  }
  if (!capture.receipts.empty()) {
    SetStateFromReceipts(listing.files, capture);
  } else if (capture.bytes == 0 && fault.empty()) {
    fault = "it holds no data";
  }
  if (!fault.empty()) {
    capture.state = CaptureState::kIncomplete;
    capture.note = fault;
  }
  return capture;
}

std::vector<CaptureRecord> InspectAll(std::vector<CaptureListing> all) {
  storage::Entries receipts;
  for (CaptureListing& listing : all) {
    std::erase_if(listing.receipts, [](auto& file) { return !IsProcessFile(file); });
    receipts.insert(receipts.end(), listing.receipts.begin(), listing.receipts.end());
  }
  std::vector<Document> documents = ReadDocuments(receipts);
  std::vector<CaptureRecord> captures;
  size_t used = 0;
  for (const CaptureListing& listing : all) {
    captures.push_back(Inspect(listing, documents.data() + used));
    used += listing.receipts.size();
  }
  return captures;
}

std::vector<std::string> WithSubfolder(std::vector<std::string> folders,
                                       std::string_view subfolder) {
  for (std::string& folder : folders) folder += subfolder;
  return folders;
}

}  // namespace

std::string_view StateName(CaptureState state) {
  constexpr std::array kNames{"complete", "partial", "incomplete", "failed", "external"};
  static_assert(kNames.size() == static_cast<size_t>(CaptureState::kExternal) + 1);
  return kNames[static_cast<size_t>(state)];
}

// Both functions below list profiles before receipts. A process writes its receipt first, so this
// order never finds a profile without its receipt.

std::vector<std::vector<CaptureRecord>> ReadCaptures(const std::vector<std::string>& runs) {
  const std::vector<std::string> profiles = WithSubfolder(runs, "/plugins/profile");
  const std::vector<storage::Entries> files = storage::List(profiles, Depth::kAllFiles);
  const std::vector<storage::Entries> receipts =
      storage::List(WithSubfolder(runs, "/captures"), Depth::kAllFiles);
  std::vector<CaptureListing> all;
  std::vector<size_t> owners;
  for (size_t i = 0; i < runs.size(); ++i) {
    std::map<std::string, CaptureListing> by_name;
    for (const storage::Entry& file : files[i]) {
      const std::string folder = storage::Parent(file.path);
      if (storage::Parent(folder) == profiles[i])
        by_name[std::string(AfterLast(folder, "/"))].files.push_back(file);
    }
    for (const storage::Entry& file : receipts[i]) {
      if (IsProcessFile(file))
        by_name[std::string(AfterLast(storage::Parent(file.path), "/"))].receipts.push_back(file);
    }
    for (auto& [name, listing] : by_name) {
      listing.path = profiles[i] + '/' + name;
      all.push_back(std::move(listing));
      owners.push_back(i);
    }
  }
  std::vector<CaptureRecord> inspected = InspectAll(std::move(all));
  std::vector<std::vector<CaptureRecord>> captures(runs.size());
  for (size_t i = 0; i < inspected.size(); ++i)
    captures[owners[i]].push_back(std::move(inspected[i]));
  for (std::vector<CaptureRecord>& list : captures) {
    std::ranges::sort(list, [](const CaptureRecord& a, const CaptureRecord& b) {
      return a.started != b.started ? a.started > b.started : NaturalLess(b.name, a.name);
    });
  }
  return captures;
}

std::vector<CaptureRecord> InspectCaptures(const std::vector<std::string>& folders) {
  std::vector<storage::Entries> files = storage::List(folders, Depth::kChildren);
  std::vector<CaptureListing> all;
  std::vector<std::string> receipt_folders;
  std::vector<size_t> owners;
  for (size_t i = 0; i < folders.size(); ++i) {
    all.push_back({storage::Trimmed(folders[i]), std::move(files[i])});
    const std::string folder = storage::Absolute(folders[i]);
    const std::string parent = storage::Parent(folder);
    std::string_view run = parent;
    if (!ConsumeSuffix(run, "/plugins/profile")) continue;
    receipt_folders.push_back(fmt::format("{}/captures/{}", run, AfterLast(folder, "/")));
    owners.push_back(i);
  }
  std::vector<storage::Entries> receipts = storage::List(receipt_folders, Depth::kChildren);
  for (size_t i = 0; i < owners.size(); ++i) all[owners[i]].receipts = std::move(receipts[i]);
  return InspectAll(std::move(all));
}

}  // namespace stepscope::runs
