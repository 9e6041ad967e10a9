#pragma once

#include <string>
#include <vector>

namespace stepscope {

// A finding that a dump gives. It costs no time: it ends a job, or will.
struct Failure {
  std::string code;
  std::string subject;
  std::string evidence;
  std::string advice;
  std::string host;
  bool high = false;
  std::vector<std::pair<std::string, double>> bytes;  // Its figures. The first ranks it.
};

}  // namespace stepscope
