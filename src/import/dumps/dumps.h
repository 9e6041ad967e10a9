#pragma once

#include "import/common/source.h"
#include "import/dumps/document.h"
#include "trace/flight_record.h"
#include "trace/trace.h"

// Memory snapshots and flight-recorder dumps, pickled or as JSON.
namespace stepscope::dumps {

bool Recognizes(std::string_view head);
// Whether it starts like a pickle of any data.
bool IsPickle(std::string_view head);
bool LooksWhole(std::string_view content);
Trace Import(const Source& source);

MemorySnapshot ReadSnapshot(const Document& document, Caveats& caveats);
// `stem` is the file's name without its suffixes, which ends with the rank.
FlightRecord ReadFlightRecord(const Document& document, std::string_view stem);

}  // namespace stepscope::dumps
