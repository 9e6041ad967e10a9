#include "import/chrome/parse/document.h"

#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "import/chrome/parse/event_list.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/parse/key_search.h"
#include "import/chrome/parse/text_stream.h"

namespace stepscope::chrome {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
// Space is left before newly fetched text. The unread rest of the window is copied there, so that
// the much larger new text need not be moved.
constexpr size_t kHeadroom = size_t{64} << 10;
constexpr size_t kShortEventBytes = 192;  // Few of PyTorch's events are shorter.
constexpr size_t kLargestValue = size_t{128} << 20;

class DocumentReader {
 public:
  DocumentReader(const Source& source, Chunking chunking)
      : source_(source),
        stream_(source.input),
        task_bytes_(chunking.task_bytes),
        window_bytes_(task_bytes_ * (chunking.tasks_per_window > 0 ? chunking.tasks_per_window
                                                                   : 6 * CoreCount())) {}

  Document Read() && {
    for (Slide(); !finished_;) {
      const bool needs_more = in_list_ ? ReadList() : ReadOutsideList();
      if (needs_more) Slide();
    }
    document_.ending = stream_.content().ending();
    return std::move(document_);
  }

 private:
  Window window() const { return {{text_.begin() + unused_, text_.end()}, is_last_}; }

  // Reads and decompresses the next window, in parallel with the parsing of the current one.
  void Fetch() {
    if (stream_.ended() || !fetched_.empty()) return;
    fetched_.Resize(kHeadroom);
    const size_t before = stream_.content().stored_bytes_read();
    stream_.AppendTo(fetched_, window_bytes_);
    if (source_.progress) source_.progress->done += stream_.content().stored_bytes_read() - before;
  }

  // Drops what has been read, and adds at least as much as is kept, so that a huge value is not
  // scanned over and over.
  void Slide() {
    const size_t kept = text_.size() - unused_ - at_;
    if (kept > kLargestValue)
      throw Error("is past the limit of 128 MiB for one JSON value; check that it is a trace");
    Fetch();
    if (kept <= kHeadroom && !fetched_.empty()) {
      unused_ = kHeadroom - kept;
      std::copy(text_.end() - kept, text_.end(), fetched_.begin() + unused_);
      std::swap(text_, fetched_);
      fetched_.Resize(0);
    } else {
      std::copy(text_.end() - kept, text_.end(), text_.begin());
      text_.Resize(kept);
      unused_ = 0;
    }
    at_ = 0;
    while (!fetched_.empty() || (!stream_.ended() && text_.size() - unused_ <= 2 * kept)) {
      Fetch();
      text_.Append({fetched_.begin() + kHeadroom, fetched_.end()});
      fetched_.Resize(0);
    }
    is_last_ = stream_.ended();
    text_.Reserve(text_.size() + kJsonPadding);
    std::fill_n(text_.end(), kJsonPadding, '\0');
  }

  // Parses the window in parallel. Each task starts at a guess of where an event begins. The guess
  // was right if the previous task stops exactly there, and otherwise the task's result is
  // discarded. Returns whether more text is needed.
  bool ReadList() {
    const Window view = window();
    std::vector<size_t> starts{at_};
    while (!guessed_wrong_ && starts.back() + task_bytes_ < view.text.size()) {
      const size_t start = FindBoundary(view.text, starts.back() + task_bytes_);
      if (start == kNowhere || view.text[start] != '{') break;
      starts.push_back(start);
    }
    std::vector<Batch> batches(starts.size());
    std::vector<Stopped> stops(starts.size());
    ParallelFor(starts.size() + 1, [&](size_t task) {
      if (task == 0) return Fetch();
      const size_t i = task - 1;
      const size_t limit = task < starts.size() ? starts[task] : kNowhere;
      batches[i].items.reserve(task_bytes_ / kShortEventBytes);
      stops[i] = ReadEvents(view, starts[i], limit, source_.keep_arguments, batches[i]);
    });
    size_t i = 0;
    for (;; ++i) {
      Keep(batches[i]);
      if (stops[i].why != Stop::kAtLimit || stops[i].at != starts[i + 1]) break;
    }
    at_ = stops[i].at;
    const Stop why = stops[i].why;
    // After a wrong guess, the rest of the window is read by one task, since repeated wrong guesses
    // would be slow.
    guessed_wrong_ = why != Stop::kNeedsMore;
    in_list_ = why != Stop::kListEnded;
    finished_ = why == Stop::kInputEnded || why == Stop::kInputEndedInEvent;
    // The format lets a bare list go unclosed.
    document_.events_cut =
        why == Stop::kInputEndedInEvent || (why == Stop::kInputEnded && in_object_);
    if (why == Stop::kInputEnded && !in_object_) ++document_.repairs.punctuation;
    return why == Stop::kNeedsMore;
  }

