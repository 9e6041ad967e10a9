#pragma once

#include "server/http.h"
#include "timeline/search.h"

// These throw UsageError.
namespace stepscope::server {

// start_ps and end_ps; by default, the whole capture.
TimeRange WindowOf(const HttpRequest& request, const timeline::Timeline& timeline);
// row and event.
timeline::Place PlaceOf(const HttpRequest& request, const timeline::Timeline& timeline);
// text; or op, program, program_id and scope.
timeline::Pattern PatternOf(const HttpRequest& request);
// "3", or "3-7" with both ends included. Each must be below the count.
std::pair<size_t, size_t> ParseIndexes(std::string_view text, size_t count);

}  // namespace stepscope::server
