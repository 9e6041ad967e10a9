#pragma once

#include <string_view>

// Tells from their names which ranges on the host load data.
namespace stepscope {

// A range that a data library records around fetching a batch.
bool IsLibraryLoader(std::string_view name);

// A library's loader, or a user's annotation or function that is named like one: "data_loader",
// "next(train_iter)", "GetBatch".
bool NamesLoader(std::string_view name);

// Takes a Python frame's file and function.
bool IsLoaderFrame(std::string_view file, std::string_view function);

}  // namespace stepscope
