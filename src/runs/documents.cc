#include "runs/documents.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/input.h"

namespace stepscope::runs {
namespace {

Document ReadDocument(const std::string& name, const std::string& local_copy) {
  try {
    JsonValue json = JsonValue::Parse(Input::Open(local_copy)->bytes());
    if (!json.IsObject()) throw Error("is not a JSON object");
    const double format = json["format"].Number().value_or(kFormat);
    if (format <= kFormat) return {std::move(json)};
    return {.failure = fmt::format("{}: is in run format {}, and this release reads up to format "
                                   "{}; upgrade stepscope",
                                   name, format, kFormat),
            .too_new = true};
  } catch (const Error& error) {
    if (access(local_copy.c_str(), F_OK) != 0 && errno == ENOENT) return {};
    return {.failure = fmt::format("{}: {}", name, error.what())};
  }
}

}  // namespace

std::vector<Document> ReadDocuments(const storage::Entries& files) {
  const std::vector<std::string> copies = storage::LocalCopies(files);
  std::vector<Document> documents(files.size());
  ParallelFor(files.size(),
              [&](size_t i) { documents[i] = ReadDocument(files[i].path, copies[i]); });
  return documents;
}

bool IsProcessFile(const storage::Entry& file) {
  std::string_view name = file.name();
  return !file.is_folder && ConsumeSuffix(name, ".json") && ParseNumber<uint32_t>(name).has_value();
}

double UnixNow() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace stepscope::runs
