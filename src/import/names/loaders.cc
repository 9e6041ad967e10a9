#include "import/names/loaders.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"

namespace stepscope {

bool IsLibraryLoader(std::string_view name) {
  // PyTorch, torch/utils/data: DataLoader, torchdata's subclass of it, and DataPipes before 1.13.
  if (StartsWithAny(name, {"enumerate(DataLoader)", "enumerate(DataPipe)"})) return true;
  // Later DataPipes are named for their class and arguments: "Mapper(datapipe=Batcher, fn=f)".
  if (ContainsAny(name, {"datapipe=", "datapipes=", "DataPipe", "IterableWrapper("})) return true;
  // Lightning, pytorch/loops: "[_TrainingEpochLoop].train_dataloader_next",
  // "[_EvaluationLoop].val_next" and "[_PredictionLoop].predict_next".
  if (Contains(name, "Loop].") && name.ends_with("_next")) return true;
  // DALI's NVTX ranges, and Grain's iterators: "ThreadPrefetchDatasetIterator.__next__".
  return Contains(name, "[DALI]") || name.ends_with("DatasetIterator.__next__");
}

bool NamesLoader(std::string_view name) {
  if (IsLibraryLoader(name)) return true;
  if (Contains(name, "::")) return false;  // A runtime's own function.
  const std::vector<std::string> words = WordsOf(name);
  const auto has = [&](Words wanted) {
    return std::ranges::any_of(words,
                               [&](const std::string& word) { return IsAnyOf(word, wanted); });
  };
  if (has({"checkpoint", "ckpt", "weights", "model", "module", "config", "spec", "importlib",
           "norm", "forward", "backward", "step", "epoch", "loop", "loss", "logits", "logps",
           "metrics"})) {
    return false;
  }
  if (has({"dataloader", "dataloading", "loader", "dataset", "datapipe", "dataiter", "infeed",
           "dali"})) {
    return true;
  }
  const bool fetches = has({"load", "loading", "next", "get", "fetch", "fetching", "read",
                            "reading", "wait", "waiting", "prefetch", "prepare", "preprocess",
                            "collate", "make", "pipeline", "feed", "generator"});
  const bool data = has({"data", "batch", "batches", "minibatch", "input", "inputs", "example",
                         "examples", "samples", "iter", "iterator", "shard", "records"});
  const bool alone = words.size() == 1 && has({"data", "input", "preprocess", "collate"});
  return (fetches && data) || alone;
}

bool IsLoaderFrame(std::string_view file, std::string_view function) {
  if (IsAnyOf(function, {"__next__", "__iter__", "__getitem__", "__getitems__", "next"})) {
    // JAX's tracer records no folder, so the file's own name must do for Grain's prefetch.py.
    return ContainsAny(Lowercase(AfterLast(file, "/")),
                       {"data", "loader", "input", "iterator", "prefetch", "fetchers"}) ||
           ContainsAny(file, {"torch/utils/data/", "torchdata/", "nvidia/dali/", "grain/_src/",
                              "webdataset/", "litdata/", "ray/data/"});
  }
  // Libraries have many helpers like get_data, so a bare function needs a more telling name.
  return NamesLoader(function) && ContainsAny(Lowercase(function), {"batch", "load"});
}

}  // namespace stepscope
