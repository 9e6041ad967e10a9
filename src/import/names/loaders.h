#pragma once

#include <string_view>

// Which ranges on the host load data, by their names.
namespace stepscope {

// A range that a data library records around fetching a batch.
bool IsLibraryLoader(std::string_view name);

// That, or a user's annotation or function that is named like a loader: "data_loader",
// "next(train_iter)", "GetBatch".
bool NamesLoader(std::string_view name);

// Takes a Python frame's file and function.
bool IsLoaderFrame(std::string_view file, std::string_view function);

}  // namespace stepscope
