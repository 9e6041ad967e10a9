#include "store/discovery/choose.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "store/discovery/capture.h"
#include "store/discovery/profile_files.h"

namespace stepscope {
namespace {

bool IsComplete(const CaptureFolder& folder) {
  if (folder.packed) return true;  // Only unpacking it would tell.
  return folder.record.state == runs::CaptureState::kComplete &&
         std::ranges::all_of(folder.files, LooksWhole) &&
         std::ranges::none_of(folder.objects, [](auto& object) { return object.second.size == 0; });
}

// A capture without receipts may have been cut before its upload, so it is downloaded to check.
bool VerifyComplete(CaptureFolder& folder) {
  if (IsComplete(folder) && folder.record.receipts.empty()) Download(folder);
  return IsComplete(folder);
}

std::string FaultOf(const CaptureFolder& folder) {
  return folder.record.state == runs::CaptureState::kComplete ? "a file is empty, cut or damaged"
                                                              : folder.record.note;
}

void NotePassedOver(const CaptureFolder& newest, size_t count, Caveats& caveats) {
  caveats.Add("capture-incomplete",
              fmt::format("A newer capture was passed over, as {}: {}.", FaultOf(newest),
                          newest.path.string()),
              count);
}

}  // namespace

CaptureFolder ChooseCapture(const std::string& root, Caveats& caveats) {
  std::vector<CaptureFolder> folders = FindCaptureFolders(root);
  if (folders.empty())
    throw Error(root +
                ": holds no profile at any depth; give the folder that the profiler wrote to");
  auto chosen = folders.begin();
  if (folders.size() > 1) {
    while (chosen != folders.end() && !VerifyComplete(*chosen)) ++chosen;
    const bool complete = chosen != folders.end();
    if (!complete) chosen = folders.begin();
    caveats.Add(
        "capture-chosen",
        fmt::format("Of {} captures, this is the newest{}: {}. Give another's folder to "
                    "read that one.",
                    folders.size(), complete ? " complete one" : "", chosen->path.string()));
    NotePassedOver(folders[0], chosen - folders.begin(), caveats);
  }
  if (chosen->record.state != runs::CaptureState::kComplete) {
    caveats.Add(
        "capture-incomplete",
        fmt::format("{} is not complete, as {}. These figures are of the hosts that it has.",
                    chosen->path.string(), chosen->record.note));
  }
  return std::move(*chosen);
}

std::string NewestCompleteCapture(const std::string& root, Caveats& caveats) {
  std::vector<CaptureFolder> folders = FindCaptureFolders(root);
  for (size_t i = 0; i < folders.size(); ++i) {
    if (!VerifyComplete(folders[i])) continue;
    NotePassedOver(folders[0], i, caveats);
    return folders[i].path.string();
  }
  throw Error(folders.empty()
                  ? root + ": has no complete capture yet"
                  : fmt::format("{}: has no complete capture; in {}, {}", root,
                                folders[0].path.filename().string(), FaultOf(folders[0])));
}

}  // namespace stepscope
