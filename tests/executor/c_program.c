// Prints the same whether it is linked to libmillstream_tf or to libtensorflow. c_program.txt has
// that output. Given the folder of a SavedModel with a [?,2] input x, it goes on to run that too.
#include <stdio.h>
#include <string.h>

#include "millstream/executor/c_api/c_api.h"

static TF_Status* status;

static void Report(const char* action) { printf("%s: code %d\n", action, TF_GetCode(status)); }

static TF_Output Finish(TF_OperationDescription* description) {
  const TF_Output output = {TF_FinishOperation(description, status), 0};
  if (output.oper == NULL) Report("finish");
  return output;
}

static TF_Output Find(TF_Graph* graph, const char* name) {
  return (TF_Output){TF_GraphOperationByName(graph, name), 0};
}

static TF_Output Placeholder(TF_Graph* graph, const char* name, TF_DataType type, int rank) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(description, "dtype", type);
  TF_SetAttrShape(description, "shape", (int64_t[]){-1, 2}, rank);
  return Finish(description);
}

static TF_Output Binary(TF_Graph* graph, const char* op, const char* name, TF_Output a,
                        TF_Output b) {
  TF_OperationDescription* description = TF_NewOperation(graph, op, name);
  TF_AddInput(description, a);
  TF_AddInput(description, b);
  return Finish(description);
}

static TF_Tensor* Matrix(int64_t rows) {
  TF_Tensor* tensor =
      TF_AllocateTensor(TF_FLOAT, (int64_t[]){rows, 2}, 2, rows * 2 * sizeof(float));
  for (int i = 0; i < rows * 2; ++i) ((float*)TF_TensorData(tensor))[i] = (float)i + 1;
  return tensor;
}

static void Describe(TF_Graph* graph, TF_Output output) {
  int64_t dims[8];
  const int rank = TF_GraphGetTensorNumDims(graph, output, status);
  TF_GraphGetTensorShape(graph, output, dims, rank, status);
  printf("%s = %s on '%s', type %d, shape", TF_OperationName(output.oper),
         TF_OperationOpType(output.oper), TF_OperationDevice(output.oper),
         TF_OperationOutputType(output));
  for (int i = 0; i < rank; ++i) printf(" %d", (int)dims[i]);
  printf(", %d outputs, %d readers, %d controls, reads", TF_OperationNumOutputs(output.oper),
         TF_OperationOutputNumConsumers(output), TF_OperationNumControlInputs(output.oper));
  for (int i = 0; i < TF_OperationNumInputs(output.oper); ++i) {
    printf(" %s", TF_OperationName(TF_OperationInput((TF_Input){output.oper, i}).oper));
  }
  printf(".\n");
}

// Deletes `value`.
static void Run(TF_Session* session, TF_Output feed, TF_Tensor* value, TF_Output fetch) {
  const TF_Buffer timeout = {"\x10\xc8\x01", 3, NULL};  // RunOptions with timeout_in_ms: 200.
  const int waits = strcmp(TF_OperationOpType(fetch.oper), "QueueDequeueV2") == 0;
  TF_Tensor* result = NULL;
  TF_SessionRun(session, waits ? &timeout : NULL, &feed, &value, 1, &fetch, &result, 1, NULL, 0,
                NULL, status);
  Report("run");
  for (int i = 0; result != NULL && i < TF_TensorElementCount(result); ++i) {
    if (TF_TensorType(result) == TF_FLOAT) {
      printf("  %g\n", ((float*)TF_TensorData(result))[i]);
    } else {
      const TF_TString* text = (TF_TString*)TF_TensorData(result) + i;
      printf("  %.*s\n", (int)TF_StringGetSize(text), TF_StringGetDataPointer(text));
    }
  }
  TF_DeleteTensor(result);
  TF_DeleteTensor(value);
}

