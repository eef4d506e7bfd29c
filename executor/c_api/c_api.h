// The part of TensorFlow's C API that loads and runs graphs, with the same names and ABI. Link with
// -lmillstream_tf. A program may include TensorFlow's own header instead. See docs/c-api.md.
//
// Each TF_NewX has a TF_DeleteX, which accepts null. A call that takes a TF_Status always sets it.
#ifndef MILLSTREAM_EXECUTOR_C_API_C_API_H_
#define MILLSTREAM_EXECUTOR_C_API_C_API_H_

// NOLINTBEGIN(modernize-*): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

const char* TF_Version(void);

// Statuses.

typedef enum TF_Code {
  TF_OK = 0,
  TF_CANCELLED = 1,
  TF_UNKNOWN = 2,
  TF_INVALID_ARGUMENT = 3,
  TF_DEADLINE_EXCEEDED = 4,
  TF_NOT_FOUND = 5,
  TF_ALREADY_EXISTS = 6,
  TF_PERMISSION_DENIED = 7,
  TF_RESOURCE_EXHAUSTED = 8,
  TF_FAILED_PRECONDITION = 9,
  TF_ABORTED = 10,
  TF_OUT_OF_RANGE = 11,
  TF_UNIMPLEMENTED = 12,
  TF_INTERNAL = 13,
  TF_UNAVAILABLE = 14,
  TF_DATA_LOSS = 15,
  TF_UNAUTHENTICATED = 16,
} TF_Code;

typedef struct TF_Status TF_Status;

TF_Status* TF_NewStatus(void);
void TF_DeleteStatus(TF_Status* status);
void TF_SetStatus(TF_Status* status, TF_Code code, const char* message);
TF_Code TF_GetCode(const TF_Status* status);
const char* TF_Message(const TF_Status* status);  // Lasts until the status is next set.

// Bytes.

typedef struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);  // May be null.
} TF_Buffer;

TF_Buffer* TF_NewBuffer(void);
TF_Buffer* TF_NewBufferFromString(const void* data, size_t length);  // Copies.
void TF_DeleteBuffer(TF_Buffer* buffer);
TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

// One element of a string tensor. All zeros is the empty string.

typedef struct TF_TString {
  size_t words[3];
} TF_TString;

void TF_StringInit(TF_TString* string);
void TF_StringCopy(TF_TString* string, const char* data, size_t size);
void TF_StringAssignView(TF_TString* string, const char* data, size_t size);  // Does not copy.
const char* TF_StringGetDataPointer(const TF_TString* string);
size_t TF_StringGetSize(const TF_TString* string);
void TF_StringDealloc(TF_TString* string);

// Tensors.

typedef enum TF_DataType {
  TF_FLOAT = 1,
  TF_DOUBLE = 2,
  TF_INT32 = 3,
  TF_UINT8 = 4,
  TF_INT16 = 5,
  TF_INT8 = 6,
  TF_STRING = 7,
  TF_COMPLEX64 = 8,
  TF_INT64 = 9,
  TF_BOOL = 10,
  TF_BFLOAT16 = 14,
  TF_UINT16 = 17,
  TF_COMPLEX128 = 18,
  TF_HALF = 19,
  TF_RESOURCE = 20,
  TF_VARIANT = 21,
  TF_UINT32 = 22,
  TF_UINT64 = 23,
} TF_DataType;

size_t TF_DataTypeSize(TF_DataType type);  // Zero for strings, resources and variants.

typedef struct TF_Tensor TF_Tensor;

// Both return null if the type or shape is invalid or `length` is too few bytes. The caller
// releases the strings of a tensor that it made, with TF_StringDealloc.
TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int rank, size_t length);
// Wraps `data`, which Millstream never writes to. `deallocator` is called once, on failure too.
TF_Tensor* TF_NewTensor(TF_DataType type, const int64_t* dims, int rank, void* data, size_t length,
                        void (*deallocator)(void* data, size_t length, void* argument),
                        void* argument);
void TF_DeleteTensor(TF_Tensor* tensor);

