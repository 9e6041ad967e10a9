#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/signals.h"

namespace stepscope {

// A file that appears whole or not at all: it is written under another name until Commit.
// Throws Error.
class OutputFile {
 public:
  explicit OutputFile(std::string path);

  const std::string& draft() const { return draft_.path(); }
  void Commit();

 private:
  std::string path_;
  Unfinished draft_;
};

using Sink = std::function<void(std::string_view)>;

// A device or a pipe is written in place, and a link's target is replaced. Throws Error.
void WriteFile(const std::string& path, const std::function<void(const Sink&)>& produce);
void WriteFile(const std::string& path, std::string_view bytes);

}  // namespace stepscope
