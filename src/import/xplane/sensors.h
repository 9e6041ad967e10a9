#pragma once

#include "import/xplane/space.h"
#include "trace/trace.h"

// What a TPU's firmware logs of its power, its temperature and its throttling.
namespace stepscope::xplane {

bool NamesSensors(const Space& space);
// The trace must have its events' arguments.
std::vector<Sensor> ReadSensors(const Trace& trace);

}  // namespace stepscope::xplane
