// The cost of PyTorch's operators whose accesses follow the values in a tensor: gathers, scatters,
// embeddings and sorts. Each is counted as if no index repeated, and so is an estimate.

#include "import/chrome/torch_cost/formulas.h"

namespace stepscope::chrome {
namespace {

Cost Estimate(double flops, double bytes) {
  return Known(bytes) ? CostFrom(flops, bytes, Basis::kEstimated) : Cost();
}

// The size of the axis that an argument names.
double SizeAlong(const Operand& tensor, const Operand& axis) {
  const double number = axis.Integer().value_or(NAN);
  if (!(std::abs(number) <= static_cast<double>(tensor.rank()))) return NAN;
  return number < 0 ? tensor.shape.FromEnd(static_cast<size_t>(-number) - 1)
                    : tensor.shape[static_cast<size_t>(number)];
}

// Reads so many elements of a tensor, and writes them elsewhere.
Cost Lookup(const Operand& source, const Operand& index, double elements) {
  return Estimate(0, index.Bytes() + 2 * elements * source.type.bytes);
}

Cost Gather(const Call& call) { return Lookup(call[0], call[2], call[2].Elements()); }

Cost IndexSelect(const Call& call) {
  return Lookup(call[0], call[2],
                call[0].Elements() / SizeAlong(call[0], call[1]) * call[2].Elements());
}

Cost Embedding(const Call& call) {
  return Lookup(call[0], call[1], call[1].Elements() * call[0].shape[1]);
}

// Reads so many values and stores each, or adds it to what is there.
Cost Update(const Call& call, double elements, bool adds) {
  return Estimate(adds ? elements : 0,
                  call[2].BytesIfGiven() + (adds ? 3 : 2) * elements * call[0].type.bytes);
}

// Zeroing the table that the gradient is added to is another operator's work.
Cost EmbeddingGradient(const Call& call) {
  return Estimate(call[0].Elements(), 2 * call[0].Bytes() + call[1].Bytes());
}

// Forward, the first argument is the table and the third has the bags. Backward, the first has the
// bags' gradients. Either way, each index moves one row of the table.
Cost EmbeddingBag(const Call& call, bool backward) {
  const double row = call[0].shape[1];
  const double bags = backward ? call[0].shape[0] : call[2].Elements();
  const double elements = call[1].Elements() * row;
  return Estimate(elements, call[1].Bytes() + (elements + bags * row) * call[0].type.bytes);
}

// It touches one score for each target.
Cost LikelihoodLoss(const Operand& scores, const Operand& targets) {
  return Estimate(targets.Elements(), targets.Bytes() + targets.Elements() * scores.type.bytes);
}

Cost Sort(const Call& call) {
  const double elements = call[0].Elements();
  return Estimate(elements * std::ceil(std::log2(call[0].shape.FromEnd(0))),
                  2 * call[0].Bytes() + elements * kIndexBytes);
}

Cost Search(const Call& call) { return Estimate(call[0].Elements(), call[0].Bytes()); }

// Takes new keys and values, and then the two caches.
Cost StoreInCache(const Call& call) {
  const double elements = call[0].Elements() + call[1].Elements();
  return CostOfMoving(elements * (call[0].type.bytes + call[2].type.bytes));
}

// FBGEMM reorders the lengths of lists of ids, and the ids with them.
Cost PermuteLists(const Call& call) { return Estimate(0, 2 * call.TensorBytes()); }

}  // namespace

void AddIndexing(Formulas& formulas) {
  formulas.Add("gather", {Gather});
  formulas.Add("index_select", {.cost = IndexSelect, .reads_scalars = true});
  formulas.Add("embedding", {Embedding});
  formulas.Add("scatter",
               {[](const Call& call) { return Update(call, call[2].Elements(), false); }});
  formulas.Add("scatter_add scatter_reduce",
               {[](const Call& call) { return Update(call, call[2].Elements(), true); }});
  formulas.Add("index_copy",
               {[](const Call& call) { return Update(call, call[3].Elements(), false); }});
  formulas.Add("index_add",
               {[](const Call& call) { return Update(call, call[3].Elements(), true); }});
  // Its indices are not recorded. A single value would be spread over an unknown number of places.
  formulas.Add("_index_put_impl", {[](const Call& call) {
                 return call[2].rank() > 0 ? Estimate(0, 2 * call[2].Bytes()) : Cost();
               }});
  formulas.Add("embedding_dense_backward", {EmbeddingGradient});
  formulas.Add("_embedding_bag _embedding_bag_forward_only",
               {[](const Call& call) { return EmbeddingBag(call, false); }});
  formulas.Add("_embedding_bag_dense_backward",
               {[](const Call& call) { return EmbeddingBag(call, true); }});
  formulas.Add("nll_loss_forward nll_loss2d_forward",
               {[](const Call& call) { return LikelihoodLoss(call[0], call[1]); }});
  formulas.Add("nll_loss_backward nll_loss2d_backward",
               {[](const Call& call) { return LikelihoodLoss(call[1], call[2]); }});
  formulas.Add("sort", {Sort});
  formulas.Add("topk kthvalue nonzero bincount histc", {Search});
  formulas.Add(
      "_C_cache_ops::reshape_and_cache _C_cache_ops::reshape_and_cache_flash "
      "sglang::store_cache",
      {StoreInCache});
  formulas.Add(
      "fbgemm::permute_2D_sparse_data fbgemm::permute_1D_sparse_data "
      "fbgemm::permute_sparse_features",
      {PermuteLists});
}

}  // namespace stepscope::chrome
