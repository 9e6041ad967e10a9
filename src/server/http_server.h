#pragma once

#include <functional>
#include <memory>

#include "server/http.h"

namespace stepscope::server {

// Gives each connection a thread, and each request a limit on its size and on the time to send it.
class HttpServer {
 public:
  // Listens at once. Port 0 takes any free one. Throws Error.
  HttpServer(const std::string& address, int port);
  ~HttpServer();

  int port() const { return port_; }
  // Does not return, unless it throws Error.
  void Serve(const std::function<HttpReply(const HttpRequest&)>& answer);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
  int port_;
};

}  // namespace stepscope::server
