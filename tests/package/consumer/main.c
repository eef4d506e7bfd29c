#include <stdio.h>
#include <string.h>

#include "millstream/executor/c_api/c_api.h"

int main(void) {
  const char* text = "node { name: 'y' op: 'Neg' input: 'x' }";
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_GraphImportGraphDef(graph, TF_NewBufferFromString(text, strlen(text)),
                         TF_NewImportGraphDefOptions(), status);
  if (TF_GetCode(status) != TF_OK) return 1;
  printf("y is a %s\n", TF_OperationOpType(TF_GraphOperationByName(graph, "y")));
  return 0;
}