// Returns the GraphDef of y = x * w.
static TF_Buffer* BuildLayer(void) {
  TF_Graph* graph = TF_NewGraph();
  const TF_Output x = Placeholder(graph, "x", TF_FLOAT, 2);
  TF_Tensor* weights = Matrix(2);
  TF_OperationDescription* description = TF_NewOperation(graph, "Const", "w");
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrTensor(description, "value", weights, status);
  TF_DeleteTensor(weights);
  const TF_Output y = Binary(graph, "MatMul", "y", x, Finish(description));
  Describe(graph, y);
  Binary(graph, "NoSuchOp", "unknown", x, x);
  Binary(graph, "AddV2", "mixed", x, Placeholder(graph, "n", TF_INT32, 0));

  unsigned char transposes = 1;
  TF_DataType type = TF_INT8;
  TF_OperationGetAttrBool(y.oper, "transpose_a", &transposes, status);
  TF_OperationGetAttrType(y.oper, "T", &type, status);
  const TF_AttrMetadata shape = TF_OperationGetAttrMetadata(x.oper, "shape", status);
  printf("attributes: %d %d, kind %d of size %d\n", transposes, type, shape.type,
         (int)shape.total_size);
  TF_OperationGetAttrMetadata(x.oper, "absent", status);
  Report("absent attribute");

  TF_Buffer* graph_def = TF_NewBuffer();
  TF_GraphToGraphDef(graph, graph_def, status);
  Report("export");
  TF_DeleteGraph(graph);
  return graph_def;
}

// Imports the layer three times, each reading the one before, and returns the last output.
static TF_Output StackLayers(TF_Graph* graph, const TF_Buffer* layer) {
  TF_Output last = {NULL, 0};
  for (int i = 0; i < 3; ++i) {
    TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
    TF_ImportGraphDefOptionsSetPrefix(options, "layer");
    TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
    TF_ImportGraphDefOptionsAddReturnOperation(options, "w");
    if (i > 0) {
      TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
      TF_ImportGraphDefOptionsSetDefaultDevice(options, "/device:CPU:0");
      TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, last);
      TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 2, last);
      TF_ImportGraphDefOptionsAddControlDependency(options, Find(graph, "layer/w").oper);
    }
    TF_ImportGraphDefResults* results =
        TF_GraphImportGraphDefWithResults(graph, layer, options, status);
    Report("import");
    int count = 0;
    TF_Output* outputs = NULL;
    TF_Operation** operations = NULL;
    const char** names = NULL;
    int* indices = NULL;
    TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
    TF_ImportGraphDefResultsReturnOperations(results, &count, &operations);
    TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indices);
    if (count > 0) printf("unused mapping %s:%d\n", names[0], indices[0]);
    last = outputs[0];
    Describe(graph, last);
    Describe(graph, (TF_Output){operations[0], 0});
    TF_DeleteImportGraphDefResults(results);
    TF_DeleteImportGraphDefOptions(options);
  }
  return last;
}

static void ImportAgain(TF_Graph* graph, const TF_Buffer* layer) {
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  for (int i = 0; i < 2; ++i) {
    TF_Output y = {NULL, 0};
    TF_ImportGraphDefOptionsSetUniquifyNames(options, i == 1);
    TF_GraphImportGraphDefWithReturnOutputs(graph, layer, options, &y, 1, status);
    Report("import without a prefix");
    Describe(graph, y);
  }
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 0);
  TF_GraphImportGraphDef(graph, layer, options, status);
  Report("import of names that are taken");
  TF_DeleteImportGraphDefOptions(options);
  TF_GraphSetTensorShape(graph, Find(graph, "y"), (int64_t[]){5, -1}, 2, status);
  Describe(graph, Find(graph, "y"));
  TF_GraphSetTensorShape(graph, Find(graph, "y"), (int64_t[]){5, 3}, 2, status);
  Report("clashing shape");
}

