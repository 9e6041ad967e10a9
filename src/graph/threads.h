#pragma once

#include <vector>

#include "graph/draft.h"

// The host's threads in a graph under construction. Only src/graph uses this.
namespace stepscope::graph {

// What a thread is in, as far as that says whether it may be waiting.
enum class State : uint8_t {
  kBlank,       // No event but a step's marker.
  kAnnotated,   // A range or a Python frame.
  kCall,        // An operator, or a call into a runtime.
  kLaunching,   // A driver's call that starts device work.
  kSync,        // A call that waits for a device.
  kCollective,  // A collective that the thread itself runs.
  kWorking,     // A loader, a compiler, or on a CPU an operator.
};

// A time in which the innermost event that the graph keeps stays the same.
struct Stretch {
  TimeRange time;
  TaskId task = 0;
  EventId event = kNone;
  State state = State::kBlank;
  Part work = kHidden;  // Set if it is a CPU's work, and not only the host's.
  bool active = false;  // It lies in an operator or in a call that sends work.
};

// A time in which a thread waits. A node that takes no time follows it.
struct Hole {
  TimeRange time;
  TaskId task = 0;
  bool unexplained = false;  // See Node.
};

struct Thread {
  TrackId track = kNone;
  uint32_t device = 0;            // The one that it sends most work to.
  std::vector<uint32_t> devices;  // All that it may wait for.
  TrackId driver = kNone;         // The thread that it helps, or else itself.
  std::vector<Stretch> stretches;
  std::vector<Hole> holes;  // In order.

  bool drives() const { return driver == track; }
};

// Fills in the threads' holes, and adds the edges that end them.
void FindThreadWaits(GraphDraft& draft, std::vector<Thread>& threads);

}  // namespace stepscope::graph
