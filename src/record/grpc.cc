#include "record/grpc.h"

#include <fmt/core.h>
#include <netdb.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <memory>
#include <system_error>

#include "base/text.h"

namespace stepscope {
namespace {

// A message comes after a byte that says whether it is compressed, and its big-endian length.
constexpr size_t kPrefixBytes = 5;

// Returns the socket, or a negated errno.
int Connect(const addrinfo& address, double timeout_seconds) {
  const int descriptor = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor < 0) return -errno;
  int failure = connect(descriptor, address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  if (failure == EINPROGRESS) {
    pollfd waiting{descriptor, POLLOUT, 0};
    socklen_t size = sizeof failure;
    if (poll(&waiting, 1, static_cast<int>(timeout_seconds * 1000)) <= 0 ||
        getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &failure, &size) != 0)
      failure = ETIMEDOUT;
  }
  if (failure == 0) return descriptor;
  close(descriptor);
  return -failure;
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

// The state of one call, which nghttp2 passes to the callbacks below.
struct Exchange {
  int socket;
  std::string unsent;
  const std::function<void(std::string_view)>& take;
  std::string prefix;
  uint64_t received = 0;
  std::optional<int> status;
  std::string message;
  bool closed = false;
  std::exception_ptr failure;

  static Exchange& Of(void* pointer) { return *static_cast<Exchange*>(pointer); }

  uint64_t stated_length() const {
    uint64_t length = 0;
    for (size_t i = 1; i < prefix.size(); ++i)
      length = length << 8 | static_cast<uint8_t>(prefix[i]);
    return length;
  }
};

std::string_view Text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

ssize_t OnSend(nghttp2_session*, const uint8_t* bytes, size_t size, int, void* state) {
  const ssize_t sent = send(Exchange::Of(state).socket, bytes, size, MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  return errno == EAGAIN || errno == EINTR ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

ssize_t OnBodyWanted(nghttp2_session*, int32_t, uint8_t* buffer, size_t size, uint32_t* flags,
                     nghttp2_data_source*, void* state) {
  std::string& unsent = Exchange::Of(state).unsent;
  size = std::min(size, unsent.size());
  std::memcpy(buffer, unsent.data(), size);
  unsent.erase(0, size);
  if (unsent.empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return static_cast<ssize_t>(size);
}

int OnHeader(nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t name_size,
             const uint8_t* value, size_t value_size, uint8_t, void* state) {
  if (Text(name, name_size) == "grpc-status")
    Exchange::Of(state).status = ParseNumber<int>(Text(value, value_size));
  if (Text(name, name_size) == "grpc-message")
    Exchange::Of(state).message = PercentDecoded(Text(value, value_size));
  return 0;
}

int OnData(nghttp2_session*, uint8_t, int32_t, const uint8_t* bytes, size_t size, void* state) {
  Exchange& exchange = Exchange::Of(state);
  const std::string_view data = Text(bytes, size);
  const size_t in_prefix = std::min(size, kPrefixBytes - exchange.prefix.size());
  exchange.prefix += data.substr(0, in_prefix);
  exchange.received += size - in_prefix;
  try {
    if (size > in_prefix) exchange.take(data.substr(in_prefix));
  } catch (...) {
    exchange.failure = std::current_exception();  // It must not cross the C library.
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }
  return 0;
}

int OnClose(nghttp2_session*, int32_t, uint32_t, void* state) {
  Exchange::Of(state).closed = true;
  return 0;
}

using Session = std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)>;

Session OpenSession(Exchange& exchange) {
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
  nghttp2_session_callbacks_set_send_callback(callbacks, OnSend);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnClose);
  nghttp2_session* session = nullptr;
  const int failure = nghttp2_session_client_new(&session, callbacks, &exchange);
  nghttp2_session_callbacks_del(callbacks);
  if (failure != 0) throw std::bad_alloc();
  // The default of 64 KiB in flight would crawl over a long link.
  constexpr int32_t kWindow = 1 << 30;
  const nghttp2_settings_entry window{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindow};
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &window, 1);
  nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, kWindow);
  return {session, nghttp2_session_del};
}

nghttp2_nv Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

[[noreturn]] void FailAsNotGrpc() {
  throw Error(
      "closed the connection, or does not speak gRPC; check that the job is running and that this "
      "is the port of jax.profiler.start_server");
}

}  // namespace

