#pragma once

#include "store/discovery/capture.h"

namespace stepscope {

// The capture of examples/train.py that is built into the program.
Capture DemoCapture();

}  // namespace stepscope
