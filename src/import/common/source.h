#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "io/input.h"

namespace stepscope {
namespace nsight {
class Archive;
}

// A trace of CUDA graphs being recorded, which says what the kernels of their replays are.
struct GraphFile {
  std::string path;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> rank;
};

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
  bool has_stages = false;  // The bytes are several files of one process, end to end.
  std::vector<GraphFile> graph_files;
};

}  // namespace stepscope
