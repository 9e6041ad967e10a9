// Repairs damaged events by trusting keys more than punctuation: a value lasts until the next key
// that could follow it.

#include "import/chrome/parse/repair.h"

#include <algorithm>

#include "base/text.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/parse/key_search.h"
#include "table/data_writers.h"

namespace stepscope::chrome {
namespace {

constexpr std::string_view kBetweenMembers(" \t\r\n,{}[]\0", 10);

// If one backslash starts no escape, the writer escaped nothing, and "C:\new" has no line break.
std::string Requote(std::string_view raw) {
  std::string escaped = '"' + std::string(raw) + '"' + std::string(kJsonPadding, '\0');
  bool escapes_hold = true;
  for (const char* at = escaped.data() + 1; escapes_hold && at <= escaped.data() + raw.size();) {
    if (*at != '\\') {
      ++at;
    } else {
      const size_t length = SpecialCharacterLength(at);
      at += length;
      escapes_hold = length > 0 && at <= escaped.data() + raw.size() + 1;
    }
  }
  escaped.resize(raw.size() + 2);
  std::string quoted;
  AppendJsonString(quoted, escapes_hold ? TextOf(escaped) : std::string(raw));
  return quoted;
}

class Repairer {
 public:
  Repairer(std::string_view damaged, Repairs& repairs)
      : padded_(std::string(damaged) + std::string(kJsonPadding, '\0')),
        text_(padded_.data(), damaged.size()),
        repairs_(repairs) {
    for (size_t at = 0; at < text_.size(); ++at) {
      const std::optional<KeyAt> key = FindKeyAt(text_, at);
      if (key && key->name == "ph") last_phase_ = at;
    }
  }

  std::vector<std::string> Repair() && {
    // Crafted text could make every value search far ahead and take quadratic time, so the total
    // work is limited.
    const size_t work_limit = 32 * text_.size() + 65'536;
    for (size_t at = 0; at < text_.size();) {
      if (looked_at_ >= work_limit) {
        ++repairs_.abandoned;
        break;
      }
      if (const std::optional<KeyAt> key = FindKeyAt(text_, at)) {
        at = AddMember(*key);
        continue;
      }
      if (text_[at] == '}' && in_args_) {
        in_args_ = false;
      } else if (text_[at] == '}' && Seen("ph") && at < last_phase_) {
        FinishEvent();
      }
      ++at;
    }
    FinishEvent();
    return std::move(events_);
  }

 private:
  bool Seen(std::string_view key) const { return std::ranges::find(seen_, key) != seen_.end(); }

  // Returns the position at which to continue.
  size_t AddMember(const KeyAt& key) {
    // These keys never occur among arguments, so the brace that closed the arguments was lost.
    if (in_args_ && IsAnyOf(key.name, {"ph", "ts", "pid", "tid", "dur", "cat"})) in_args_ = false;
    if (!in_args_ && Seen(key.name)) {
      if (key.name != "ph" && key.value > last_phase_) return key.value;
      FinishEvent();
    }
    if (!in_args_ && IsEventKey(key.name)) seen_.push_back(key.name);
    if (!in_args_ && key.name == "args") {
      in_args_ = true;
      return key.value;
    }
    std::string& members = in_args_ ? args_ : members_;
    if (!members.empty()) members += ',';
    AppendJsonString(members, key.name);
    members += ':';
    return AppendValue(key.value, members);
  }

  // Whether a key starts here and so ends the current value. A name can contain text that looks
  // like any key, so inside a string only a field that the event still lacks counts.
  bool EndsValue(size_t at, bool in_string) const {
    ++looked_at_;
    const std::optional<KeyAt> key = FindKeyAt(text_, at);
    if (!key || !in_string) return key.has_value();
    if (text_[at] != '"' && text_[at] != '\'') return false;
    return in_args_ || (IsEventKey(key->name) && (!Seen(key->name) || key->name == "ph" ||
                                                  (Seen("ph") && at < last_phase_)));
  }

