#pragma once

#include <string>

#include "server/viewer.h"

namespace stepscope::server {

// Answers one JSON-RPC message of the Model Context Protocol, with the viewer's read-only routes as
// tools. The answer is empty for a notification.
std::string AnswerMcp(Viewer& viewer, std::string_view message, std::string_view version);

}  // namespace stepscope::server
