#pragma once

#include <optional>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// What one of a server's steps means to those who wait for its tokens. Times are in milliseconds.
struct TokenTimes {
  // For a step that ends a prompt, the time since that prompt's first step began.
  std::optional<double> first_token;
  // For a step that decodes, the time since the requests that it carries on had their last token.
  std::optional<double> interval;
  // For a step with prompts, the time that it adds to the interval of requests that are decoding,
  // and the interval that it is a part of.
  double stall = 0;
  double stalled_interval = 0;
};

struct ServerTimes {
  std::vector<TokenTimes> by_step;  // Empty unless the trace is a server's.
  // The median decode step with its gap, and all of their time. They are zero without such steps.
  double usual_decode = 0;
  double all_decodes = 0;
};

ServerTimes FindTokenTimes(const Trace& trace);

}  // namespace stepscope
