#pragma once

#include <stdexcept>

namespace stepscope {

// No answer is possible. The message is one line: the cause, then what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The request itself is wrong, whatever the input holds.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace stepscope
