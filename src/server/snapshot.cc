#include "server/snapshot.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "io/gzip.h"
#include "server/built_viewer.h"
#include "server/catalog.h"
#include "store/run.h"
#include "table/data_writers.h"

namespace stepscope::server {
namespace {

// No `<` is left to end the script element or to start a comment in it.
std::string ForScriptElement(std::string_view json) {
  std::string safe;
  for (const char c : json) {
    if (c == '<') {
      safe += "\\u003c";
    } else {
      safe += c;
    }
  }
  return safe;
}

std::string Base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  uint32_t pending = 0;
  int bits = 0;
  for (const char byte : bytes) {
    pending = pending << 8 | static_cast<uint8_t>(byte);
    for (bits += 8; bits >= 6; bits -= 6) text += kDigits[pending >> (bits - 6) & 63];
  }
  if (bits > 0) text += kDigits[pending << (6 - bits) & 63];
  return text;
}

// A large answer goes as a string, gzipped, to keep the file small enough to send.
Json Packed(std::string json) {
  constexpr size_t kWorthCompressing = 64 << 10;
  if (json.size() < kWorthCompressing) return Json::Verbatim(std::move(json));
  return Base64(Gzipped(json, /*level=*/6));
}

// Its default, and each of its groupings.
std::vector<Request> RequestsFor(const Analysis& analysis) {
  std::vector<Request> requests(1);
  for (const OptionSpec& option : analysis.options) {
    if (!IsAnyOf(option.name, {"by", "side"})) continue;
    // The first choice is the default.
    for (size_t i = 1; i < option.choices.size(); ++i)
      requests.push_back({.options = {{std::string(option.name), std::string(option.choices[i])}}});
  }
  return requests;
}

}  // namespace

std::string SnapshotHtml(const Capture& capture) {
  std::vector<Json> answers{Json::Array({"analyses", CatalogJson()})};
  for (const Analysis& analysis : Analyses()) {
    if (analysis.compares || IsAnyOf(analysis.name, {"events", "hlo", "latencies", "sql"}))
      continue;
    for (const Request& request : RequestsFor(analysis)) {
      std::string route(analysis.name);
      for (const auto& [name, value] : request.options) route += fmt::format("?{}={}", name, value);
      Progress unwatched;
      const auto loaded = [&] { return std::vector{capture}; };
      Json answer;
      try {
        answer = Packed(ToJson(RunAnalysis(analysis, request, loaded, unwatched)));
      } catch (const UsageError&) {
        continue;  // It has no answer without an option.
      } catch (const Error& error) {
        answer = Json::Object({{"error", error.what()}});
      }
      answers.push_back(Json::Array({route, answer}));
    }
  }
  const Json snapshot = Json::Object({{"path", capture.name}, {"answers", Json::Array(answers)}});
  constexpr std::string_view kSlot = R"(<script id="snapshot" type="application/json">)";
  std::string page(ViewerPage());
  return page.insert(page.find(kSlot) + kSlot.size(), ForScriptElement(snapshot.text()));
}

}  // namespace stepscope::server
