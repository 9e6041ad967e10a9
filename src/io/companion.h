#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// Sends a job that needs a Python library to the stepscope-companion process. One process serves
// all threads, because starting it costs more than most jobs. The protocol is described in
// python/stepscope/companion.py. Throws Error with a message to put after a file's name.
std::string AskCompanion(std::string_view job, std::string_view input);
// Ends that process without waiting for it. The next job starts another.
void EndCompanion();

// The same as AskCompanion for a job that waits on a network. Such calls get a process each, up to
// a few, so that a long one does not hold up the rest.
std::string AskSpareCompanion(std::string_view job, std::string_view input);

}  // namespace stepscope
