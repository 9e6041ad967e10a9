#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace stepscope::server {

enum Status : uint16_t {
  kOk = 200,
  kAccepted = 202,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kWrongMethod = 405,
  kOutOfDate = 409,
  kCannotAnswer = 422,
  kInternalError = 500,
  kBusy = 503,
};

// An error that has an HTTP status of its own.
class Refusal : public Error {
 public:
  Refusal(Status status, const std::string& message) : Error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

struct HttpRequest {
  std::string method;
  std::string path;
  std::string query;  // As it was sent.
  std::multimap<std::string, std::string, std::less<>> parameters;
  std::map<std::string, std::string, std::less<>> headers;  // Names are in lower case.
  // Only the thread of the request's connection may call this.
  std::function<bool()> client_has_gone = [] { return false; };

  // Empty if absent, like Header.
  std::string Text(std::string_view parameter) const;
  std::vector<std::string> All(std::string_view parameter) const;
  // Throws UsageError unless it is a whole number in the range, or absent and has a fallback.
  int64_t Integer(std::string_view parameter, int64_t least, int64_t most,
                  std::optional<int64_t> fallback = {}) const;
  std::string Header(std::string_view name) const;
};

constexpr std::string_view kJsonType = "application/json";

struct HttpReply {
  std::string body;
  std::string_view type = kJsonType;
  Status status = kOk;
  std::map<std::string, std::string> headers;
};

// These describe the exception that is being handled. The reply is {"error": message}.
Refusal CaughtRefusal();
HttpReply CaughtErrorReply();

}  // namespace stepscope::server
