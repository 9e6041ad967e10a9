#include "io/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <cstdint>

#include "base/error.h"

namespace stepscope {

std::string Gzipped(std::string_view bytes, int level) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (bytes.size() > INT32_MAX || deflateInit2(&stream, level, Z_DEFLATED, kGzipWindow,
                                               MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw Error("the result is too large to compress; choose fewer steps");
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace stepscope