  void Keep(Batch& batch) {
    document_.repairs.Add(batch.repairs);
    document_.skipped += batch.skipped;
    document_.lane_names.insert(document_.lane_names.end(), batch.lane_names.begin(),
                                batch.lane_names.end());
    if (batch.items.empty()) return;
    const auto merge = [](const Dictionary& part, Dictionary& whole) {
      std::vector<uint32_t> numbers(part.size());
      for (size_t i = 0; i < part.size(); ++i) numbers[i] = whole.Add(part.Joined(i));
      return numbers;
    };
    const std::vector<uint32_t> descriptions = merge(batch.descriptions, document_.descriptions);
    const std::vector<uint32_t> lanes = merge(batch.lanes, document_.lanes);
    for (Item& item : batch.items) {
      item.description = descriptions[item.description];
      item.lane = lanes[item.lane];
      document_.has_times_up_to_zero |= item.timed && item.start_ns <= 0;
      document_.has_begins_or_ends |= item.shape == Shape::kBegin || item.shape == Shape::kEnd ||
                                      item.shape == Shape::kAsyncBegin ||
                                      item.shape == Shape::kAsyncEnd;
    }
    document_.item_count += batch.items.size();
    if (batch.items.capacity() > 2 * batch.items.size()) batch.items.shrink_to_fit();
    document_.items.push_back(std::move(batch.items));
    document_.allocations.push_back(std::move(batch.allocations));
    document_.args.push_back(std::move(batch.args.append(kJsonPadding, '\0')));
  }

  // Returns whether it needs more text.
  bool ReadOutsideList() {
    constexpr size_t kLookAhead = size_t{1} << 12;
    const std::string_view text = window().text;
    for (; at_ < text.size(); ++at_) {
      const char c = text[at_];
      if (IsSpace(c) || c == ',' || c == '\0') continue;
      if (!is_last_ && text.size() - at_ < kLookAhead) return true;
      if (c == '[' || IsEventStart(text, at_) == true) {
        if (c == '{' || (document_.has_event_list && !list_expected_))
          ++document_.repairs.punctuation;
        at_ += c == '[' ? 1 : 0;
        in_list_ = document_.has_event_list = true;
        list_expected_ = false;
        return false;
      }
      if (const std::optional<KeyAt> key =
              c == '"' || c == '\'' ? FindKeyAt(text, at_) : std::nullopt) {
        return ReadMember(*key);
      }
      if (c == '{' || c == '}') {
        in_object_ = c == '{';
      } else {
        has_noise_ = true;
      }
    }
    if (!is_last_) return true;
    document_.trailer_cut = in_object_;
    document_.repairs.punctuation += has_noise_ && !in_object_ ? 1 : 0;
    finished_ = true;
    return false;
  }

  bool ReadMember(const KeyAt& key) {
    const std::string_view text = window().text;
    in_object_ = true;
    if (key.name == "traceEvents") {
      list_expected_ = true;
      ++document_.event_lists;
      at_ = key.value;
      return false;
    }
    const char* end = text.data() + key.value;
    std::string_view value;
    const bool valid = ReadValue(end, value);
    SkipSpace(end);
    if (RanOut(text, end) && !is_last_) return true;
    if (valid) {
      // A number at the very end may have lost digits.
      const bool whole_at_end = end == text.data() + text.size() && !IsDigit(value.back());
      if (*end == ',' || *end == '}' || whole_at_end || FindKeyAt(text, end - text.data())) {
        document_.header.Read(key.name, value);
        at_ = end - text.data();
        return false;
      }
    }
    const size_t next = FindBoundary(text, key.value, !is_last_);
    if (next == kNowhere && !is_last_) return true;
    const size_t last = text.find_last_not_of(" \t\r\n");
    at_ = next != kNowhere ? next : std::max(key.value, text[last] == '}' ? last : text.size());
    document_.header.Salvage(key.name, text.substr(key.value, at_ - key.value));
    document_.repairs.values += at_ < text.size() ? 1 : 0;
    return false;
  }

  const Source& source_;
  TextStream stream_;
  const size_t task_bytes_;
  const size_t window_bytes_;
  Document document_;
  Column<char> text_;
  Column<char> fetched_;
  size_t unused_ = 0;  // The number of bytes in text_ that come before the window.
  size_t at_ = 0;
  bool is_last_ = false;
  bool in_object_ = false;
  bool list_expected_ = false;
  bool in_list_ = false;
  bool guessed_wrong_ = false;
  bool has_noise_ = false;
  bool finished_ = false;
};

}  // namespace

Document ReadDocument(const Source& source, Chunking chunking) {
  return DocumentReader(source, chunking).Read();
}

}  // namespace stepscope::chrome
