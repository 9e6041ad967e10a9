#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/caveats.h"
#include "io/process.h"

// A packed folder is a tar or a zip that is read as the folder that it holds. An Nsight archive is
// not one, because it is a profile format itself.
namespace stepscope {

// Any tar, or a zip with a profile in it.
bool IsPackedFolder(const std::string& file);
// A stricter test for searching a folder, where a tar may be a data set: its first members must
// include a profile.
bool IsPackedCapture(const std::string& file);
// The same test on a file's first bytes, so that an object in a bucket need not be downloaded.
bool StartsLikePackedCapture(std::string_view head);

// The packed folder that the path names or leads into, as "logs.tar/run/step_5" does.
std::optional<std::string> PackedFolderOn(const std::string& path);

// A temporary folder with those members of an archive that can matter to a capture.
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
