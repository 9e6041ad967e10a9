#pragma once

#include <stdexcept>

namespace stepscope {

// The command cannot answer. The message is one line that gives the cause and then what to do.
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