TF_DataType TF_TensorType(const TF_Tensor* tensor);
int TF_NumDims(const TF_Tensor* tensor);
int64_t TF_Dim(const TF_Tensor* tensor, int axis);
int64_t TF_TensorElementCount(const TF_Tensor* tensor);
size_t TF_TensorByteSize(const TF_Tensor* tensor);

// Writing here changes this tensor alone: never a variable, a constant or a staged element. Null
// for resources and variants, which can only be fed back.
void* TF_TensorData(const TF_Tensor* tensor);

// Graphs. They are thread-safe, and may grow or be deleted while sessions use them.

typedef struct TF_Graph TF_Graph;
typedef struct TF_Operation TF_Operation;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

TF_Graph* TF_NewGraph(void);
void TF_DeleteGraph(TF_Graph* graph);

// Fills an empty buffer with a binary GraphDef.
void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status);

// Importing. The names that options take are those in the GraphDef, without the prefix.

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);
void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix);
void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device);

// A name, or the prefix, that the graph already has gets "_1" or a higher number.
void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options, unsigned char on);
void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options, unsigned char on);

// The imported nodes read, or wait for, `replacement` instead of the node `name`.
void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
                                             int index, TF_Output replacement);
void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
                                                    const char* name, TF_Operation* replacement);

// Every imported node runs after `operation`.
void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                  TF_Operation* operation);

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
                                             int index);
int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options);
void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                const char* name);
int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options);

// It owns the arrays that it gives.
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                           TF_Output** outputs);
void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                              TF_Operation*** operations);
// The mappings of nodes that the GraphDef neither has nor reads.
void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* count, const char*** names,
                                                        int** indices);
void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);

// Each adds a GraphDef, binary or text, or on error nothing. Its nodes may read earlier ones.
void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status);
TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status);
void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* outputs, int count, TF_Status* status);

// Looking up.

// Both return null if there is no such operation. `position` starts at zero.
TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);
TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

const char* TF_OperationName(TF_Operation* operation);
const char* TF_OperationOpType(TF_Operation* operation);
const char* TF_OperationDevice(TF_Operation* operation);
int TF_OperationNumInputs(TF_Operation* operation);
int TF_OperationNumOutputs(TF_Operation* operation);
TF_DataType TF_OperationOutputType(TF_Output output);
TF_DataType TF_OperationInputType(TF_Input input);
TF_Output TF_OperationInput(TF_Input input);
int TF_OperationNumControlInputs(TF_Operation* operation);
int TF_OperationOutputNumConsumers(TF_Output output);

// Both write at most `room` entries, and return how many they wrote.
int TF_OperationGetControlInputs(TF_Operation* operation, TF_Operation** inputs, int room);
int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int room);

// What the file states or inference finds. An unknown rank or extent is -1.
int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int rank,
                            TF_Status* status);
void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank,
                            TF_Status* status);

typedef enum TF_AttrType {
  TF_ATTR_STRING = 0,
  TF_ATTR_INT = 1,
  TF_ATTR_FLOAT = 2,
  TF_ATTR_BOOL = 3,
  TF_ATTR_TYPE = 4,
  TF_ATTR_SHAPE = 5,
  TF_ATTR_TENSOR = 6,
  TF_ATTR_PLACEHOLDER = 7,
  TF_ATTR_FUNC = 8,
} TF_AttrType;

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size;   // -1 unless it is a list.
  TF_AttrType type;    // TF_ATTR_INT for an empty list.
  int64_t total_size;  // The bytes of strings or the extents of shapes. Otherwise -1.
} TF_AttrMetadata;

// INVALID_ARGUMENT if the attribute is absent or of another kind. At most `room` entries are set.
TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* operation, const char* name,
                                            TF_Status* status);
void TF_OperationGetAttrString(TF_Operation* operation, const char* name, void* bytes, size_t room,
                               TF_Status* status);
void TF_OperationGetAttrInt(TF_Operation* operation, const char* name, int64_t* value,
                            TF_Status* status);
