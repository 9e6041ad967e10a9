#pragma once

#include "server/http.h"

namespace stepscope::server {

bool IsLoopback(std::string_view host);
std::string NewToken();

// Who may ask. Without a token, only pages that reached this machine by a name that it knows: any
// web site can point a name of its own at the loopback address.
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
