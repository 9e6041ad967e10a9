#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// A file that appears whole or not at all: it is written under another name until Commit.
// Throws Error.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const std::string& draft() const { return draft_; }
  void Commit();

 private:
  std::string path_;
  std::string draft_;
};

// A device or a pipe is written in place. Throws Error.
void WriteFile(const std::string& path, std::string_view bytes);

}  // namespace stepscope
