#pragma once

#include <string>

#include "table/table.h"

// These take the table `stacks`. Values are in nanoseconds.
namespace stepscope {

// One line for each stack, as flamegraph.pl and speedscope read.
std::string ToFolded(const Table& stacks);
// A gzipped profile.proto.
std::string ToPprof(const Table& stacks);

}  // namespace stepscope
