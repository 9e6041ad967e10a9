#include "runs/goodput/stacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "import/names/loaders.h"
#include "trace/user_words.h"

namespace stepscope::runs {
namespace {

struct Frame {
  std::string_view file;
  std::string_view function;
  int64_t line;  // Zero in a library.

  bool HasWord(Words wanted) const {
    return std::ranges::any_of(WordsOf(function),
                               [&](const std::string& word) { return IsAnyOf(word, wanted); });
  }
  std::string Text() const {
    const std::string_view name = AfterLast(file, "/");
    return line > 0 ? fmt::format("{} ({}:{})", function, name, line)
                    : fmt::format("{} ({})", function, name);
  }
};

TimeClass CauseOf(const Frame& frame) {
  const auto& [file, function, line] = frame;
  if (ContainsAny(file, {"/stepscope/sdk/capture/", "/torch/profiler/"}) ||
      function == "start_trace" || function == "stop_trace")
    return TimeClass::kProfiling;
  if (ContainsAny(file, {"/orbax/", "/distributed/checkpoint/", "/torch/serialization.py"}))
    return TimeClass::kCheckpoint;
  if (ContainsAny(file, {"/torch/_dynamo/convert_frame.py", "/torch/_inductor/compile_fx"}) ||
      (Contains(file, "/jax/") && function == "cache_miss"))
    return TimeClass::kCompilation;
  if (IsLoaderFrame(file, function)) return TimeClass::kDataWait;
  // Libraries use these words for other things, such as activation checkpoints.
  if (line == 0) return TimeClass::kOther;
  if (frame.HasWord({"save", "ckpt", "checkpoint"})) return TimeClass::kCheckpoint;
  if (NamesLoader(function)) return TimeClass::kDataWait;
  return NamesEvaluation(function) ? TimeClass::kEvaluation : TimeClass::kOther;
}

// Between steps, a loop iterates over its batches. Within one, it may iterate over anything.
bool IteratesOverData(const std::vector<Frame>& frames, bool in_gap) {
  return in_gap || (frames.size() > 1 &&
                    (frames[1].function == "__next__" ||
                     frames[1].HasWord({"data", "dataset", "batch", "batches", "examples"})));
}

}  // namespace

SampledStack ReadStack(const JsonValue& stack) {
  SampledStack read{.seconds = std::max(stack["seconds"].Number().value_or(0), 0.0),
                    .in_gap = stack["in_gap"].Flag(),
                    .waits = stack["waits"].Flag()};
  std::vector<Frame> frames;
  const std::vector<JsonValue> listed = stack["frames"].Items();
  for (auto each = listed.rbegin(); each != listed.rend(); ++each) {
    const Frame& frame = frames.emplace_back(Frame{
        (*each)["filename"].Text(), (*each)["name"].Text(), (*each)["line"].Integer().value_or(0)});
    read.frames += (frames.size() > 1 ? " > " : "") + frame.Text();
    if (frame.line > 0) read.place = frame.Text();
    // The first frame holds the loop, and may well be named train_and_evaluate.
    if (frames.size() > 1 && read.cause == TimeClass::kOther) read.cause = CauseOf(frame);
  }
  if (read.cause == TimeClass::kOther && stack["iterates"].Flag() &&
      IteratesOverData(frames, read.in_gap))
    read.cause = TimeClass::kDataWait;
  return read;
}

}  // namespace stepscope::runs
