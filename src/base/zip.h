#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/input.h"

namespace stepscope {

// Members are read into memory, never unpacked to disk. For one thread at a time. Throws Error.
class ZipReader {
 public:
  struct Member {
    uint64_t size = 0;
    uint64_t checksum = 0;
    uint64_t position = 0;  // In the directory, like number.
    uint64_t number = 0;
  };

  static bool Recognizes(std::string_view head) { return head.starts_with("PK\x03\x04"); }
  explicit ZipReader(std::shared_ptr<const Input> input);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;

  const std::map<std::string, Member>& members() const { return members_; }
  std::shared_ptr<const Input> Read(const std::string& name) const;

  struct Cursor {
    std::string_view bytes;
    uint64_t at = 0;
  };

 private:
  std::shared_ptr<const Input> input_;
  Cursor cursor_;
  std::unique_ptr<void, int (*)(void*)> handle_;
  std::map<std::string, Member> members_;
};

// Throws Error.
class ZipWriter {
 public:
  explicit ZipWriter(const std::string& path);
  void Add(const std::string& name, std::string_view bytes);
  void Close();

 private:
  void Check(bool done) const;

  std::string path_;
  std::unique_ptr<void, int (*)(void*)> handle_;
};

}  // namespace stepscope
