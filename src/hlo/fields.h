#pragma once

#include <cstdint>

// The numbers of the fields that we read, from XLA's hlo.proto and xla_data.proto.
namespace stepscope::hlo {

struct HloProto {
  static constexpr uint32_t kModule = 1, kBufferAssignment = 3;
};
struct ModuleProto {  // HloModuleProto.
  static constexpr uint32_t kName = 1, kComputations = 3, kEntryComputationId = 6, kSchedule = 7,
                            kStackFrameIndex = 17, kFrontendAttributes = 19, kPayloads = 22;
};
struct ComputationProto {  // HloComputationProto.
  static constexpr uint32_t kName = 1, kInstructions = 2, kId = 5, kRootId = 6;
};
struct InstructionProto {  // HloInstructionProto.
  static constexpr uint32_t kName = 1, kOpcode = 2, kShape = 3, kMetadata = 7, kLiteral = 8,
                            kParameterNumber = 9, kFusionKind = 11, kTupleIndex = 13,
                            kDimensions = 14, kWindow = 15, kConvolutionDimensions = 16,
                            kSliceDimensions = 17, kDynamicSliceSizes = 20, kPaddingConfig = 21,
                            kChannelId = 26, kCustomCallTarget = 28, kDotDimensions = 30,
                            kFftLength = 32, kGatherDimensions = 33, kGatherSliceSizes = 34,
                            kId = 35, kOperandIds = 36, kCalledComputationIds = 38,
                            kBackendConfig = 43, kScatterDimensions = 48, kReplicaGroups = 49,
                            kFeatureGroupCount = 50, kSourceTargetPairs = 52, kBatchGroupCount = 58,
                            kComparisonDirection = 63, kFrontendAttributes = 68, kDeviceList = 87,
                            kRaggedDotDimensions = 90, kIotaGroups = 92, kMeshGroups = 93,
                            kBackendConfigPayload = 99;
};
struct OpMetadata {
  static constexpr uint32_t kOpType = 1, kOpName = 2, kSourceFile = 3, kSourceLine = 4,
                            kStackFrameId = 15, kSchedulingName = 16;
};
struct Payload {
  static constexpr uint32_t kValue = 1, kId = 2;
};
struct ShapeProto {
  static constexpr uint32_t kElementType = 2, kDimensions = 3, kTupleShapes = 4, kLayout = 5;
};
struct LayoutProto {
  static constexpr uint32_t kMinorToMajor = 1, kTiles = 6, kElementBits = 7, kMemorySpace = 8;
};
struct LiteralProto {
  static constexpr uint32_t kPreds = 2, kS32s = 4, kS64s = 5, kU32s = 6, kU64s = 7, kF32s = 8,
                            kF64s = 9, kBf16s = 13;
};
struct StackFrameIndex {  // StackFrameIndexProto.
  static constexpr uint32_t kFiles = 1, kFunctions = 2, kLocations = 3, kFrames = 4;
};
struct FileLocation {
  static constexpr uint32_t kFileId = 1, kFunctionId = 2, kLine = 3;
};
struct StackFrame {
  static constexpr uint32_t kLocationId = 1, kParentId = 2;
};
struct WindowDimension {
  static constexpr uint32_t kSize = 1, kStride = 2, kPaddingLow = 3, kPaddingHigh = 4,
                            kWindowDilation = 5, kBaseDilation = 6, kReversal = 7;
};
struct ConvolutionDimensions {  // ConvolutionDimensionNumbers.
  static constexpr uint32_t kKernelInputFeature = 3, kKernelOutputFeature = 4, kKernelSpatial = 6,
                            kInputBatch = 7, kInputFeature = 8, kOutputBatch = 9,
                            kOutputFeature = 10, kInputSpatial = 11, kOutputSpatial = 12;
};
struct DotDimensions {  // DotDimensionNumbers.
  static constexpr uint32_t kLhsContracting = 1, kRhsContracting = 2, kLhsBatch = 3, kRhsBatch = 4;
};
struct RaggedDotDimensions {  // RaggedDotDimensionNumbers.
  static constexpr uint32_t kDot = 1, kLhsRagged = 2;
};
struct IndexingDimensions {  // GatherDimensionNumbers and ScatterDimensionNumbers.
  static constexpr uint32_t kWindow = 1, kCollapsed = 2, kIndexMap = 3, kIndexVector = 4,
                            kOperandBatching = 5, kIndicesBatching = 6;
};
struct SliceDimension {  // SliceDimensions.
  static constexpr uint32_t kStart = 1, kLimit = 2, kStride = 3;
};
struct PaddingDimension {  // PaddingConfigDimension.
  static constexpr uint32_t kLow = 1, kHigh = 2, kInterior = 3;
};
struct SourceTarget {
  static constexpr uint32_t kSource = 1, kTarget = 2;
};
struct DeviceList {  // CollectiveDeviceListProto.
  static constexpr uint32_t kGroups = 1, kIotaGroups = 2;
};
struct IotaGroups {  // IotaReplicaGroupListProto.
  static constexpr uint32_t kCount = 1, kSize = 2, kReshape = 3, kTranspose = 4;
};
struct MeshGroups {  // MeshAxesReplicaGroupListProto.
  static constexpr uint32_t kMesh = 1, kAxes = 2;
};
struct AxisRef {  // AxisRefProto.
  static constexpr uint32_t kIndex = 1, kSubAxis = 2;
};
struct MeshAxis {  // MeshAxis and SubAxis.
  static constexpr uint32_t kSize = 2;
};
struct BufferAssignment {  // BufferAssignmentProto.
  static constexpr uint32_t kLogicalBuffers = 1, kAllocations = 3, kHeapTraces = 4;
};
struct LogicalBuffer {  // LogicalBufferProto.
  static constexpr uint32_t kId = 1, kSize = 2, kDefinedAt = 3;
};
struct BufferLocation {  // LogicalBufferProto.Location.
  static constexpr uint32_t kInstructionName = 2, kShapeIndex = 3, kInstructionId = 4;
};
struct BufferAllocation {  // BufferAllocationProto.
  static constexpr uint32_t kSize = 2, kIsThreadLocal = 3, kIsParameter = 5, kMaybeLiveOut = 7,
                            kColor = 8, kAssigned = 9, kIsConstant = 12;
};
struct AssignedBuffer {  // BufferAllocationProto.Assigned.
  static constexpr uint32_t kBufferId = 1;
};
struct HeapEvent {  // HeapSimulatorTrace.Event.
  static constexpr uint32_t kKind = 1, kBufferId = 2, kInstructionName = 4, kSharedWithId = 5;
};

}  // namespace stepscope::hlo