void TF_OperationGetAttrFloat(TF_Operation* operation, const char* name, float* value,
                              TF_Status* status);
void TF_OperationGetAttrBool(TF_Operation* operation, const char* name, unsigned char* value,
                             TF_Status* status);
void TF_OperationGetAttrType(TF_Operation* operation, const char* name, TF_DataType* value,
                             TF_Status* status);
void TF_OperationGetAttrShape(TF_Operation* operation, const char* name, int64_t* dims, int room,
                              TF_Status* status);
void TF_OperationGetAttrIntList(TF_Operation* operation, const char* name, int64_t* values,
                                int room, TF_Status* status);
void TF_OperationGetAttrTypeList(TF_Operation* operation, const char* name, TF_DataType* values,
                                 int room, TF_Status* status);
void TF_OperationGetAttrTensor(TF_Operation* operation, const char* name, TF_Tensor** value,
                               TF_Status* status);

// Adding one operation. The setters copy their arguments.

typedef struct TF_OperationDescription TF_OperationDescription;

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op, const char* name);
void TF_SetDevice(TF_OperationDescription* description, const char* device);
void TF_AddInput(TF_OperationDescription* description, TF_Output input);
void TF_AddInputList(TF_OperationDescription* description, const TF_Output* inputs, int count);
void TF_AddControlInput(TF_OperationDescription* description, TF_Operation* input);
void TF_SetAttrString(TF_OperationDescription* description, const char* name, const void* bytes,
                      size_t length);
void TF_SetAttrInt(TF_OperationDescription* description, const char* name, int64_t value);
void TF_SetAttrFloat(TF_OperationDescription* description, const char* name, float value);
void TF_SetAttrBool(TF_OperationDescription* description, const char* name, unsigned char value);
void TF_SetAttrType(TF_OperationDescription* description, const char* name, TF_DataType value);
void TF_SetAttrShape(TF_OperationDescription* description, const char* name, const int64_t* dims,
                     int rank);
void TF_SetAttrIntList(TF_OperationDescription* description, const char* name,
                       const int64_t* values, int count);
void TF_SetAttrTypeList(TF_OperationDescription* description, const char* name,
                        const TF_DataType* values, int count);
void TF_SetAttrTensor(TF_OperationDescription* description, const char* name, TF_Tensor* value,
                      TF_Status* status);

// Deletes `description`. Null if the op is unknown, or its inputs or name do not fit.
TF_Operation* TF_FinishOperation(TF_OperationDescription* description, TF_Status* status);

// Sessions. Any number of threads may run steps at once.

typedef struct TF_SessionOptions TF_SessionOptions;
typedef struct TF_Session TF_Session;

TF_SessionOptions* TF_NewSessionOptions(void);
void TF_DeleteSessionOptions(TF_SessionOptions* options);

// Takes the device counts, the thread counts and the timeout from a binary ConfigProto.
void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length, TF_Status* status);

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status);

// Fills `graph`, which must be empty, restores the variables and runs the init op. Null on error.
// `meta_graph_def`, an empty buffer or null, receives the MetaGraphDef without its GraphDef.
TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int tag_count, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status);

// Cancels the running steps.
void TF_CloseSession(TF_Session* session, TF_Status* status);
void TF_DeleteSession(TF_Session* session, TF_Status* status);

// Runs one step. The caller deletes each of `results`, which are all null after an error. Of
// `run_options`, a binary RunOptions or null, only the timeout counts. `run_metadata` is not set.
void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* feeds,
                   TF_Tensor* const* feed_values, int feed_count, const TF_Output* fetches,
                   TF_Tensor** results, int fetch_count, const TF_Operation* const* targets,
                   int target_count, TF_Buffer* run_metadata, TF_Status* status);

typedef struct TF_DeviceList TF_DeviceList;

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
void TF_DeleteDeviceList(TF_DeviceList* list);
int TF_DeviceListCount(const TF_DeviceList* list);
const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif  // MILLSTREAM_EXECUTOR_C_API_C_API_H_
