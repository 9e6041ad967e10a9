#pragma once

#include <string_view>

#include "trace/trace.h"

// Guesses from the ordinary words that users put in the names of their steps, ranges and
// functions. Names that a framework or a library defines belong in import/names.
namespace stepscope {

bool NamesTraining(std::string_view name);
// True of "val_loader" and "eval".
bool NamesEvaluation(std::string_view name);
// True of "wait_for_step" and "synchronize".
bool NamesWait(std::string_view name);
bool NamesForwardPass(std::string_view name);
bool NamesBackwardPass(std::string_view name);
// True of a function that applies the optimizer's update, such as "apply_gradients".
bool NamesUpdate(std::string_view name);
// True of "DecoderLayer" and "blocks", and false of "LayerNorm".
bool NamesLayer(std::string_view name);
// True of what is numbered but is no part of a model, such as "microbatch".
bool NamesRepetition(std::string_view name);
// The part of a layer that a module with this name is.
LayerPart PartNamed(std::string_view name);

}  // namespace stepscope
