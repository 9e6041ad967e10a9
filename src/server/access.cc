#include "server/access.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/text.h"

namespace stepscope::server {
namespace {

std::string WithoutPort(std::string_view authority) {
  return Lowercase(ConsumePrefix(authority, "[") ? Before(authority, "]") : Before(authority, ":"));
}

// Compares in constant time, so that the time of a reply does not reveal the secret.
bool SameSecret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

bool HasToken(const HttpRequest& request, const Access& access) {
  std::vector<std::string> given = request.All("token");
  given.push_back(request.Header("x-stepscope-token"));
  given.emplace_back(AfterLast(request.Header("authorization"), " "));
  const std::string cookies = request.Header("cookie");
  for (std::string_view cookie : Split(cookies, ';')) {
    ConsumePrefix(cookie, " ");
    if (ConsumePrefix(cookie, access.cookie_name + '=')) given.emplace_back(cookie);
  }
  return std::ranges::any_of(
      given, [&](const std::string& text) { return SameSecret(text, access.token); });
}

bool IsAllowed(const std::string& host, const Access& access) {
  return std::ranges::any_of(access.allowed_hosts, [&](auto& allowed) {
    const std::string name = WithoutPort(allowed);
    return name.starts_with("*.") ? host.ends_with(name.substr(1)) : host == name;
  });
}

}  // namespace

bool IsLoopback(std::string_view host) {
  const std::string name(host);
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, name.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, name.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return name == "localhost";
}

std::string NewToken() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

void Access::Check(const HttpRequest& request) const {
  const std::string authority = request.Header("host");
  const std::string host = WithoutPort(authority);
  if (token.empty() && !IsLoopback(host) && !IsAllowed(host, *this)) {
    throw Refusal(kForbidden, fmt::format("this server does not answer to the name '{0}'; behind a "
                                          "proxy, start it with --allow-host {0}, or with --token",
                                          host));
  }
  const std::string origin = request.Header("origin");
  const std::string_view sender = AfterLast(origin, "://");
  const bool foreign = !origin.empty() && Lowercase(sender) != Lowercase(authority) &&
                       !IsAllowed(WithoutPort(sender), *this);
  // An image or a script on another site's page sends no Origin.
  const bool embedded = request.Header("sec-fetch-site") == "cross-site" &&
                        request.Header("sec-fetch-mode") != "navigate";
  if (foreign || embedded) {
    throw Refusal(kForbidden,
                  "requests from another site's pages are refused; if that site is your proxy, "
                  "name it with --allow-host");
  }
  if (!token.empty() && !HasToken(request, *this)) {
    throw Refusal(kUnauthorized,
                  "this server needs its token; open the link that `stepscope serve` printed");
  }
}

std::string Access::Cookie() const {
  return fmt::format("{}={}; HttpOnly; SameSite=Lax", cookie_name, token);
}

}  // namespace stepscope::server
