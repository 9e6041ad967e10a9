#pragma once

#include <memory>
#include <optional>
#include <string>

#include "analysis/analysis.h"
#include "store/capture.h"

// Keeps traces that were slow to read, and answers. Nothing here throws, and an entry that is
// damaged is a miss. A key is empty if there must be no entry.
namespace stepscope {

// It changes with the file and with this program. Take it before reading the file.
std::string TraceKey(const HostFile& file);
std::optional<Trace> CachedTrace(const std::string& key);
// Returns at once: a copy of this process writes it, at the lowest priority.
void CacheTraceLater(const std::string& key, const Trace& trace);

std::string AnswerKey(const Analysis& analysis, const Request& request,
                      const std::vector<Capture>& captures);
std::optional<Result> CachedAnswer(const std::string& key, const Analysis& analysis);
void CacheAnswer(const std::string& key, const Result& result);

}  // namespace stepscope
