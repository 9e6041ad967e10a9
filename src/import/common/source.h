#pragma once

#include <memory>
#include <string>

#include "base/progress.h"
#include "io/input.h"

namespace stepscope {
namespace nsight {
class Archive;
}

// One host's file, as handed to an importer. Importers throw Error with a message that reads on
// from the file's name: "is empty; ...".
struct Source {
  std::string host;
  std::shared_ptr<const Input> input;
  bool keep_arguments = false;
  Progress* progress = nullptr;
  // The bytes are whole, but were made from something that stopped early.
  bool known_to_be_cut = false;
  std::string path;  // Empty if the bytes are not a file's.
  bool use_cache = true;
  std::string part;                                // Which process of a combined archive.
  std::shared_ptr<const nsight::Archive> archive;  // Its index, if that has been read.
  bool may_skip_threads = false;                   // The caller needs only the devices' events.
};

}  // namespace stepscope
