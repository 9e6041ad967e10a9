#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// Has the Python package do a job whose best library is a Python one. One process serves all
// calls, from any thread, because starting it costs more than most jobs. The protocol is in
// python/stepscope/companion.py. Throws Error with a message that reads on from a file's name.
std::string AskCompanion(std::string_view job, std::string_view input);

// The same for a job that waits on a network. Such calls get a process each, up to a few, so that a
// long one does not hold up the rest.
std::string AskSpareCompanion(std::string_view job, std::string_view input);

}  // namespace stepscope
