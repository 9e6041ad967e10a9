#include "import/chrome/parse/event_list.h"

#include "base/text.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/parse/key_search.h"

namespace stepscope::chrome {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Where the list closes at the very end of the text, if it does: "} ]" or "} ] }".
size_t FinalBracket(std::string_view text) {
  const std::string_view kBlank(" \t\r\n,\0", 6);
  size_t last = text.find_last_not_of(kBlank);
  if (last != kNowhere && last > 0 && text[last] == '}')
    last = text.find_last_not_of(kBlank, last - 1);
  if (last == kNowhere || last == 0 || text[last] != ']') return kNowhere;
  const size_t before = text.find_last_not_of(kBlank, last - 1);
  return before == kNowhere || text[before] == '}' || !Contains(text, "{") ? last : kNowhere;
}

class ListReader {
 public:
  ListReader(Window window, bool keep_args, Batch& batch)
      : text_(window.text), is_last_(window.is_last), keep_args_(keep_args), batch_(batch) {}

  Stopped Read(size_t at, size_t limit) {
    while (true) {
      while (at < text_.size() && IsSpace(text_[at])) ++at;
      if (at == text_.size()) return {is_last_ ? Stop::kInputEnded : Stop::kNeedsMore, at};
      if (text_[at] == '{' && at >= limit) return {Stop::kAtLimit, at};
      // If the bracket is a stray one, the document reader finds the next event and goes on.
      if (text_[at] == ']') return {Stop::kListEnded, at + 1};
      if (const std::optional<Stopped> stopped = ReadOne(at)) return *stopped;
    }
  }

 private:
  std::optional<Stopped> ReadOne(size_t& at) {
    const char* end = text_.data() + at;
    if (!reader_.Read(end)) {
      if (!RanOut(text_, end) || (is_last_ && FinalBracket(text_.substr(at)) != kNowhere))
        return Repair(at);
      return is_last_ ? Stopped{Stop::kInputEndedInEvent, text_.size()}
                      : Stopped{Stop::kNeedsMore, at};
    }
    // The padding after the text stops this loop.
    int commas = 0;
    for (; IsSpace(*end) || *end == ','; ++end) commas += *end == ',' ? 1 : 0;
    if (end == text_.data() + text_.size() && !is_last_) return Stopped{Stop::kNeedsMore, at};
    const char next = *end;
    // A stray brace can end an event early.
    const bool may_be_part = event_.phase.empty() || event_.start.empty() || next == '"';
    if (next != '{' && next != ']' && next != '\0' && may_be_part) return Repair(at);
    batch_.Add(event_, keep_args_);
    if ((next == '{' || next == ']') && commas != (next == '{' ? 1 : 0))
      ++batch_.repairs.punctuation;
    at = end - text_.data();
    return std::nullopt;
  }

  std::optional<Stopped> Repair(size_t& at) {
    size_t end = FindBoundary(text_, at + (text_[at] == '{' ? 1 : 0), !is_last_);
    if (end == kNowhere && !is_last_) return Stopped{Stop::kNeedsMore, at};
    if (end == kNowhere) {
      const size_t bracket = FinalBracket(text_.substr(at));
      if (bracket == kNowhere) return Stopped{Stop::kInputEndedInEvent, text_.size()};
      end = at + bracket;
    }
    for (const std::string& repaired : RepairEvents(text_.substr(at, end - at), batch_.repairs)) {
      const char* start = repaired.data();
      if (reader_.Read(start)) {
        batch_.Add(event_, keep_args_);
      } else {
        ++batch_.skipped;
      }
    }
    at = end;
    if (text_[end] == '{' || text_[end] == ']') return std::nullopt;
    return Stopped{Stop::kListEnded, end};
  }

  std::string_view text_;
  bool is_last_;
  bool keep_args_;
  Batch& batch_;
  EventReader reader_;
  const RawEvent& event_ = reader_.event();
};

}  // namespace

Stopped ReadEvents(Window window, size_t from, size_t limit, bool keep_args, Batch& batch) {
  return ListReader(window, keep_args, batch).Read(from, limit);
}

}  // namespace stepscope::chrome
