#include "server/http.h"

#include <fmt/core.h>

#include "base/cancellation.h"
#include "base/text.h"
#include "table/json.h"

namespace stepscope::server {

std::string HttpRequest::Text(std::string_view parameter) const {
  const auto found = parameters.find(parameter);
  return found == parameters.end() ? "" : found->second;
}

std::vector<std::string> HttpRequest::All(std::string_view parameter) const {
  std::vector<std::string> values;
  for (auto [entry, end] = parameters.equal_range(parameter); entry != end; ++entry)
    values.push_back(entry->second);
  return values;
}

int64_t HttpRequest::Integer(std::string_view parameter, int64_t least, int64_t most,
                             std::optional<int64_t> fallback) const {
  const std::string text = Text(parameter);
  if (text.empty() && fallback) return *fallback;
  const std::optional<int64_t> value = ParseNumber<int64_t>(text);
  if (!value || *value < least || *value > most) {
    throw UsageError(fmt::format("{} takes a whole number from {} to {}, not '{}'", parameter,
                                 least, most, text));
  }
  return *value;
}

std::string HttpRequest::Header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Refusal CaughtRefusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Cancelled&) {
    return {kBusy, "the work was stopped, since its client had gone; ask again"};
  } catch (const UsageError& error) {
    return {kBadRequest, error.what()};
  } catch (const Error& error) {
    return {kCannotAnswer, error.what()};
  } catch (const std::bad_alloc&) {
    return {kInternalError, "the server ran out of memory; ask for less, or lower --memory"};
  } catch (const std::exception& error) {
    return {kInternalError, error.what()};
  }
}

HttpReply CaughtErrorReply() {
  const Refusal refusal = CaughtRefusal();
  return {Dump({{"error", refusal.what()}}) + '\n', kJsonType, refusal.status()};
}

}  // namespace stepscope::server
