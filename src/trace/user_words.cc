#include "trace/user_words.h"

#include "base/text.h"

namespace stepscope {

bool NamesTraining(std::string_view name) { return Contains(name, "train"); }

bool NamesEvaluation(std::string_view name) {
  bool evaluates = false;
  for (const std::string& word : WordsOf(name)) {
    if (IsAnyOf(word, {"train", "training"})) return false;
    evaluates = evaluates || IsAnyOf(word, {"eval", "evaluate", "evaluation", "val", "valid",
                                            "validate", "validation", "test"});
  }
  return evaluates;
}

bool NamesWait(std::string_view name) {
  return ContainsAny(Lowercase(name), {"waitfor", "wait_for", "_block", "synchron"});
}

bool NamesForwardPass(std::string_view name) {
  std::string letters = Lowercase(name);
  std::erase_if(letters, [](char c) { return !IsLower(c); });
  return IsAnyOf(letters, {"forward", "fwd", "forwardpass"});
}

bool NamesUpdate(std::string_view name) {
  const std::string lower = Lowercase(name);
  return ContainsAny(lower, {"update", "apply", "optim", "opt_step", "adam"}) &&
         !ContainsAny(lower, {"metric", "ema", "target", "slice"});
}

bool NamesBackwardPass(std::string_view name) {
  return ContainsAny(Lowercase(name), {"backward", "bwd", "bprop", "cutlassb"});
}

bool NamesLayer(std::string_view name) {
  const std::string lower = Lowercase(name);
  return ContainsAny(lower, {"layer", "block"}) && !Contains(lower, "norm");
}

bool NamesRepetition(std::string_view name) {
  return ContainsAny(Lowercase(name), {"step", "iter", "batch_", "batch ", "epoch", "rank", "graph",
                                       "region", "stream", "chunk", "bucket"});
}

LayerPart PartNamed(std::string_view name) {
  const std::string lower = Lowercase(name);
  if (ContainsAny(lower, {"moe", "expert"})) return LayerPart::kExperts;
  if (Contains(lower, "norm") || lower == "ln" || lower.starts_with("ln_")) return LayerPart::kNorm;
  if (ContainsAny(lower, {"attention", "attn", "mixer"})) return LayerPart::kAttention;
  const bool is_mlp = ContainsAny(lower, {"mlp", "ffn", "feedforward", "feed_forward"});
  return is_mlp ? LayerPart::kMlp : LayerPart::kOther;
}

}  // namespace stepscope
