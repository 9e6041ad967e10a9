// Handlers may not allocate or lock, so the code that they call uses only system calls.

#include "io/signals.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <csignal>
#include <string_view>

namespace stepscope {
namespace {

struct Slot {
  std::atomic<const char*> path;
  std::atomic<pid_t> owner;  // A forked child must not remove its parent's files.
};

std::array<Slot, 1024> slots;
std::atomic<bool> removing;

void RemoveTree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0) return;
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return;
  alignas(dirent64) std::array<char, 1024> entries;
  for (ssize_t size = 0;
       (size = syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const char* entry = entries.data() + at;
      const std::string_view child(entry + offsetof(dirent64, d_name));
      if (child != "." && child != "..") RemoveTree(folder, child.data());
      at += *reinterpret_cast<const uint16_t*>(entry + offsetof(dirent64, d_reclen));
    }
  }
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}

void Print(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

// Prints the path of the file that is mapped at the address. A line of /proc/self/maps is
// "FIRST-END ... PATH".
void PrintFileAt(uintptr_t address) {
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  std::array<char, 4352> line;
  size_t size = 0;
  for (char c = 0; read(maps, &c, 1) == 1;) {
    if (c != '\n' && size < line.size())
      line[size++] = static_cast<unsigned char>(c) < ' ' ? '?' : c;
    if (c != '\n') continue;
    const std::string_view text(line.data(), size);
    size = 0;
    uintptr_t first = 0;
    uintptr_t end = 0;
    const char* dash = std::from_chars(text.begin(), text.end(), first, 16).ptr;
    std::from_chars(dash + 1, text.end(), end, 16);
    if (first <= address && address < end)
      return Print(text.substr(std::min(text.find('/'), text.size())));
  }
}

void OnLostPage(int /*signal*/, siginfo_t* info, void* /*context*/) {
  static std::atomic<bool> reported;
  while (reported.exchange(true)) pause();
  Print("stepscope: ");
  PrintFileAt(reinterpret_cast<uintptr_t>(info->si_addr));
  Print(": shrank while it was being read, or its disk failed; try again once it is written\n");
  RemoveUnfinished();
  _exit(1);
}

void ZeroLostPage(int signal, siginfo_t* info, void* context) {
  const auto page = static_cast<uintptr_t>(getpagesize());
  char* lost =
      static_cast<char*>(info->si_addr) - reinterpret_cast<uintptr_t>(info->si_addr) % page;
  if (info->si_code != BUS_ADRERR ||
      mmap(lost, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
    OnLostPage(signal, info, context);
}

void HandleLostPages(void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = handler;
  sigaction(SIGBUS, &action, nullptr);
}

void OnFatalSignal(int signal) {
  RemoveUnfinished();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void EndCleanlyOnSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, OnFatalSignal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  // SIGPIPE is handled even if it was ignored, since some launchers start programs that way.
  std::signal(SIGPIPE, OnFatalSignal);
  // An empty handler is used because child programs would inherit SIG_IGN.
  std::signal(SIGXFSZ, [](int) {});
  HandleLostPages(OnLostPage);
}

const std::atomic<bool>& CatchFirstInterrupt() {
  static std::atomic<bool> interrupted;
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    if (!interrupted.exchange(true)) return;
    RemoveUnfinished();
    _exit(128 + signal);
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  return interrupted;
}

void OutliveShrinkingFiles() { HandleLostPages(ZeroLostPage); }

void RemoveUnfinished() {
  removing = true;
  for (const Slot& slot : slots) {
    const char* path = slot.path;
    if (path != nullptr && slot.owner == getpid()) RemoveTree(AT_FDCWD, path);
  }
}

Unfinished::Unfinished(std::string path) : path_(std::move(path)) {
  for (; slot_ < slots.size(); ++slot_) {
    const char* vacant = nullptr;
    if (!slots[slot_].path.compare_exchange_strong(vacant, path_.c_str())) continue;
    slots[slot_].owner = getpid();
    return;
  }
}

Unfinished::~Unfinished() {
  RemoveTree(AT_FDCWD, path_.c_str());
  if (slot_ < slots.size()) slots[slot_].path = nullptr;
  // A signal handler on another thread may be reading the path. It is about to end the program.
  while (removing) pause();
}

}  // namespace stepscope
