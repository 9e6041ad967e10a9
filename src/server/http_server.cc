// The only file that includes cpp-httplib.

#include "server/http_server.h"

#include <fmt/core.h>
#include <httplib.h>
#include <poll.h>

#include <utility>

#include "base/text.h"

namespace stepscope::server {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

constexpr size_t kMostBodyBytes = 64 << 10;
constexpr size_t kMostRequestBytes = 2 * kMostBodyBytes;
constexpr int kMostConnections = 800;
constexpr seconds kIdleLimit{30};
constexpr seconds kReceiveLimit{10};
constexpr seconds kSendLimit{120};

// The library's own stream limits neither the headers' size nor the time for a whole request.
class BoundedStream final : public httplib::Stream {
 public:
  explicit BoundedStream(socket_t socket) : socket_(socket) {}

  bool AwaitRequest() {
    deadline_ = Clock::now() + kIdleLimit;
    if (failed_ || !is_readable()) return false;
    deadline_ = Clock::now() + kReceiveLimit;
    allowance_ = kMostRequestBytes;
    sending_ = false;
    return true;
  }

  bool is_readable() const override { return next_ < end_ || Await(POLLIN); }
  bool is_writable() const override { return true; }

  ssize_t read(char* into, size_t size) override {
    if (next_ == end_) {
      const ssize_t got = Await(POLLIN) ? recv(socket_, buffer_.data(), buffer_.size(), 0) : -1;
      next_ = 0;
      end_ = std::max<ssize_t>(got, 0);
    }
    size = std::min({size, end_ - next_, allowance_});
    failed_ = failed_ || size == 0;
    if (failed_) return -1;
    std::copy_n(buffer_.data() + next_, size, into);
    next_ += size;
    allowance_ -= size;
    return static_cast<ssize_t>(size);
  }

  ssize_t write(const char* bytes, size_t size) override {
    if (!std::exchange(sending_, true)) deadline_ = Clock::now() + kSendLimit;
    for (size_t done = 0; done < size;) {
      const ssize_t sent = send(socket_, bytes + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent < 0 && (errno != EAGAIN || !Await(POLLOUT))) {
        failed_ = true;
        return -1;
      }
      done += std::max<ssize_t>(sent, 0);
    }
    return static_cast<ssize_t>(size);
  }

  // Closing with bytes unread would reset the connection, and lose the reply that says why.
  void Close() {
    shutdown(socket_, SHUT_WR);
    deadline_ = Clock::now() + seconds(1);
    while (Await(POLLIN) && recv(socket_, buffer_.data(), buffer_.size(), 0) > 0) {
    }
    close(socket_);
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }

 private:
  bool Await(int16_t events) const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    pollfd wanted{socket_, events, 0};
    return left.count() > 0 && poll(&wanted, 1, static_cast<int>(left.count())) > 0;
  }

  socket_t socket_;
  Clock::time_point deadline_;
  size_t allowance_ = 0;
  bool sending_ = false;
  bool failed_ = false;
  std::array<char, 4096> buffer_{};
  size_t next_ = 0;
  size_t end_ = 0;
};

// In a pool, the idle connections of a few browsers would hold every thread.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  void enqueue(std::function<void()> task) override {
    while (*running_ >= kMostConnections) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    ++*running_;
    std::thread([running = running_, task = std::move(task)] {
      task();
      --*running;
    }).detach();
  }
  void shutdown() override {}

 private:
  std::shared_ptr<std::atomic<int>> running_ = std::make_shared<std::atomic<int>>();
};

// The library does not give a handler its socket, but calls it on the connection's own thread.
thread_local socket_t own_socket = -1;

bool ClientHasGone() {
  pollfd closed{own_socket, POLLRDHUP, 0};
  return poll(&closed, 1, 0) > 0;
}

HttpRequest Translate(const httplib::Request& from) {
  const size_t mark = from.target.find('?');
  HttpRequest request{from.method == "HEAD" ? "GET" : from.method,
                      from.path,
                      mark == std::string::npos ? "" : from.target.substr(mark + 1),
                      {},
                      {},
                      ClientHasGone};
  // A question that is too long for an address has its parameters in the body.
  if (from.method == "POST" && from.get_header_value("X-HTTP-Method-Override") == "GET")
    std::tie(request.method, request.query) = std::pair("GET", request.query + '&' + from.body);
  // The library drops a repeated parameter, and cuts a value at a second equals sign.
  for (const std::string_view pair : Split(request.query, '&')) {
    const std::string name(Before(pair, "="));
    const std::string value(pair.substr(std::min(pair.size(), name.size() + 1)));
    if (name.empty()) continue;
    request.parameters.emplace(httplib::detail::decode_url(name, true),
                               httplib::detail::decode_url(value, true));
  }
  for (const auto& [name, value] : from.headers) request.headers.emplace(Lowercase(name), value);
  return request;
}

}  // namespace

class HttpServer::Listener final : public httplib::Server {
 public:
  // The library's queue of 5 is too short for a burst of users.
  void WidenBacklog() { ::listen(svr_sock_, SOMAXCONN); }

 private:
  bool process_and_close_socket(socket_t socket) override {
    own_socket = socket;
    BoundedStream stream(socket);
    bool understood = true;
    for (bool closed = false; !closed && understood && stream.AwaitRequest();) {
      understood = false;
      const auto prepare = [&](httplib::Request& request) {
        // After a body that may not have been read, the next request's start is unknown.
        understood = !request.has_header("Transfer-Encoding") &&
                     request.get_header_value<uint64_t>("Content-Length") <= kMostBodyBytes;
        if (!request.has_header("Content-Length")) request.set_header("Content-Length", "0");
        // The library would compress with Brotli's slowest setting, and inflate without a limit.
        request.set_header("Accepted-Encodings", request.get_header_value("Accept-Encoding"));
        request.headers.erase("Accept-Encoding");
        request.headers.erase("Content-Encoding");
        request.ranges.clear();
      };
      if (!process_request(stream, false, closed, prepare)) break;
    }
    stream.Close();
    return true;
  }
};

HttpServer::HttpServer(const std::string& address, int port)
    : listener_(std::make_unique<Listener>()), port_(port) {
  listener_->new_task_queue = [] { return new ThreadPerConnection; };
  listener_->set_tcp_nodelay(true);
  listener_->set_payload_max_length(kMostBodyBytes);
  listener_->set_keep_alive_max_count(INT32_MAX);
  listener_->set_keep_alive_timeout(kIdleLimit.count());
  // The default, SO_REUSEPORT, would let two servers share a port silently.
  listener_->set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  errno = 0;
  if (port == 0) port_ = listener_->bind_to_any_port(address);
  if (port == 0 ? port_ < 0 : !listener_->bind_to_port(address, port)) {
    throw Error(
        errno == EADDRINUSE
            ? fmt::format("port {} is in use; give another with --port, or 0 for any", port)
            : fmt::format("cannot listen on {} port {}; check --host and --port", address, port));
  }
  listener_->WidenBacklog();
}

HttpServer::~HttpServer() = default;

void HttpServer::Serve(const std::function<HttpReply(const HttpRequest&)>& answer) {
  const auto handle = [&](const httplib::Request& request, httplib::Response& response) {
    HttpReply reply = answer(Translate(request));
    response.status = reply.status;
    response.body = std::move(reply.body);
    response.set_header("Content-Type", std::string(reply.type));
    for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  };
  listener_->Get(".*", handle).Post(".*", handle);
  listener_->listen_after_bind();
  throw Error("the server can accept no more connections; check the limit on open files");
}

}  // namespace stepscope::server
