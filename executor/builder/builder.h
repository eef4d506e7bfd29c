// Builds a graph in code. See docs/cpp.md.
//
//   GraphBuilder g;
//   const Value x = g.Placeholder("x", DType::kFloat);
//   const Value y = Sum(x * x + 1);
//   auto session = g.CreateSession();
//   auto results = (*session)->Run({{x, Tensor::Vector({1.0F, 2.0F})}}, {y});
#pragma once

#include "millstream/executor/builder/dataset_refs.h"
#include "millstream/executor/builder/graph_builder.h"
#include "millstream/executor/builder/math.h"
#include "millstream/executor/builder/resource_refs.h"
#include "millstream/resources/resource_manager.h"
