// Builds a graph that fits a line to batches from a pipeline, and runs it to the end of the data.
#include <cmath>
#include <iostream>

#include "millstream/executor/builder/builder.h"

namespace ms = millstream;

absl::Status RunExample() {
  ms::GraphBuilder g;
  const auto point = [](ms::Value i) -> ms::Operands {
    const ms::Value x = Cast(i % 10, ms::DType::kFloat) / 10;
    return {x, 3 * x};
  };
  const ms::IteratorRef points("points", ms::DatasetRef::Range(g, 1000).Map(point).Batch(10));
  const ms::Values batch = points.Next();
  const ms::VariableRef slope(g, "slope", 0.0);
  const ms::Value train = slope.AssignSub(Mean((slope * batch[0] - batch[1]) * batch[0]));

  // Any mistake above is reported here, with its file and line.
  MILLSTREAM_ASSIGN_OR_RETURN(const auto session, g.CreateSession());
  MILLSTREAM_ASSIGN_OR_RETURN(const ms::PreparedStep step, session->Prepare({.targets = {train}}));
  absl::Status status;
  while (status.ok()) status = step.Run().status();
  if (!absl::IsOutOfRange(status)) return status;

  MILLSTREAM_ASSIGN_OR_RETURN(const auto results, session->Run({}, {slope}));
  const float found = results[0].scalar<float>();
  std::cout << "slope " << found << '\n';  // slope 3
  return std::abs(found - 3) < 1e-3 ? absl::OkStatus() : ms::Internal("the slope is not 3");
}

int main() {
  const absl::Status status = RunExample();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