static TF_Output EmptyQueue(TF_Graph* graph) {
  const TF_DataType types[] = {TF_FLOAT};
  TF_OperationDescription* description = TF_NewOperation(graph, "FIFOQueueV2", "queue");
  TF_SetAttrTypeList(description, "component_types", types, 1);
  TF_SetAttrInt(description, "capacity", 4);
  const TF_Output queue = Finish(description);
  description = TF_NewOperation(graph, "QueueDequeueV2", "dequeue");
  TF_AddInput(description, queue);
  TF_SetAttrTypeList(description, "component_types", types, 1);
  return Finish(description);
}

static void CountRelease(void* data, size_t length, void* count) {
  (void)data;
  *(size_t*)count += length;
}

static void RunGraph(TF_Graph* graph, TF_Output y, const TF_SessionOptions* options) {
  TF_Session* session = TF_NewSession(graph, options, status);
  TF_DeviceList* devices = TF_SessionListDevices(session, status);
  for (int i = 0; i < TF_DeviceListCount(devices); ++i) {
    printf("%s %s\n", TF_DeviceListType(devices, i, status), TF_DeviceListName(devices, i, status));
  }
  TF_DeleteDeviceList(devices);

  const TF_Output x = Find(graph, "layer/x");
  _Alignas(64) float row[] = {1, -1};
  size_t released = 0;
  Run(session, x,
      TF_NewTensor(TF_FLOAT, (int64_t[]){1, 2}, 2, row, sizeof row, CountRelease, &released), y);
  printf("released %d bytes\n", (int)released);
  Run(session, x, Matrix(1), Find(graph, "y"));  // Its own placeholder is not fed.
  Run(session, x, Matrix(1), EmptyQueue(graph));

  const TF_Output text = Placeholder(graph, "text", TF_STRING, 0);
  TF_OperationDescription* description = TF_NewOperation(graph, "Pack", "twice");
  TF_AddInputList(description, (TF_Output[]){text, text}, 2);
  TF_Tensor* words = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(words));
  TF_StringAssignView(TF_TensorData(words), "too long to lie inside a TF_TString", 35);
  Run(session, text, words, Finish(description));

  TF_CloseSession(session, status);
  Run(session, x, Matrix(1), y);
  TF_DeleteSession(session, status);
}

static void RunSavedModel(const char* folder, const TF_SessionOptions* options) {
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* meta_graph = TF_NewBuffer();
  TF_Session* session = TF_LoadSessionFromSavedModel(
      options, NULL, folder, (const char*[]){"serve"}, 1, graph, meta_graph, status);
  Report("load");
  if (session != NULL) {
    printf("has a MetaGraphDef: %d\n", meta_graph->length > 0);
    Describe(graph, Find(graph, "serving_default_x"));
    Describe(graph, Find(graph, "StatefulPartitionedCall"));
    Run(session, Find(graph, "serving_default_x"), Matrix(2),
        Find(graph, "StatefulPartitionedCall"));
    TF_DeleteSession(session, status);
  }
  TF_DeleteBuffer(meta_graph);
  TF_DeleteGraph(graph);
}

int main(int argc, char** argv) {
  status = TF_NewStatus();
  printf("version %.2s\n", TF_Version());
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char two_cpus[] =
      "\x0a\x07\x0a\x03"
      "CPU\x10\x02\x0a\x07\x0a\x03GPU\x10\x00";
  TF_SetConfig(options, two_cpus, sizeof two_cpus - 1, status);

  TF_Buffer* layer = BuildLayer();
  TF_Graph* graph = TF_NewGraph();
  const TF_Output y = StackLayers(graph, layer);
  ImportAgain(graph, layer);
  RunGraph(graph, y, options);
  RunSavedModel("no such folder", options);
  if (argc > 1) RunSavedModel(argv[1], options);

  TF_DeleteGraph(graph);
  TF_DeleteBuffer(layer);
  TF_DeleteSessionOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
