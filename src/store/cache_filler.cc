#include "store/cache_filler.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <thread>

#include "base/codec.h"
#include "io/cache_folder.h"
#include "io/process.h"
#include "store/hosts.h"

namespace stepscope {
namespace {

// The task must take neither time nor memory from the user's next command, nor hold a terminal or a
// pipe that someone waits on.
void MoveToBackground() {
  constexpr unsigned kLongestTaskSeconds = 900;
  setsid();
  CloseInheritedFiles();
  alarm(kLongestTaskSeconds);
  const sched_param none{};
  sched_setscheduler(0, SCHED_IDLE, &none);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

// A script's next questions mostly follow at once, and the task would slow them down: a low
// priority does not keep it from competing for memory and caches.
void WaitForQuestionsOf(pid_t starter) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (getppid() == starter && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

// Each task holds a trace in memory, so only one may be at work.
bool TakeLock() {
  const std::string folder = CacheFolder("traces");
  const int lock =
      folder.empty() ? -1 : open((folder + "/lock").c_str(), O_CREAT | O_RDWR, S_IRUSR | S_IWUSR);
  return lock >= 0 && flock(lock, LOCK_EX) == 0;
}

}  // namespace

void CacheFiller::Start() {
  if (files_.empty()) return;
  const std::string task = Encode(getpid(), std::exchange(files_, {}));
  const int input = memfd_create("cache-task", MFD_CLOEXEC);
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  try {
    if (nowhere >= 0 && pwrite(input, task.data(), task.size(), 0) == std::ssize(task))
      std::thread(WaitFor,
                  StartProgram({"/proc/self/exe", "cache-task"}, {input, nowhere, nowhere}))
          .detach();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the files just stay uncached.
  }
  close(input);
  close(nowhere);
}

void DoCacheTask() {
  MoveToBackground();
  const auto task = Input::Open("/dev/stdin");
  std::vector<HostAddress> addresses;
  pid_t starter = 0;
  Decoder in(task->bytes());
  in(starter, addresses);
  WaitForQuestionsOf(starter);
  if (!TakeLock()) return;
  Progress unwatched;
  for (const HostAddress& address : addresses)
    ReadHost(address.Open(), {.must_cache = true}, unwatched);
}

}  // namespace stepscope
