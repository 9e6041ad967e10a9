#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace stepscope {

// The server answered with a status other than OK.
class GrpcError : public Error {
 public:
  enum Code : uint8_t { kNotFound = 5, kAlreadyExists = 6, kUnimplemented = 12 };

  GrpcError(int code, const std::string& message) : Error(message), code_(code) {}
  int code() const { return code_; }

 private:
  int code_;
};

// One unary gRPC call over its own unencrypted connection. It uses libnghttp2, because the gRPC
// library brings dozens of others and would slow every start of the program. An error's message is
// meant to follow the address.
class GrpcCall {
 public:
  // Connects to HOST:PORT. Throws Error.
  GrpcCall(const std::string& address, double timeout_seconds);
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;
  ~GrpcCall();

  // Hands the reply to `take` in pieces, whatever its size, and calls `tick` several times a second
  // meanwhile. The timeout limits how long the server may be silent. Throws GrpcError and Error.
  void Invoke(std::string_view method, std::string_view request, double timeout_seconds,
              const std::function<void(std::string_view)>& take,
              const std::function<void()>& tick) const;

 private:
  std::string address_;
  int socket_ = -1;
};

}  // namespace stepscope
