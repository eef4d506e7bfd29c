#include <iostream>

#include "millstream/core/plug_in.h"
#include "millstream/executor/session.h"

namespace ms = millstream;

int main() {
  ms::Graph graph;
  graph.Add({"x", "Placeholder", {}, {{"dtype", ms::DType::kFloat}}}).IgnoreError();
  graph.Add({"y", "Neg", {"x"}}).IgnoreError();
  const auto session = ms::Session::Create(std::move(graph)).value();
  // An error is made in the library and freed here, whatever the two build types.
  if (!absl::IsNotFound(session->Run({}, {"absent"}).status())) return 1;
  const ms::Tensor y = session->Run({{"x", ms::Tensor::Vector({1.0F, 2.0F})}}, {"y"}).value()[0];
  const bool has_onednn = ms::FindInPlugIn("libmillstream_onednn.so", "MillstreamOneDnn").ok();
  std::cout << ms::Text(y.values<float>()) << " oneDNN: " << has_onednn << '\n';
}
