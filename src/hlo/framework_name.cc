#include "hlo/framework_name.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace stepscope::hlo {
namespace {

constexpr int kDeepestWrapper = 64;

// Separators inside brackets belong to a wrapper's or a primitive's arguments.
std::vector<std::string_view> SplitOutsideBrackets(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' || text[i] == '[') ++depth;
    if (text[i] == ')' || text[i] == ']') depth = std::max(0, depth - 1);
    if (text[i] == separator && depth == 0) {
      parts.push_back(text.substr(start, i - start));
      start = i + 1;
    }
  }
  parts.push_back(text.substr(start));
  return parts;
}

bool IsTracerDetail(std::string_view part) {
  const bool einsum_formula = Contains(part, "->");
  const bool branch = part.starts_with("branch_") && part.ends_with("_fun");
  return part.empty() || einsum_formula || branch ||
         IsAnyOf(part, {"checkpoint", "rematted_computation", "remat", "closed_call", "core_call",
                        "shard_map", "custom_jvp_call", "custom_vjp_call", "pjit", "jit",
                        "custom_vjp_call_jaxpr", "gradient_tape"});
}

void AppendScope(const std::vector<std::string_view>& parts, int depth, std::string& scope) {
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::string_view part = parts[i];
    const std::string_view next = i + 1 < parts.size() ? parts[i + 1] : "";
    if (part == "while" && IsAnyOf(next, {"body", "cond", "body_pred"})) {
      ++i;
      continue;
    }
    if ((part == "cond" && next.starts_with("branch_")) || IsTracerDetail(part)) continue;
    const std::string_view head = Before(part, "(");
    if (head.size() < part.size() && part.ends_with(')')) {
      // These hold a function's name, not a scope.
      if (IsAnyOf(head, {"jit", "pjit", "pmap", "xla_pmap", "shmap", "xla_call"})) continue;
      if (depth < kDeepestWrapper &&
          IsAnyOf(head, {"jvp", "transpose", "vmap", "remat", "checkpoint", "custom_jvp",
                         "custom_vjp", "linearize"})) {
        const std::string_view inner = part.substr(head.size() + 1, part.size() - head.size() - 2);
        AppendScope(SplitOutsideBrackets(inner, '/'), depth + 1, scope);
        continue;
      }
    }
    if (!scope.empty()) scope += '/';
    scope += part;
  }
}

// The backward pass of a checkpointed function states its path twice: "transpose(jvp(a))/b" is
// followed by "jvp(a)/b/checkpoint".
void DropRepeatedPath(std::vector<std::string_view>& parts) {
  const auto transposed = std::find_if(parts.begin(), parts.end(),
                                       [](auto part) { return Contains(part, "transpose("); });
  if (transposed == parts.end()) return;
  const auto again =
      std::find_if(transposed + 1, parts.end(), [](auto part) { return Contains(part, "jvp("); });
  if (std::find(again, parts.end(), "checkpoint") == parts.end()) return;
  std::string first;
  std::string second;
  AppendScope({transposed, again}, 0, first);
  AppendScope({again, parts.end()}, 0, second);
  if ((second + '/').starts_with(first + '/')) parts.erase(transposed, again);
}

std::string_view WithoutNumberSuffix(std::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  const bool numbered = mark != std::string_view::npos && mark + 1 < name.size();
  return numbered && name[mark] == '_' ? name.substr(0, mark) : name;
}

}  // namespace

FrameworkName ParseFrameworkName(std::string_view text) {
  if (text.starts_with("Iterator::")) return {.name = text, .type = "Dataset"};
  FrameworkName parsed{.name = text};
  // A single colon outside brackets separates the name from the type. The "::" of "aten::mm" does
  // not.
  const std::vector<std::string_view> sides = SplitOutsideBrackets(text, ':');
  if (sides.size() > 1 && !sides[sides.size() - 2].empty() && !Contains(sides.back(), "/")) {
    parsed.type = Before(sides.back(), "[");
    parsed.name = text.substr(0, text.size() - sides.back().size() - 1);
  }
  // XLA joins the names of merged instructions with semicolons.
  std::vector<std::string_view> parts =
      SplitOutsideBrackets(SplitOutsideBrackets(parsed.name, ';').front(), '/');
  // A combined op ends in its members' names, "(a/add:b/mul)", and has no type of its own.
  if (parsed.type.empty() && parts.size() > 1 && !parts.back().starts_with('(')) {
    parsed.type = WithoutNumberSuffix(Before(parts.back(), "["));
  }
  parts.pop_back();
  DropRepeatedPath(parts);
  AppendScope(parts, 0, parsed.scope);
  return parsed;
}

// A model that is installed as a package, such as one of Transformers, still counts as the user's.
bool IsRematerialized(std::string_view instruction, std::string_view framework_name) {
  return Contains(instruction, ".remat") || Contains(framework_name, "rematted_computation");
}

std::string_view JittedFunction(std::string_view program) {
  ConsumePrefix(program, "jit_");
  return program;
}

bool IsFrameworkFile(std::string_view path) {
  const std::string_view installed = AfterLast(path, "-packages/");
  return (installed.size() < path.size() &&
          StartsWithAny(installed, {"jax/", "flax/", "optax/", "equinox/", "haiku/", "keras/",
                                    "chex/", "einops/", "jaxtyping/", "tensorflow/"})) ||
         ContainsAny(path, {"jax/_src/", "optax/_src/", "haiku/_src/", "flax/linen/", "flax/nnx/",
                            "flax/core/", "equinox/nn/", "keras/src/", "<frozen "}) ||
         StartsWithAny(AfterLast(path, "/"), {"contextlib.py", "functools.py"});
}

}  // namespace stepscope::hlo
