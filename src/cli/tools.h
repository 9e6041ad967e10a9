#pragma once

#include "command/command.h"

namespace stepscope {

// The store's commands, and then the programs that only a terminal runs.
const std::vector<Command>& TerminalCommands();

extern const Option<bool> kNoCacheOption;
extern const Option<double> kMemoryOption;
extern const Option<std::string> kSourceFolderOption;

Command DeclareServe();
Command DeclareMcp();
Command DeclareExport();
Command DeclareTrack();
Command DeclareRecord();
Command DeclareCombine();
Command DeclareCompletion();
Command DeclareSession();
std::vector<Command> UpkeepTools();

}  // namespace stepscope
