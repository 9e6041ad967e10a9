#pragma once

#include "store/capture.h"

namespace stepscope {

// The capture of examples/train.py that is built into the program.
Capture DemoCapture();

}  // namespace stepscope
