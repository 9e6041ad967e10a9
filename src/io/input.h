#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/column.h"

namespace stepscope {

// The stored bytes of one input: a mapped file, or bytes built into the program.
class Input {
 public:
  // Throws Error. Pipes and other files that cannot be mapped are read into memory.
  static std::shared_ptr<const Input> Open(const std::string& path);
  // The bytes must outlive the result.
  static std::shared_ptr<const Input> Borrow(std::string_view bytes);
  static std::shared_ptr<const Input> Own(Column<char> bytes);

  Input() = default;
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  std::string_view bytes() const { return bytes_; }
  // Drops a part of a mapped file from resident memory. The part stays readable.
  void Release(std::string_view part) const;

 private:
  std::string_view bytes_;
  Column<char> owned_;
  bool mapped_ = false;
};

}  // namespace stepscope
