#include "io/companion.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.h"
#include "io/process.h"

namespace stepscope {
namespace {

class Companion {
 public:
  Companion() {
    const std::optional<std::string> program = FindProgram("stepscope-companion");
    std::array<int, 2> ends{};
    if (!program || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw Error(
          "needs the Python package to be read; run `pip install 'stepscope[parquet,gcs,s3]'`");
    }
    socket_ = ends[0];
    const std::unique_ptr<int, void (*)(const int*)> theirs(&ends[1],
                                                            [](const int* end) { close(*end); });
    child_ = StartProgram({*program}, {.input = ends[1], .output = ends[1]});
  }
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;
  ~Companion() {
    close(socket_);
    WaitFor(child_);
  }

  // The process writes nothing between jobs, so a readable socket means that it has exited.
  bool HasExited() const {
    pollfd waiting{socket_, POLLIN, 0};
    return poll(&waiting, 1, 0) > 0;
  }

  bool Send(std::string_view frame) const {
    const uint64_t size = frame.size();
    return SendAll({reinterpret_cast<const char*>(&size), sizeof size}) && SendAll(frame);
  }

  bool Receive(std::string& frame) const {
    constexpr uint64_t kLargestFrame = uint64_t{1} << 36;
    uint64_t size = 0;
    if (!ReceiveAll(reinterpret_cast<char*>(&size), sizeof size) || size > kLargestFrame)
      return false;
    frame.resize(size);
    return ReceiveAll(frame.data(), size);
  }

 private:
  bool SendAll(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0 && errno != EINTR) return false;
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return true;
  }

  bool ReceiveAll(char* buffer, size_t size) const {
    for (size_t filled = 0; filled < size;) {
      const ssize_t count = read(socket_, buffer + filled, size - filled);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      filled += std::max<ssize_t>(count, 0);
    }
    return true;
  }

  int socket_ = -1;
  int child_ = 0;
};

// Starts processes as calls need them, and keeps them.
class Pool {
 public:
  explicit Pool(size_t size) : idle_(size) {}

  std::string Ask(std::string_view job, std::string_view input) {
    Lease lease(*this);
    // Ctrl-C ends the companion too, but this program may need a new one to clean up.
    if (lease.companion && lease.companion->HasExited()) lease.companion.reset();
    if (!lease.companion) lease.companion = std::make_unique<Companion>();
    const Companion& companion = *lease.companion;
    std::string failure;
    std::string answer;
    if (!companion.Send(job) || !companion.Send(input) || !companion.Receive(failure) ||
        !companion.Receive(answer)) {
      lease.companion.reset();
      throw Error(
          "could not be read, because stepscope-companion stopped; install the Python package "
          "again");
    }
    if (!failure.empty()) throw Error(failure);
    return answer;
  }

  void EndOne() {
    std::thread([ending = std::move(Lease(*this).companion)] {}).detach();
  }

 private:
  struct Lease {
    explicit Lease(Pool& pool) : pool(pool) {
      std::unique_lock lock(pool.mutex_);
      pool.returned_.wait(lock, [&] { return !pool.idle_.empty(); });
      companion = std::move(pool.idle_.back());
      pool.idle_.pop_back();
    }
    ~Lease() {
      const std::lock_guard lock(pool.mutex_);
      pool.idle_.push_back(std::move(companion));
      pool.returned_.notify_one();
    }

    Pool& pool;
    std::unique_ptr<Companion> companion;
  };

  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Companion>> idle_;  // Null until it is first needed.
};

struct Pools {
  Pool main{1};
  Pool spare{4};
};

Pools& OwnPools() {
  static auto pools = std::make_unique<Pools>();
  // A forked child must neither talk to its parent's companions nor wait for its parent's locks.
  [[maybe_unused]] static const int kWatchesForks = pthread_atfork(nullptr, nullptr, [] {
    [[maybe_unused]] const Pools* parents = pools.release();
    pools = std::make_unique<Pools>();
  });
  return *pools;
}

}  // namespace

std::string AskCompanion(std::string_view job, std::string_view input) {
  return OwnPools().main.Ask(job, input);
}

void EndCompanion() { OwnPools().main.EndOne(); }

std::string AskSpareCompanion(std::string_view job, std::string_view input) {
  return OwnPools().spare.Ask(job, input);
}

}  // namespace stepscope
