#pragma once

#include <map>
#include <memory>
#include <string>

#include "io/input.h"
#include "io/output_file.h"

namespace stepscope {

// Throws Error.
class ZipReader {
 public:
  struct Member {
    uint64_t size = 0;
    uint64_t packed_size = 0;
    uint64_t checksum = 0;
    uint64_t position = 0;  // This and `number` locate the entry in the central directory.
    uint64_t number = 0;
    int64_t modified = 0;  // Unix seconds, if it was written in UTC.
  };

  static constexpr std::string_view kSuffix = ".zip";
  static bool Recognizes(std::string_view head) { return head.starts_with("PK\x03\x04"); }
  explicit ZipReader(std::shared_ptr<const Input> input);

  const std::map<std::string, Member>& members() const { return members_; }
  std::shared_ptr<const Input> Read(const std::string& name) const;
  // Each call of the result gives the member's next bytes, and none at its end. The reader must
  // outlive it.
  std::function<std::string_view()> Open(const std::string& name) const;

 private:
  std::shared_ptr<const Input> input_;
  std::map<std::string, Member> members_;
};

// The archive appears when it is closed. Throws Error.
class ZipWriter {
 public:
  explicit ZipWriter(const std::string& path);
  void Add(const std::string& name, std::string_view bytes);
  void Close();

 private:
  void Check(bool done) const;

  std::string path_;
  OutputFile file_;
  std::unique_ptr<void, int (*)(void*)> handle_;
};

}  // namespace stepscope