GrpcCall::GrpcCall(const std::string& address, double timeout_seconds) : address_(address) {
  const std::string port(AfterLast(address, ":"));
  std::string_view host = std::string_view(address).substr(0, address.rfind(':'));
  if (ConsumePrefix(host, "[")) ConsumeSuffix(host, "]");
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = getaddrinfo(std::string(host).c_str(), port.c_str(), &hints, &found))
    throw Error(fmt::format("cannot be found ({}); check its name", gai_strerror(failure)));
  for (const addrinfo* at = found; at != nullptr && socket_ < 0; at = at->ai_next)
    socket_ = Connect(*at, timeout_seconds);
  freeaddrinfo(found);
  if (socket_ < 0) {
    throw Error(fmt::format(
        "does not answer ({}); check that the job is running and calls jax.profiler.start_server",
        std::generic_category().message(-socket_)));
  }
}

GrpcCall::~GrpcCall() { close(socket_); }

void GrpcCall::Invoke(std::string_view method, std::string_view request, double timeout_seconds,
                      const std::function<void(std::string_view)>& take,
                      const std::function<void()>& tick) const {
  Exchange exchange{socket_, std::string(1, '\0'), take};
  for (int shift = 24; shift >= 0; shift -= 8)
    exchange.unsent += static_cast<char>(request.size() >> shift);
  exchange.unsent += request;
  const Session session = OpenSession(exchange);
  const std::array headers{Header(":method", "POST"), Header(":scheme", "http"),
                           Header(":path", method),   Header(":authority", address_),
                           Header("te", "trailers"),  Header("content-type", "application/grpc")};
  const nghttp2_data_provider body{{}, OnBodyWanted};
  nghttp2_submit_request(session.get(), nullptr, headers.data(), headers.size(), &body, nullptr);

  // A gRPC server sends its settings at once, so early silence means a frozen or other server.
  constexpr double kGreetingSeconds = 10;
  constexpr int kTickMs = 100;
  bool greeted = false;
  auto heard = std::chrono::steady_clock::now();
  std::vector<uint8_t> buffer(size_t{1} << 18);
  while (!exchange.closed) {
    if (nghttp2_session_send(session.get()) != 0) FailAsNotGrpc();
    const bool writes = nghttp2_session_want_write(session.get()) != 0;
    if (!writes && nghttp2_session_want_read(session.get()) == 0) FailAsNotGrpc();
    pollfd waiting{socket_, static_cast<short>(POLLIN | (writes ? POLLOUT : 0)), 0};
    poll(&waiting, 1, kTickMs);
    tick();
    const ssize_t count = recv(socket_, buffer.data(), buffer.size(), 0);
    const auto now = std::chrono::steady_clock::now();
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      const double limit = greeted ? timeout_seconds : std::min(timeout_seconds, kGreetingSeconds);
      if (std::chrono::duration<double>(now - heard).count() > limit)
        throw Error(
            fmt::format("sent nothing for {:.0f} seconds; check that the job is alive", limit));
      continue;
    }
    const bool understood =
        count > 0 && nghttp2_session_mem_recv(session.get(), buffer.data(), count) >= 0;
    if (exchange.failure) std::rethrow_exception(exchange.failure);
    if (!understood) FailAsNotGrpc();
    greeted = true;
    heard = now;
  }
  if (!exchange.status) FailAsNotGrpc();
  if (*exchange.status != 0) throw GrpcError(*exchange.status, exchange.message);
  if (exchange.prefix.size() < kPrefixBytes || exchange.prefix[0] != 0 ||
      exchange.stated_length() != exchange.received)
    throw Error("sent a reply that is cut short or compressed; capture again");
}

}  // namespace stepscope
