#pragma once

#include <functional>

#include "server/http.h"

namespace stepscope::server {

struct ChildAnswer {
  std::string json;
  bool may_be_kept = false;  // It holds for as long as the capture is unchanged.
};

// Does the work in a forked copy of the server, which sees the loaded captures, has limits on
// memory of its own, and can be stopped at any instruction. A few run at once, and the others wait.
// Throws what the work throws, as a Refusal; Error past a query's time limit; and Cancelled.
ChildAnswer AnswerInChild(const std::function<ChildAnswer()>& work);

}  // namespace stepscope::server
