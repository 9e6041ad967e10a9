#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/caveats.h"
#include "io/process.h"

// A tar or a zip that stands for the folder that it holds. Nsight's archives are not such: each is
// a profile of its own.
namespace stepscope {

// Any tar, or a zip with a profile in it.
bool IsPackedFolder(const std::string& file);
// For searching a folder, where a tar may be a data set: one whose first members show a profile.
bool IsPackedCapture(const std::string& file);
// The same by a file's first bytes, which is all that is fetched of an object in a bucket.
bool StartsLikePackedCapture(std::string_view head);

// The packed folder that the path names or leads into, as "logs.tar/run/step_5" does.
std::optional<std::string> PackedFolderOn(const std::string& path);

// A temporary folder with the members that can matter to a capture, so that the code which reads
// folders reads it too.
struct UnpackedFolder {
  std::string archive;
  std::string version;  // Of the archive, when it was unpacked.
  ScratchFolder scratch;
  Caveats caveats;

  std::string root() const { return scratch.PathOf("members"); }
  // Puts the archive's path in place of the temporary one, in a path or a message.
  std::string AsGiven(std::string text) const;
};

// Callers share the result for as long as the archive is unchanged. Throws Error with its name.
std::shared_ptr<const UnpackedFolder> Unpack(const std::string& archive);

}  // namespace stepscope
