#include "server/timeline_parameters.h"

#include <fmt/core.h>

#include "base/text.h"

namespace stepscope::server {

TimeRange WindowOf(const HttpRequest& request, const timeline::Timeline& timeline) {
  constexpr Picos kLimit = 2 * kTimeLimit;
  const Picos start = request.Integer("start_ps", -kTimeLimit, kLimit - 1, 0);
  return {start, request.Integer("end_ps", start + 1, kLimit, std::max(start, timeline.end()) + 1)};
}

timeline::Place PlaceOf(const HttpRequest& request, const timeline::Timeline& timeline) {
  const size_t row = request.Integer("row", 0, std::ssize(timeline.rows()) - 1);
  const timeline::Spans& spans = timeline.rows()[row].spans;
  return {row, static_cast<EventId>(request.Integer("event", spans.first, int64_t{spans.end} - 1))};
}

timeline::Pattern PatternOf(const HttpRequest& request) {
  return {Lowercase(request.Text("text")), request.Text("op"),    request.Text("program"),
          request.Text("program_id"),      request.Text("scope"), request.Text("line")};
}

std::pair<size_t, size_t> ParseIndexes(std::string_view text, size_t count) {
  const auto first = ParseNumber<size_t>(Before(text, "-"));
  const auto last = ParseNumber<size_t>(AfterLast(text, "-"));
  if (!first || !last || *first > *last || *last >= count) {
    throw UsageError(fmt::format(
        "'{}' is not among the {} rows or lanes; if the capture changed, reload", text, count));
  }
  return {*first, *last};
}

}  // namespace stepscope::server
