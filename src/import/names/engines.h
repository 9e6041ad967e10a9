#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trace/trace.h"

// The names that vLLM, SGLang and TensorRT-LLM give to their steps and their files.
namespace stepscope {

struct ServerMarker {
  Engine engine = Engine::kNone;
  std::string_view kind;  // Empty if the server had nothing to run.
  std::optional<int64_t> number;
  Batch batch;
};

std::optional<ServerMarker> ReadServerMarker(std::string_view name);

// The batch size in the name of a range in which graphs are recorded, such as "capture_32_FULL".
std::optional<int64_t> RecordedBatchSize(std::string_view range);

struct EngineFile {
  bool is_worker = false;
  // The trace of a front-end process, of graphs being recorded, or of all ranks merged.
  bool is_no_rank = false;
  std::string_view window;  // SGLang's id of one request to profile.
  std::string_view worker;  // The whole name, without SGLang's stage.
  std::optional<int64_t> rank;
  std::optional<int64_t> batch_size;
};

// Takes a file's name without its suffixes.
EngineFile ReadEngineFileName(std::string_view stem);

}  // namespace stepscope
