#include "import/names/engines.h"

#include "base/text.h"

namespace stepscope {
namespace {

constexpr std::string_view kDigits = "0123456789";

using Count = std::optional<int64_t>;

// Far more than any batch holds, and small enough to add up.
Count Bounded(std::string_view digits) {
  constexpr int64_t kLargest = int64_t{1} << 56;
  const Count count = ParseNumber<int64_t>(digits);
  return count <= kLargest ? count : std::nullopt;
}

Count NumberAfter(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + key.size());
  return Bounded(text.substr(0, text.find_first_not_of(kDigits)));
}

Count NumberBefore(std::string_view text, std::string_view key) {
  if (!Contains(text, key)) return std::nullopt;
  text = Before(text, key);
  return Bounded(text.substr(text.find_last_not_of(kDigits) + 1));
}

// The requests of one step that are in their prompt, or those that are past it. The last three are
// the sums of kv, q * q and q * kv over the requests, where q and kv are counts of tokens.
struct Requests {
  Count count = 0;
  Count tokens;
  Count kv;
  Count squares;
  Count pairs;
};

ServerMarker MarkerOf(Engine engine, Requests prompts, Requests decodes) {
  for (Requests* each : {&prompts, &decodes}) {
    if (each->count == 0) *each = {0, 0, 0, 0, 0};
  }
  const auto sum = [&](Count Requests::*field) {
    return prompts.*field && decodes.*field ? Count(*(prompts.*field) + *(decodes.*field))
                                            : std::nullopt;
  };
  ServerMarker marker{
      .engine = engine,
      .batch = {sum(&Requests::count), decodes.count, sum(&Requests::tokens), sum(&Requests::kv)}};
  if (prompts.count != 0) marker.kind = decodes.count != 0 ? kMixed : kPrefill;
  if (prompts.count == 0 && decodes.count != 0) marker.kind = kDecode;
  // A prompt's mask is causal, so its own tokens make only half a square.
  if (const Count pairs = sum(&Requests::pairs); pairs && prompts.squares)
    marker.batch.scores = static_cast<double>(*pairs) - static_cast<double>(*prompts.squares) / 2;
  return marker;
}

// "execute_context_2(6144)_generation_3(3)", where the brackets may hold "sq3sk900sqsq3sqsk900".
std::optional<ServerMarker> ReadVllm(std::string_view name) {
  if (name == "gpu_model_runner: forward") return ServerMarker{Engine::kVllm, "forward"};
  if (!name.starts_with("execute_")) return std::nullopt;
  if (const Count cached = NumberAfter(name, "_cached_"); cached && NumberAfter(name, "_new_"))
    return MarkerOf(Engine::kVllm, {NumberAfter(name, "_new_")}, {cached});
  const auto read = [&](std::string_view key) {
    if (!Contains(name, key)) return Requests{std::nullopt};
    const std::string_view own = Before(name.substr(name.find(key)), ")");
    return Requests{NumberAfter(own, key), NumberAfter(own, Contains(own, "(sq") ? "(sq" : "("),
                    NumberAfter(own, "sk"), NumberAfter(own, "sqsq"), NumberAfter(own, "sqsk")};
  };
  const Requests prompts = read("_context_");
  const Requests decodes = read("_generation_");
  if (!prompts.count || !decodes.count) return std::nullopt;
  return MarkerOf(Engine::kVllm, prompts, decodes);
}

// "step[EXTEND bs=2 toks=14721]", which may go on with sums such as "c_sk=" and "g_sk=".
std::optional<ServerMarker> ReadSglang(std::string_view name) {
  if (!ConsumePrefix(name, "step[") || !NumberAfter(name, " bs=")) return std::nullopt;
  const std::string_view mode = Before(name, " ");
  const Count size = NumberAfter(name, " bs=");
  const auto read = [&](const std::string& side, Count count, Count tokens) {
    return Requests{count, tokens ? tokens : NumberAfter(name, side + "_sq="),
                    NumberAfter(name, side + "_sk="), NumberAfter(name, side + "_sqsq="),
                    NumberAfter(name, side + "_sqsk=")};
  };
  const Count tokens = NumberAfter(name, " toks=");
  // A draft model's passes are a part of the step that verifies them.
  if (mode == "IDLE" || mode.starts_with("DRAFT")) return ServerMarker{Engine::kSglang};
  if (IsAnyOf(mode, {"DECODE", "TARGET_VERIFY"}))
    return MarkerOf(Engine::kSglang, {}, read(" g", size, mode == "DECODE" ? size : tokens));
  if (mode != "MIXED") return MarkerOf(Engine::kSglang, read(" c", size, tokens), {});
  ServerMarker marker = MarkerOf(Engine::kSglang, read(" c", NumberAfter(name, " c="), {}),
                                 read(" g", NumberAfter(name, " g="), {}));
  marker.batch.requests = size;
  if (tokens) marker.batch.tokens = tokens;
  return marker;
}

// "[Executor] _forward_step 65: 1 ctx reqs, 900 ctx tokens, 0 gen reqs".
std::optional<ServerMarker> ReadTensorRtLlm(std::string_view name) {
  if (!ConsumePrefix(name, "[Executor] _forward_step")) return std::nullopt;
  const Count prompts = NumberBefore(name, " ctx reqs");
  const Count decodes = NumberBefore(name, " gen reqs");
  if (!prompts || !decodes) return std::nullopt;
  ServerMarker marker = MarkerOf(Engine::kTensorRtLlm, {prompts, NumberBefore(name, " ctx tokens")},
                                 {decodes, decodes});
  marker.number = NumberBefore(name, ":");
  return marker;
}

}  // namespace

std::optional<ServerMarker> ReadServerMarker(std::string_view name) {
  for (const auto read : {ReadVllm, ReadSglang, ReadTensorRtLlm}) {
    if (std::optional<ServerMarker> marker = read(name)) return marker;
  }
  return std::nullopt;
}

std::optional<int64_t> RecordedBatchSize(std::string_view range) {
  return range.starts_with("capture_") ? NumberAfter(range, "capture_") : std::nullopt;
}

EngineFile ReadEngineFileName(std::string_view stem) {
  EngineFile file{.worker = stem, .rank = NumberAfter(stem, "rank")};
  if (!file.rank) file.rank = NumberAfter(stem, "rank_");
  if (stem.starts_with("bs_")) file.batch_size = NumberAfter(stem, "bs_");
  file.is_no_rank =
      Contains(stem, "async_llm") || StartsWithAny(stem, {"graph_capture", "merged-"});
  const bool from_sglang = NumberAfter(stem, "-TP-").has_value();
  file.is_worker =
      !file.is_no_rank && (from_sglang || (NumberAfter(stem, "_pp") && NumberAfter(stem, "_tp")));
  if (!from_sglang) return file;
  file.window = Before(stem, "-TP-");
  if (IsAnyOf(Lowercase(AfterLast(stem, "-")), {"extend", "prefill", "decode", "mixed"}))
    file.worker = stem.substr(0, stem.rfind('-'));
  return file;
}

}  // namespace stepscope
