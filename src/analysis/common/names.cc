#include "analysis/common/names.h"

#include <algorithm>
#include <vector>

#include "analysis/common/rows.h"
#include "base/text.h"

namespace stepscope {
namespace {

// Takes the digits that start the text, or else what comes before its first digit. A * counts as
// a digit.
std::string_view TakePiece(std::string_view& text, bool digits) {
  const auto ends = [&](char c) { return (IsDigit(c) || c == '*') != digits; };
  const std::string_view piece(text.begin(), std::ranges::find_if(text, ends));
  text.remove_prefix(piece.size());
  return piece;
}

bool IsInName(char c) { return IsUpper(c) || IsLower(c) || IsDigit(c) || c == '_'; }

// Whether a template argument only wraps the function that a generic kernel applies, or is a type.
bool IsGeneric(std::string_view word) {
  return word.size() < 4 || IsDigit(word[0]) ||
         StartsWithAny(word, {"gpu_", "launch_", "Tensor", "__", "BFloat", "Float8"}) ||
         IsAnyOf(word, {"BinaryFunctor", "AUnaryFunctor",  "BUnaryFunctor", "ReduceOp", "Array",
                        "array",         "func_wrapper_t", "lambda",        "instance", "operator",
                        "anonymous",     "namespace",      "unnamed",       "const",    "unsigned",
                        "char",          "long",           "bool",          "true",     "false",
                        "float",         "double",         "half",          "Half",     "void",
                        "short",         "signed"});
}

}  // namespace

std::string StarNumbers(std::string_view text, std::string_view other) {
  std::string starred;
  starred.reserve(text.size());
  for (bool digits = false; !text.empty(); digits = !digits) {
    const std::string_view piece = TakePiece(text, digits);
    starred += TakePiece(other, digits) == piece || !digits ? piece : "*";
  }
  return starred;
}

bool FitsStarred(std::string_view pattern, std::string_view text) {
  if (pattern == text) return true;
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos || !ConsumePrefix(text, pattern.substr(0, star))) return false;
  // What follows a star may itself look like a number, as in layers.*.0, so all ends are tried.
  // fits[n] says whether the pattern so far fits the first n characters.
  std::vector<bool> fits(text.size() + 1);
  fits[0] = true;
  for (const char wanted : pattern.substr(star)) {
    if (wanted == '*') {
      for (size_t n = 0; n < text.size(); ++n)
        fits[n + 1] = fits[n + 1] || (fits[n] && Contains("0123456789._", text.substr(n, 1)));
    } else {
      for (size_t n = text.size(); n-- > 0;) fits[n + 1] = fits[n] && text[n] == wanted;
      fits[0] = false;
    }
  }
  return fits.back();
}

void RepeatedScopes::Add(std::string_view scope, double time) {
  Entry& entry = by_pattern_.try_emplace(StarNumbers(scope), scope, 0).first->second;
  entry = {StarNumbers(entry.first, scope), entry.second + time};
}

std::vector<RepeatedScopes::Entry> RepeatedScopes::LongestFirst() const {
  std::vector<Entry> entries = ValuesOf(by_pattern_);
  SortLargestFirst(entries, &Entry::second);
  return entries;
}

std::string ShortName(std::string_view name) {
  std::string_view rest = name;
  const bool has_type = ConsumePrefix(rest, "void ");
  if (!has_type && !(rest.ends_with(')') && ContainsAny(rest, {"::", "*", "<"})))
    return std::string(name);
  std::string_view function;
  std::string_view argument;
  for (int depth = 0; !rest.empty() && argument.empty();) {
    if (ConsumePrefix(rest, "(anonymous namespace)::") || ConsumePrefix(rest, "<unnamed>::"))
      continue;
    const std::string_view word =
        rest.substr(0, std::ranges::find_if_not(rest, IsInName) - rest.begin());
    if (word.empty()) {
      if (rest[0] == '(' && depth == 0) break;
      depth += rest[0] == '<' ? 1 : (rest[0] == '>' ? -1 : 0);
    }
    rest.remove_prefix(std::max<size_t>(word.size(), 1));
    if (word.empty() || rest.starts_with("::")) continue;
    if (depth == 0) function = word;
    if (depth > 0 && !IsGeneric(word)) argument = word;
  }
  // A name with spaces before its parenthesis is no function's.
  if (function.empty() || (!has_type && Contains(Before(Before(name, "<"), "("), " ")))
    return std::string(name);
  return std::string(function) + (argument.empty() ? "" : '<' + std::string(argument) + '>');
}

}  // namespace stepscope
