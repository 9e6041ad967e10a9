#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "server/http.h"

namespace stepscope::server {

// Does the work in a forked copy of the server, which sees the loaded captures, has limits on
// memory of its own, and can be stopped at any instruction. A few run at once, and the others wait.
// Empty if it passed the time limit. Throws what the work throws, as a Refusal, and Cancelled.
std::optional<std::string> AnswerInChild(const std::function<std::string()>& work,
                                         std::chrono::seconds time_limit);

}  // namespace stepscope::server
