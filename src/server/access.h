#pragma once

#include "server/http.h"

namespace stepscope::server {

bool IsLoopback(std::string_view host);
std::string NewToken();

// Decides which requests are answered. Without a token, the Host header must be a known name,
// because any web site can point a name of its own at the loopback address (DNS rebinding).
struct Access {
  std::string token;
  std::vector<std::string> allowed_hosts;
  std::string cookie_name;

  // Throws Refusal.
  void Check(const HttpRequest& request) const;
  // The Set-Cookie value that saves the token from being given again.
  std::string Cookie() const;
};

}  // namespace stepscope::server
