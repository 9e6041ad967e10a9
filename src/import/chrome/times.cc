#include "import/chrome/times.h"

#include <algorithm>

namespace stepscope::chrome {
namespace {

// Recorders write a timestamp of zero for "unknown". Zero is a real time only if the other events
// lie near it.
void SetAsideZeros(Document& document) {
  constexpr int64_t kLeastGapNs = 1'000'000'000;
  constexpr int64_t kLeastGapInSpans = 10;
  int64_t first = INT64_MAX / 2;
  PicoSum last_end = 0;
  ForEachItem(document, [&](const Item& item) {
    if (!item.timed || item.start() <= 0) return;
    first = std::min(first, item.start_ns);
    last_end = std::max(last_end, item.start() + std::max<Picos>(item.duration, 0));
  });
  const PicoSum span_ns = last_end / kNanosecond - first;
  if (last_end == 0 || first < kLeastGapNs || first < kLeastGapInSpans * span_ns) return;
  ForEachItem(document, [&](Item& item) {
    const bool reaches_the_rest = item.start() + item.duration >= PicoSum{first} * kNanosecond;
    // A start that was never set leaves a duration counted from zero.
    if (item.timed && item.start() <= 0 && reaches_the_rest) item.duration = -1;
    if (item.start() <= 0) item.timed = false;
  });
}

Picos Between(const Item& begin, PicoSum end) {
  return end - begin.start() < kTimeLimit ? static_cast<Picos>(end - begin.start()) : -1;
}

void PairBeginsWithEnds(Document& document, Caveats& caveats) {
  HashMap<uint64_t, std::vector<Item*>> by_stack;
  std::optional<PicoSum> last;
  ForEachItem(document, [&](Item& item) {
    if (!item.timed) return;
    last = std::max(last.value_or(item.start()), item.start() + std::max<Picos>(item.duration, 0));
    if (item.shape == Shape::kBegin || item.shape == Shape::kEnd)
      by_stack[item.lane].push_back(&item);
    if (item.shape == Shape::kAsyncBegin || item.shape == Shape::kAsyncEnd) {
      by_stack[item.id].push_back(&item);
    }
  });
  uint64_t unpaired = 0;
  for (auto stack = by_stack.begin(); stack != by_stack.end(); ++stack) {
    std::vector<Item*>& items = stack.value();
    std::ranges::stable_sort(items, {}, &Item::start);
    std::vector<Item*> open;
    for (Item* item : items) {
      if (item->shape == Shape::kBegin || item->shape == Shape::kAsyncBegin) {
        open.push_back(item);
      } else if (open.empty()) {
        ++unpaired;
      } else {
        open.back()->duration = Between(*open.back(), item->start());
        open.pop_back();
      }
    }
    for (Item* begin : open) begin->duration = Between(*begin, last.value_or(0));
    unpaired += open.size();
  }
  caveats.Add("events-unpaired",
              "Begin events with no end are taken to last until the trace ends, and end events "
              "with no begin are left out.",
              unpaired);
}

}  // namespace

void ResolveTimes(Document& document, Caveats& caveats) {
  if (document.has_times_up_to_zero) SetAsideZeros(document);
  if (document.has_begins_or_ends) PairBeginsWithEnds(document, caveats);
}

int64_t ChooseOrigin(const Document& document) {
  constexpr size_t kSamples = 1024;
  std::vector<int64_t> starts;
  size_t next = 0;
  for (const std::vector<Item>& batch : document.items) {
    while (next < batch.size()) {
      if (batch[next].timed) starts.push_back(batch[next].start_ns);
      next += batch[next].timed ? document.item_count / kSamples + 1 : 1;
    }
    next -= batch.size();
  }
  std::sort(starts.begin(), starts.end());
  return starts.empty() ? 0 : starts[starts.size() / 2];
}

}  // namespace stepscope::chrome