  size_t AppendValue(size_t start, std::string& out) {
    const bool is_string = start < text_.size() && (text_[start] == '"' || text_[start] == '\'');
    if (start == text_.size() || FindKeyAt(text_, start).value_or(KeyAt()).name.size() > 1) {
      // A string that starts like a key, as in "name": "ts": 1, is a value that was left out.
      if (!is_string || EndsValue(start, true)) return AppendNull(start, out);
    }
    const char* after = text_.data() + start;
    const bool valid = SkipValue(after);
    looked_at_ += after - text_.data() - start;
    if (valid) {
      const size_t end = after - text_.data();
      const size_t next = text_.find_first_not_of(kBetweenMembers, end);
      if (next == std::string_view::npos || EndsValue(next, is_string) ||
          (is_string && !in_args_ && FindKeyAt(text_, next) && !HasStrayQuote(next))) {
        out += text_.substr(start, end - start);
        return end;
      }
    }
    std::string_view value = text_.substr(start, NextKey(start, is_string) - start);
    value = value.substr(0, value.find_last_not_of(" \t\r\n,") + 1);
    if (!is_string) return AppendNull(start + LengthOfBadValue(value), out);
    const size_t last = value.find_last_not_of(kBetweenMembers);
    const bool closed = last > 0 && value[last] == value[0];
    const size_t length = closed ? last : value.find_last_not_of(" \t\r\n,}") + 1;
    out += Requote(value.substr(1, length - 1));
    ++repairs_.strings;
    return start + length + (closed ? 1 : 0);
  }

  // Whether the member here, whose key is unknown, is really the rest of the string before it.
  bool HasStrayQuote(size_t at) const {
    while (const std::optional<KeyAt> key = FindKeyAt(text_, at)) {
      if (EndsValue(at, true)) return false;
      const char* after = text_.data() + key->value;
      if (!SkipValue(after) || IsEventKey(key->name)) return true;
      at = text_.find_first_not_of(kBetweenMembers, after - text_.data());
    }
    return at != std::string_view::npos;
  }

  size_t AppendNull(size_t end, std::string& out) {
    out += "null";
    ++repairs_.values;
    return end;
  }

  // The length of an invalid value, without the closing braces of the objects around it.
  static size_t LengthOfBadValue(std::string_view value) {
    int depth = 0;
    for (size_t i = 0; i < value.size(); ++i) {
      depth += int{value[i] == '{'} - int{value[i] == '}'};
      if (depth < 0) return i;
    }
    return value.size();
  }

  // Keys inside brackets that the value opened are part of it, if those brackets ever close.
  size_t NextKey(size_t start, bool in_string) const {
    constexpr size_t kLongestBracket = 4096;
    size_t first = text_.size();
    int depth = 0;
    for (size_t at = start; at < std::min(text_.size(), first + kLongestBracket); ++at) {
      if (at > start && EndsValue(at, in_string)) {
        if (depth <= 0) return ClosedInside(start, first, at) ? at : first;
        first = std::min(first, at);
      }
      depth +=
          int{Contains("{[(", text_.substr(at, 1))} - int{Contains("}])", text_.substr(at, 1))};
    }
    return depth <= 0 && ClosedInside(start, first, text_.size()) ? text_.size() : first;
  }

  // Whether the value closes all the brackets that it opens. The brace that ends the arguments must
  // not be mistaken for one that the value lacks.
  bool ClosedInside(size_t start, size_t first_key, size_t end) const {
    if (first_key >= end) return true;
    std::string_view value = text_.substr(start, end - start);
    if (value.starts_with('"')) value = value.substr(0, value.rfind('"'));
    const auto balanced = [&](char open, char close) {
      return std::ranges::count(value, open) <= std::ranges::count(value, close);
    };
    return balanced('[', ']') && balanced('(', ')') && balanced('{', '}');
  }

  void FinishEvent() {
    if (!seen_.empty()) {
      const std::string args = args_.empty() ? "" : "\"args\":{" + args_ + "}";
      events_.push_back('{' + members_ + (members_.empty() || args.empty() ? "" : ",") + args +
                        '}' + std::string(kJsonPadding, '\0'));
    }
    members_.clear();
    args_.clear();
    seen_.clear();
    in_args_ = false;
  }

  const std::string padded_;
  const std::string_view text_;
  Repairs& repairs_;
  size_t last_phase_ = 0;
  mutable size_t looked_at_ = 0;
  std::vector<std::string> events_;
  std::string members_;
  std::string args_;
  std::vector<std::string_view> seen_;
  bool in_args_ = false;
};

}  // namespace

std::vector<std::string> RepairEvents(std::string_view damaged, Repairs& repairs) {
  const uint64_t before = repairs.total();
  std::vector<std::string> events = Repairer(damaged, repairs).Repair();
  if (repairs.total() == before) ++repairs.punctuation;
  return events;
}

}  // namespace stepscope::chrome
