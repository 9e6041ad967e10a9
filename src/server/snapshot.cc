#include "server/snapshot.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"
#include "io/gzip.h"
#include "server/built_viewer.h"
#include "server/routes.h"
#include "store/commands.h"
#include "table/data_writers.h"
#include "table/json.h"

namespace stepscope::server {
namespace {

// No `<` is left to end the script element or to start a comment in it.
std::string ForScriptElement(std::string_view json) {
  std::string safe;
  for (const char c : json) safe += c == '<' ? "\\u003c" : std::string_view(&c, 1);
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
Json Packed(const std::string& json) {
  constexpr size_t kWorthCompressing = 64 << 10;
  if (json.size() < kWorthCompressing) return Json::parse(json);
  return Base64(Gzipped(json, /*level=*/6));
}

// The analysis's default, and each combination of its grouping and its side.
std::vector<Options> VariantsOf(const Command& analysis) {
  std::vector<Options> variants(1);
  for (const OptionSpec& option : analysis.options) {
    if (!IsAnyOf(option.name, {"by", "side"})) continue;
    // The first choice is the default.
    for (const Options& earlier : std::vector(variants)) {
      for (size_t i = 1; i < option.choices.size(); ++i)
        variants.emplace_back(earlier).Add(option.name, option.choices[i]);
    }
  }
  return variants;
}

}  // namespace

std::string SnapshotHtml(const Capture& capture) {
  CaptureStore store({.find = [&](const CaptureStore::Paths&) { return capture; }});
  Json answers = Json::array({Json::array({"analyses", Json::parse(CatalogJson())})});
  for (const Command& analysis : Commands()) {
    if (analysis.input != InputKind::kCapture || analysis.is_raw) continue;
    for (const Options& options : VariantsOf(analysis)) {
      std::string route(analysis.name);
      for (const auto& [name, value] : options.texts())
        route += fmt::format("{}{}={}", Contains(route, "?") ? '&' : '?', name, value);
      Progress unwatched;
      Json answer;
      try {
        answer = Packed(ToJson(store.Run(analysis, {{capture.name}, options}, unwatched)));
      } catch (const Error& error) {
        answer = {{"error", error.what()}};
      }
      answers.push_back(Json::array({route, answer}));
    }
  }
  const std::string contents = ContentsJson([&](const Command& analysis, const Options& options) {
    Progress unwatched;
    return store.Run(analysis, {{capture.name}, options}, unwatched);
  });
  answers.push_back(Json::array({"contents", Json::parse(contents)}));
  const Json snapshot{{"path", capture.name}, {"answers", answers}};
  constexpr std::string_view kSlot = R"(<script id="snapshot" type="application/json">)";
  std::string page(ViewerPage());
  return page.insert(page.find(kSlot) + kSlot.size(), ForScriptElement(Dump(snapshot)));
}

}  // namespace stepscope::server
