#include "import/chrome/parse/key_search.h"

#include "base/text.h"
#include "import/chrome/parse/json.h"

namespace stepscope::chrome {
namespace {

constexpr size_t kLongestKey = 200;
constexpr size_t kFarthestPhase = size_t{1} << 20;
constexpr int kDeepestArguments = 8;

bool IsQuote(char c) { return c == '"' || c == '\''; }

size_t AfterSpace(std::string_view text, size_t at) {
  while (at < text.size() && IsSpace(text[at])) ++at;
  return at;
}

// Whether the object that opens here has the key "ph". Tracking strings fails on a stray quote, and
// ignoring them fails on a brace in a name, so callers try both. The result is empty if the text
// ends first.
std::optional<bool> HasPhase(std::string_view text, size_t open, bool mind_strings) {
  int depth = 0;
  int objects_in_strings = 0;
  bool in_string = false;
  for (size_t i = open; i < std::min(text.size(), open + kFarthestPhase); ++i) {
    const char c = text[i];
    if (in_string) {
      // Each object inside a string would start this search again, so their number is limited.
      if (c == '{' && FindKeyAt(text, AfterSpace(text, i + 1)) && ++objects_in_strings > 64)
        return false;
      in_string = c != '"';
      i += c == '\\' ? 1 : 0;
      continue;
    }
    if (depth == 1 && (IsQuote(c) || c == 'p' || c == 't')) {
      const std::optional<KeyAt> key = FindKeyAt(text, i);
      if (key && key->name == "ph") return true;
      if (key && key->name == "traceEvents") return false;
    }
    in_string = mind_strings && c == '"';
    depth += int{c == '{'} - int{c == '}'};
    if (depth == 0 || depth > kDeepestArguments) return false;
  }
  return open + kFarthestPhase < text.size() ? std::optional(false) : std::nullopt;
}

// Whether the brace here starts an element of a list, as opposed to a key's value or a part of a
// name.
bool StandsInAList(std::string_view text, size_t at) {
  bool new_line = false;
  for (; at > 0 && IsSpace(text[at - 1]); --at) new_line = new_line || text[at - 1] == '\n';
  return at == 0 || Contains("},[]", text.substr(at - 1, 1)) || text[at - 1] == '\0' ||
         (new_line && text[at - 1] != ':');
}

// A key that stands beside traceEvents and never inside an event.
bool IsDocumentKey(std::string_view key) {
  return IsAnyOf(key, {"traceEvents", "traceName", "displayTimeUnit", "baseTimeNanoseconds",
                       "distributedInfo", "deviceProperties", "schemaVersion", "stackFrames",
                       "otherData", "systemTraceEvents", "INFO", "WARNING", "ERROR"});
}

}  // namespace

std::optional<KeyAt> FindKeyAt(std::string_view text, size_t at) {
  if (at >= text.size()) return std::nullopt;
  const bool quoted = IsQuote(text[at]);
  if (!quoted && at > 0 && !IsSpace(text[at - 1]) && text[at - 1] != ',' && text[at - 1] != '{') {
    return std::nullopt;
  }
  const size_t start = at + (quoted ? 1 : 0);
  size_t end = start;
  const size_t limit = std::min(text.size(), start + kLongestKey);
  while (end < limit && (quoted ? !IsQuote(text[end]) && !Contains("\\\n:,{}", text.substr(end, 1))
                                : IsLower(text[end]))) {
    ++end;
  }
  if (end == start || end == limit) return std::nullopt;
  const std::string_view name = text.substr(start, end - start);
  const bool closed = IsQuote(text[end]);
  const size_t colon = AfterSpace(text, end + (closed ? 1 : 0));
  if (colon == text.size()) return std::nullopt;
  if (text[colon] == ':' && ((quoted && closed) || IsEventKey(name))) {
    return KeyAt{name, AfterSpace(text, colon + 1)};
  }
  const bool value_follows = IsQuote(text[colon]) || IsDigit(text[colon]) || text[colon] == '{';
  if (quoted && closed && name.size() > 1 && IsEventKey(name) && value_follows)
    return KeyAt{name, colon};
  return std::nullopt;
}

bool IsEventKey(std::string_view key) {
  return IsAnyOf(key, {"ph",    "cat",   "name", "pid",   "tid",     "ts",      "dur",
                       "args",  "id",    "id2",  "bp",    "s",       "tts",     "tdur",
                       "cname", "scope", "sf",   "stack", "bind_id", "flow_in", "flow_out"});
}

std::optional<bool> IsEventStart(std::string_view text, size_t at) {
  if (text[at] != '{' || !FindKeyAt(text, AfterSpace(text, at + 1))) return false;
  const std::optional<bool> minding = HasPhase(text, at, true);
  if (minding == true) return true;
  const std::optional<bool> ignoring = HasPhase(text, at, false);
  return ignoring == false ? minding : ignoring;
}

size_t FindBoundary(std::string_view text, size_t from, bool more_follows) {
  for (size_t at = from; at < text.size(); ++at) {
    if (text[at] == '{' && StandsInAList(text, at)) {
      const std::optional<bool> starts = IsEventStart(text, at);
      if (starts == true) return at;
      if (!starts && more_follows) break;
    }
    if (!IsQuote(text[at])) continue;
    const std::optional<KeyAt> key = FindKeyAt(text, at);
    if (key && IsDocumentKey(key->name)) return at;
  }
  return std::string_view::npos;
}

}  // namespace stepscope::chrome
