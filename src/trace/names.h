#pragma once

#include <string_view>

#include "trace/trace.h"

// What names say about events, whichever recorder wrote them.
namespace stepscope {

Activity KernelActivity(std::string_view kernel);

// "all-reduce" for any spelling of it in a kernel's, an op's or a call's name; or empty.
std::string_view CollectiveKind(std::string_view name);

// Of a PyTorch operator.
std::string_view OperatorCategory(std::string_view name);

// Whether a user's annotation or a function is named like a data loader: "data_loader",
// "next(train_iter)", "GetBatch".
bool NamesLoader(std::string_view name);

// Takes a Python frame's file and function.
bool IsLoaderFrame(std::string_view file, std::string_view function);

// Of a logged copy, or of the host's call that starts one.
bool CopiesToDevice(std::string_view name);
bool CopiesToHost(std::string_view name);
// Whether a host event fetches an array's value, and whether it only waits for a device.
bool ReadsValue(std::string_view name);
bool WaitsForDevice(std::string_view name);

// Takes an opcode, or an instruction's name such as "while.3".
bool IsControlFlow(std::string_view name);

}  // namespace stepscope
