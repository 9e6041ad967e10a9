#include "io/input.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/limits.h"

namespace stepscope {
namespace {

[[noreturn]] void FailToRead() {
  throw Error("cannot be read (" + std::generic_category().message(errno) +
              "); check the path and its permissions");
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

Column<char> ReadToEnd(int descriptor) {
  constexpr size_t kStep = size_t{1} << 20;
  Column<char> bytes;
  while (true) {
    const size_t size = bytes.size();
    CheckFitsInMemory(size);
    bytes.Resize(size + kStep);
    const ssize_t count = read(descriptor, &bytes[size], kStep);
    if (count < 0 && errno != EINTR) FailToRead();
    bytes.Resize(size + std::max<ssize_t>(count, 0));
    if (count == 0) return bytes;
  }
}

}  // namespace

std::shared_ptr<const Input> Input::Open(const std::string& path) {
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) FailToRead();
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
    throw Error("is a device; give a profile file or a folder of them");
  }
  void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (data == MAP_FAILED) return Own(ReadToEnd(file.number));
  auto input = std::make_shared<Input>();
  input->bytes_ = {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
  input->mapped_ = true;
  return input;
}

std::shared_ptr<const Input> Input::Borrow(std::string_view bytes) {
  auto input = std::make_shared<Input>();
  input->bytes_ = bytes;
  return input;
}

std::shared_ptr<const Input> Input::Own(Column<char> bytes) {
  auto input = std::make_shared<Input>();
  input->owned_ = std::move(bytes);
  input->bytes_ = {input->owned_.begin(), input->owned_.size()};
  return input;
}

Input::~Input() {
  if (mapped_) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void Input::Release(std::string_view part) const {
  if (!mapped_ || part.empty()) return;
  static const auto kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t offset = part.data() - bytes_.data();
  const size_t first = (offset + kPage - 1) / kPage * kPage;
  const size_t end = (offset + part.size()) / kPage * kPage;
  if (first < end) madvise(const_cast<char*>(bytes_.data()) + first, end - first, MADV_DONTNEED);
}

}  // namespace stepscope
