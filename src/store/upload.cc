// Copies profiles to DESTINATION/plugins/profile/NAME, and whole runs to DESTINATION/RUN. A source
// is a file, a capture's folder, a folder with captures at any depth, or a run. A capture reads as
// incomplete until its last file is there, and a second try copies only what is missing.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "io/inputs_guard.h"
#include "runs/captures.h"
#include "runs/run_folder.h"
#include "store/commands.h"
#include "store/discovery/capture.h"
#include "store/discovery/recordings.h"
#include "table/schema.h"

namespace stepscope {
namespace {

using storage::Depth;

// The files of one folder, or of a whole run.
struct Batch {
  std::string source;
  std::string destination;
  storage::Entries files;
  int64_t copied = 0;
  double bytes = 0;
};

const Schema<Batch> kUploads(
    "uploads", "One row for each capture or run.",
    {
        {"destination", Unit::kText, &Batch::destination, "Where it is now."},
        {"files", Unit::kInteger, [](const Batch& b) { return b.files.size(); }, "Files it has."},
        {"copied", Unit::kInteger, &Batch::copied, "Those that were not there already."},
        {"bytes", Unit::kBytes, &Batch::bytes, "The size of those."},
        {"source", Unit::kText, &Batch::source, "Where it came from.", kDetail},
    });

using Sizes = std::map<std::string, uint64_t>;

Sizes SizesIn(const std::string& folder) {
  Sizes sizes;
  for (const storage::Entry& file : storage::List(folder, Depth::kAllFiles))
    sizes[file.path] = file.size;
  return sizes;
}

using Transfers = std::vector<std::pair<storage::Entry, std::string>>;

void Transfer(const Transfers& transfers, Batch& batch) {
  storage::Entries sources;
  for (const auto& transfer : transfers) sources.push_back(transfer.first);
  const std::vector<std::string> local = storage::LocalCopies(sources);
  std::vector<std::pair<std::string, std::string>> copies;
  for (size_t i = 0; i < transfers.size(); ++i) {
    copies.emplace_back(local[i], transfers[i].second);
    batch.bytes += static_cast<double>(sources[i].size);
    ++batch.copied;
  }
  storage::Copy(copies);
}

// The marker is named after the batch's files. Hosts that each upload their own files then keep
// separate markers, and a retry removes the marker of the failed try. The hash is FNV-1a, because
// it must be the same in every release.
std::string MarkerOf(const Batch& batch) {
  uint32_t hash = 2166136261;
  for (const storage::Entry& file : batch.files) {
    for (const char c : file.name()) hash = (hash ^ static_cast<uint8_t>(c)) * 16777619;
  }
  return fmt::format("{}/{}-{:08x}", batch.destination, runs::kIncompleteMarker, hash);
}

Transfers MissingFiles(const Batch& batch, const Sizes& present, bool overwrite) {
  Transfers transfers;
  for (const storage::Entry& file : batch.files) {
    const std::string target = fmt::format("{}/{}", batch.destination, file.name());
    const auto found = present.find(target);
    if (found == present.end() || overwrite) {
      transfers.emplace_back(file, target);
    } else if (found->second != file.size) {
      throw Error(target + ": exists with other content; give another destination, or -f");
    }
  }
  return transfers;
}

void SendCapture(Batch& batch, bool overwrite) {
  const Sizes present = SizesIn(batch.destination);
  const Transfers transfers = MissingFiles(batch, present, overwrite);
  const std::string marker = MarkerOf(batch);
  if (transfers.empty() && !present.contains(marker)) return;
  storage::Put(marker, "");
  Transfer(transfers, batch);
  storage::Remove(marker);
}

// Two different jobs may have used the same run name under different roots.
void RefuseAnotherRun(const Batch& batch, const Sizes& present) {
  if (!present.contains(batch.destination + "/run.json")) return;
  const runs::Run there = runs::ReadRun(batch.destination);
  const runs::Run here = runs::ReadRun(batch.source);
  if (here.record.IsObject() && here.created != there.created)
    throw Error(batch.destination +
                ": is another run of that name; give another destination, or -f");
}

// Captures keep their receipts and markers, so each reads as complete only if it did at the source.
void SendRun(Batch& batch, bool overwrite) {
  std::map<std::string, Batch> captures;
  Transfers receipts;
  Transfers rest;
  const Sizes present = SizesIn(batch.destination);
  if (!overwrite) RefuseAnotherRun(batch, present);
  for (const storage::Entry& file : batch.files) {
    const std::string relative = file.path.substr(batch.source.size());
    const std::string target = batch.destination + relative;
    if (relative.starts_with("/plugins/")) {
      captures[storage::Parent(target)].files.push_back(file);
    } else if (relative.starts_with("/captures/")) {
      receipts.emplace_back(file, target);
    } else if (!relative.starts_with("/metrics/") || !present.contains(target) ||
               present.at(target) < file.size) {
      rest.emplace_back(file, target);
    }
  }
  for (auto& [folder, capture] : captures) {
    capture.destination = folder;
    MissingFiles(capture, present, overwrite);  // A clash must stop it before anything is replaced.
  }
  // Send receipts first, so that a capture reads as incomplete until its files arrive.
  Transfer(receipts, batch);
  for (auto& [folder, capture] : captures) {
    SendCapture(capture, overwrite);
    batch.copied += capture.copied;
    batch.bytes += capture.bytes;
  }
  Transfer(rest, batch);
}

// Refuses to overwrite a source. This is checked before anything is sent, since the target of one
// source may be another source.
void CheckSourcesStay(const std::vector<Batch>& whole_runs, const std::vector<Batch>& captures,
                      bool overwrite) {
  InputsGuard guard;
  for (const std::vector<Batch>* batches : {&whole_runs, &captures}) {
    for (const Batch& batch : *batches) {
      for (const storage::Entry& file : batch.files) guard.Add(file.path);
    }
  }
  for (const Batch& run : whole_runs) {
    for (const storage::Entry& file : run.files)
      guard.Check(run.destination + file.path.substr(run.source.size()));
  }
  if (!overwrite) return;  // A capture's files are then left as they are.
  for (const Batch& capture : captures) {
    for (const storage::Entry& file : capture.files)
      guard.Check(fmt::format("{}/{}", capture.destination, file.name()));
  }
}

Batch PlanRun(const std::string& source, const std::string& destination) {
  const std::string name(AfterLast(storage::Absolute(source), "/"));
  Batch batch{source, AfterLast(destination, "/") == name ? destination : destination + '/' + name,
              storage::List(source, Depth::kAllFiles)};
  std::erase_if(batch.files, [&](const storage::Entry& file) {
    const std::string_view relative = std::string_view(file.path).substr(source.size());
    return (file.name().starts_with('.') && !file.name().starts_with(runs::kIncompleteMarker)) ||
           !StartsWithAny(relative, {"/run.json", "/processes/", "/metrics/", "/captures/",
                                     "/attempts/", "/plugins/profile/"});
  });
  return batch;
}

bool IsRun(const std::string& path) {
  if (storage::List(path + "/run.json", Depth::kChildren).empty() &&
      storage::List(path + "/processes", Depth::kChildren).empty())
    return false;
  runs::ReadRun(path);  // Refuses a newer format, whose rules for copying may differ.
  return true;
}

// Captures are sent oldest first, so that they keep their order where file times decide it.
void PlanCaptures(const std::string& source, const std::string& destination,
                  std::vector<Batch>& batches, Caveats& caveats) {
  std::vector<std::string> found = ListCaptures(source, &caveats);
  if (found.empty())
    throw Error(source + ": holds no complete profile; give the folder that the profiler wrote to");
  std::reverse(found.begin(), found.end());
  // The recordings that share a folder are sent together.
  std::set<std::string> seen;
  for (std::string& path : found) path = SplitRecording(path).folder;
  std::erase_if(found, [&](const std::string& path) { return !seen.insert(path).second; });
  for (const std::string& path : found) {
    storage::Entries files = storage::List(path, Depth::kChildren);
    std::erase_if(files, [](auto& file) { return file.is_folder || file.name().starts_with('.'); });
    if (files.empty()) throw Error(path + ": no such file or folder; check the path");
    const std::string folder = storage::Parent(storage::Absolute(files[0].path));
    // A tar in a folder is a capture, and goes where that folder would.
    const std::string place = files[0].path == path ? storage::Parent(path) : path;
    const std::string below = place.substr(std::min(source.size(), place.size()));
    const std::string target =
        destination + (Contains(below, "/plugins/profile/")
                           ? below
                           : fmt::format("/plugins/profile/{}", AfterLast(folder, "/")));
    const auto same = std::ranges::find(batches, target, &Batch::destination);
    Batch& batch = same != batches.end() ? *same : batches.emplace_back(folder, target);
    if (batch.source != folder) {
      throw Error(fmt::format("{} and {} would both go to {}; upload them to different folders",
                              batch.source, folder, target));
    }
    batch.files.insert(batch.files.end(), files.begin(), files.end());
  }
}

const auto kOverwrite =
    FlagOption("force-overwrite", "Replace profiles that are there already.").Short('f');

Result Upload(const Request& request, Context& /*context*/) {
  if (request.paths.size() < 2) throw UsageError("upload takes a SOURCE and a DESTINATION");
  const std::vector<std::string> sources(request.paths.begin(), request.paths.end() - 1);
  const std::string destination = storage::Trimmed(request.paths.back());
  const bool overwrite = request.options.Get(kOverwrite);
  Result result;
  std::vector<Batch> whole_runs;
  std::vector<Batch> captures;
  for (const std::string& given : sources) {
    const std::string source = storage::Trimmed(given);
    if (IsRun(source)) {
      whole_runs.push_back(PlanRun(source, destination));
    } else {
      PlanCaptures(source, destination, captures, result.caveats);
    }
  }
  CheckSourcesStay(whole_runs, captures, overwrite);
  for (Batch& batch : whole_runs) SendRun(batch, overwrite);
  for (Batch& batch : captures) SendCapture(batch, overwrite);
  captures.insert(captures.begin(), whole_runs.begin(), whole_runs.end());
  result.tables.push_back(kUploads.Fill(captures));
  return result;
}

}  // namespace

Command DeclareUpload() {
  return {
      .name = "upload",
      .summary =
          "Copy profiles or a run to a bucket or a folder, so that nobody reads half of a capture.",
      .options = {kOverwrite},
      .tables = {kUploads.spec()},
      .work = Upload,
      .input = InputKind::kOther,
      .screen = {Screen::Layout::kRecords},
      .usage = "SOURCE... DESTINATION [options]",
      .writes = true};
}

}  // namespace stepscope
