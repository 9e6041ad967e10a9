#include "server/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <semaphore>

#include "base/cancellation.h"
#include "base/codec.h"
#include "io/process.h"
#include "sql/query.h"
#include "store/capture_store.h"

namespace stepscope::server {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kPollInterval(50);

// Limits how many children there are, so that together they take a quarter of the machine's memory.
std::counting_semaphore<>& ChildSlots() {
  static std::counting_semaphore<> slots(
      std::clamp<ptrdiff_t>(DefaultMemoryBudget() / 2 / (sql::kWorkingMib << 20), 2, 8));
  return slots;
}

[[noreturn]] void RunAsChild(const std::function<ChildAnswer()>& work, int pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The child must not keep the server's connections open, or the pipes of other children.
  dup2(pipe, STDOUT_FILENO);
  CloseInheritedFiles();
  // Checking for cancellation takes one of the parent's locks, so the parent kills the child
  // instead.
  const CancellationScope not_cancellable(nullptr);
  std::string message;
  try {
    message = Encode(kOk, work());
  } catch (...) {
    const Refusal refusal = CaughtRefusal();
    message = Encode(refusal.status(), ChildAnswer{refusal.what()});
  }
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t count = write(STDOUT_FILENO, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) _exit(1);
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
  _exit(0);
}

class Child {
 public:
  explicit Child(const std::function<ChildAnswer()>& work) {
    std::array<int, 2> ends{-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) == 0) id_ = sql::ForkBesideSqlite();
    if (id_ == 0) RunAsChild(work, ends[1]);
    close(ends[1]);
    pipe_ = ends[0];
    if (id_ > 0) return;
    close(pipe_);
    throw Refusal(kBusy, "the server cannot start a process for the query; try again in a moment");
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    close(pipe_);
    if (id_ < 0) return;
    kill(id_, SIGKILL);
    WaitFor(id_);
  }

  // Waits a moment for more of the message. Returns false at its end.
  bool Receive(std::string& message) const {
    pollfd waiting{pipe_, POLLIN, 0};
    if (poll(&waiting, 1, static_cast<int>(kPollInterval.count())) <= 0) return true;
    std::array<char, 64 << 10> buffer;
    const ssize_t count = read(pipe_, buffer.data(), buffer.size());
    message.append(buffer.data(), std::max<ssize_t>(count, 0));
    return count != 0;
  }
  bool Succeeded() { return WaitFor(std::exchange(id_, -1)) == 0; }

 private:
  int id_ = -1;
  int pipe_ = -1;
};

}  // namespace

ChildAnswer AnswerInChild(const std::function<ChildAnswer()>& work) {
  while (!ChildSlots().try_acquire_for(kPollInterval)) ThrowIfCancelled();
  const std::shared_ptr<void> free_slot(nullptr, [](void*) { ChildSlots().release(); });
  Child child(work);
  const Clock::time_point deadline = Clock::now() + sql::kLongestQuery;
  std::string message;
  while (child.Receive(message)) {
    ThrowIfCancelled();
    if (message.empty() && Clock::now() > deadline) sql::FailForTime();
  }
  if (!child.Succeeded())
    throw Error("the query's process was ended, perhaps for want of memory; narrow the query");
  Status status = kOk;
  ChildAnswer answer;
  Decoder in(message);
  in(status, answer);
  if (status != kOk) throw Refusal(status, answer.json);
  return answer;
}

}  // namespace stepscope::server
