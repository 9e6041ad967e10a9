#pragma once

#include <filesystem>
#include <vector>

#include "store/discovery/capture.h"

// The folders that LLM servers write, in which not every trace is a rank.
namespace stepscope {

// Of the traces in one folder, keeps those of the workers in the newest window.
void KeepWorkers(std::vector<std::filesystem::path>& files, Caveats& caveats);

// SGLang can write one file for a rank's prefills and another for its decodes. They are one host.
std::vector<HostFile> JoinStages(const std::vector<HostFile>& files);

// The traces of graphs being recorded that lie beside a host's file.
std::vector<GraphFile> GraphFilesOf(const HostFile& file);

}  // namespace stepscope
