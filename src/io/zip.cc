#include "io/zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>

#include "base/error.h"
#include "base/limits.h"
#include "io/content.h"

namespace stepscope {
namespace {

constexpr size_t kStep = size_t{4} << 20;

struct Cursor {
  std::string_view bytes;
  uint64_t at = 0;
};

// Returns null if the archive is damaged. The cursor must outlive the result.
std::unique_ptr<void, int (*)(void*)> OpenZip(Cursor& cursor) {
  zlib_filefunc64_def functions{};
  functions.opaque = &cursor;
  functions.zopen64_file = [](void* opaque, const void*, int) { return opaque; };
  functions.zread_file = [](void*, void* stream, void* buffer, uLong size) -> uLong {
    auto& [bytes, at] = *static_cast<Cursor*>(stream);
    const size_t count = at < bytes.size() ? bytes.copy(static_cast<char*>(buffer), size, at) : 0;
    at += count;
    return count;
  };
  functions.ztell64_file = [](void*, void* stream) -> ZPOS64_T {
    return static_cast<Cursor*>(stream)->at;
  };
  functions.zseek64_file = [](void*, void* stream, ZPOS64_T offset, int origin) -> long {
    auto& [bytes, at] = *static_cast<Cursor*>(stream);
    if (origin == ZLIB_FILEFUNC_SEEK_END) at = bytes.size();
    at = origin == ZLIB_FILEFUNC_SEEK_SET ? offset : at + offset;
    return 0;
  };
  functions.zclose_file = functions.zerror_file = [](void*, void*) { return 0; };
  return {unzOpen2_64("", &functions), unzClose};
}

int64_t UnixSeconds(const tm_unz& date) {
  std::tm time{.tm_sec = static_cast<int>(date.tm_sec),
               .tm_min = static_cast<int>(date.tm_min),
               .tm_hour = static_cast<int>(date.tm_hour),
               .tm_mday = static_cast<int>(date.tm_mday),
               .tm_mon = static_cast<int>(date.tm_mon),
               .tm_year = static_cast<int>(date.tm_year) - 1900};
  return timegm(&time);
}

}  // namespace

ZipReader::ZipReader(std::shared_ptr<const Input> input) : input_(std::move(input)) {
  Cursor cursor{input_->bytes()};
  const auto handle = OpenZip(cursor);
  uint64_t unpacked = 0;
  int status = handle ? unzGoToFirstFile(handle.get()) : UNZ_BADZIPFILE;
  std::string name(UINT16_MAX + 1, '\0');
  for (; status == UNZ_OK; status = unzGoToNextFile(handle.get())) {
    unz_file_info64 info{};
    unz64_file_pos place{};
    status = unzGetCurrentFileInfo64(handle.get(), &info, name.data(), name.size(), nullptr, 0,
                                     nullptr, 0);
    if (status != UNZ_OK || unzGetFilePos64(handle.get(), &place) != UNZ_OK) break;
    if (place.num_of_file >= kMostArchiveMembers) {
      throw Error("is past the limit of " + std::to_string(kMostArchiveMembers) +
                  " members in an archive; give the processes' own archives instead");
    }
    // Members can share their stored bytes, so it is the sum that counts. The first check keeps
    // that sum from overflowing.
    CheckExpansion(input_->bytes().size(), info.uncompressed_size);
    CheckExpansion(input_->bytes().size(), unpacked += info.uncompressed_size);
    const std::string member = name.substr(0, info.size_filename);
    if (!member.ends_with('/'))
      members_[member] = {info.uncompressed_size,
                          std::min<uint64_t>(info.compressed_size, input_->bytes().size()),
                          info.crc,
                          place.pos_in_zip_directory,
                          place.num_of_file,
                          UnixSeconds(info.tmu_date)};
  }
  if (status != UNZ_END_OF_LIST_OF_FILE) {
    throw Error("is a zip archive that is cut short or damaged; copy it again from its source");
  }
}

std::function<std::string_view()> ZipReader::Open(const std::string& name) const {
  struct Reading {
    Cursor cursor;
    std::unique_ptr<void, int (*)(void*)> handle = OpenZip(cursor);
    std::array<char, 64 << 10> buffer;
    uint64_t left;
  };
  const auto fail = [name] {
    throw Error("is damaged: its member " + name +
                " does not decode; copy it again from its source");
  };
  const Member& member = members_.at(name);
  const unz64_file_pos place{member.position, member.number};
  const std::shared_ptr<Reading> reading(
      new Reading{.cursor = {input_->bytes()}, .left = member.size});
  void* zip = reading->handle.get();
  if (unzGoToFilePos64(zip, &place) != UNZ_OK || unzOpenCurrentFile(zip) != UNZ_OK) fail();
  return [reading, zip, fail] {
    const size_t wanted = std::min(reading->buffer.size(), reading->left);
    if (wanted == 0) return std::string_view();
    const int count = unzReadCurrentFile(zip, reading->buffer.data(), wanted);
    if (count <= 0) fail();
    reading->left -= count;
    // Closing checks the checksum.
    if (reading->left == 0 && unzCloseCurrentFile(zip) != UNZ_OK) fail();
    return std::string_view(reading->buffer.data(), count);
  };
}

std::shared_ptr<const Input> ZipReader::Read(const std::string& name) const {
  CheckFitsInMemory(members_.at(name).size);
  // The stated size may be false, so memory is only allocated as bytes arrive.
  Column<char> content;
  const auto next = Open(name);
  for (std::string_view bytes; !(bytes = next()).empty();) content.Append(bytes);
  return Input::Own(std::move(content));
}

ZipWriter::ZipWriter(const std::string& path)
    : path_(path),
      file_(path),
      handle_(zipOpen64(file_.draft().c_str(), APPEND_STATUS_CREATE),
              [](void* zip) { return zipClose(zip, nullptr); }) {
  Check(handle_ != nullptr);
}

void ZipWriter::Check(bool done) const {
  if (!done)
    throw Error(path_ + ": cannot be written (" + std::generic_category().message(errno) +
                "); check its folder's permissions and space");
}

void ZipWriter::Add(const std::string& name, std::string_view bytes) {
  constexpr int kQuickLevel = 3;
  const std::time_t seconds = std::time(nullptr);
  std::tm now{};
  localtime_r(&seconds, &now);
  zip_fileinfo info{};
  auto& date = info.tmz_date;
  std::tie(date.tm_year, date.tm_mon, date.tm_mday, date.tm_hour, date.tm_min) =
      std::tie(now.tm_year, now.tm_mon, now.tm_mday, now.tm_hour, now.tm_min);
  const bool packed = ContentStream::IsCompressed(bytes);
  Check(zipOpenNewFileInZip64(handle_.get(), name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                              packed ? 0 : Z_DEFLATED, packed ? 0 : kQuickLevel,
                              bytes.size() >= INT32_MAX ? 1 : 0) == ZIP_OK);
  for (size_t at = 0; at < bytes.size(); at += kStep) {
    Check(zipWriteInFileInZip(handle_.get(), bytes.data() + at,
                              std::min(kStep, bytes.size() - at)) == ZIP_OK);
  }
  Check(zipCloseFileInZip(handle_.get()) == ZIP_OK);
}

void ZipWriter::Close() {
  Check(zipClose(handle_.release(), nullptr) == ZIP_OK);
  file_.Commit();
}

}  // namespace stepscope
