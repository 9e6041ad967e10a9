#pragma once

#include "store/discovery/capture.h"

namespace stepscope {

// Caches traces without making anyone wait. Writing a trace can take as long as reading its file
// did, so a process of the lowest priority, `stepscope cache-task`, reads the file again and does
// so.
class CacheFiller {
 public:
  void Add(const HostFile& file) { files_.push_back(HostAddress::Of(file)); }
  // Starts that process, if there is anything for it to do. It does not throw.
  void Start();

 private:
  std::vector<HostAddress> files_;
};

// That process's side. It takes its task from standard input.
void DoCacheTask();

}  // namespace stepscope
