// Importing a GraphDef, with its options and results.
#include <map>
#include <set>

#include "millstream/core/formats/graph_def.h"
#include "millstream/executor/c_api/objects.h"

struct TF_ImportGraphDefOptions {
  using Tensor = std::pair<std::string, int>;  // Index -1 is the node, for control edges.

  std::string prefix;  // Without a final slash.
  std::string default_device;
  bool uniquify_names = false;
  bool uniquify_prefix = false;
  std::map<Tensor, TF_Output> mappings;
  std::vector<TF_Operation*> after;
  std::vector<Tensor> return_outputs;
  std::vector<std::string> return_operations;
};

struct TF_ImportGraphDefResults {
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> operations;
  std::vector<std::string> missing_names;
  std::vector<const char*> missing_pointers;
  std::vector<int> missing_indices;
};

namespace millstream::c_api {
namespace {

using Options = TF_ImportGraphDefOptions;

// Whether `graph` has a node of this name, or one in a scope of this name.
bool Uses(const Graph& graph, const std::string& name) {
  const std::string scope = name + "/";
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return node.name == name || node.name.starts_with(scope);
  });
}

// Gives the nodes of one GraphDef the names and edges that they are to have in `existing`.
class Rewriter {
 public:
  Rewriter(const Options& options, const Graph& existing, const Graph& imported)
      : options_(options), existing_(existing), imported_(imported), prefix_(options.prefix) {
    if (prefix_.empty()) return;
    for (int n = 1; options.uniquify_prefix && Uses(existing, prefix_); ++n) {
      prefix_ = Text(options.prefix, "_", n);
    }
    prefix_ += '/';
  }

  std::string NewName(std::string_view name) const {
    std::string result = prefix_ + std::string(name);
    if (!options_.uniquify_names || existing_.FindNode(result) == nullptr) return result;
    for (int n = 1;; ++n) {
      const std::string numbered = Text(name, "_", n);
      result = prefix_ + numbered;
      if (existing_.FindNode(result) == nullptr && imported_.FindNode(numbered) == nullptr) break;
    }
    return result;
  }

  absl::StatusOr<Graph> Rewrite() {
    Graph graph;
    for (Node node : imported_.nodes()) {
      MILLSTREAM_RETURN_IF_ERROR(Connect(node));
      node.name = NewName(node.name);
      if (node.device.empty()) node.device = options_.default_device;
      if (auto groups = node.attrs.Get<std::vector<std::string>>("_class"); groups.ok()) {
        for (std::string& group : *groups)
          group = "loc:@" + NewName(group.substr(group.find('@') + 1));
        node.attrs.Set("_class", *groups);
      }
      if (const auto frame = node.attrs.Get<std::string>("frame_name"); frame.ok()) {
        node.attrs.Set("frame_name", FramePrefix() + *frame);
      }
      MILLSTREAM_RETURN_IF_ERROR(graph.Add(std::move(node)));
    }
    for (const FunctionDef& function : imported_.functions()) graph.AddFunction(function);
    return graph;
  }

  bool IsMissing(const Options::Tensor& mapped) const {
    return !used_.contains(mapped) && imported_.FindNode(mapped.first) == nullptr;
  }

 private:
  // Two copies of one loop must not share a frame.
  std::string FramePrefix() const {
    return options_.uniquify_names ? Text(prefix_, existing_.nodes().size(), "/") : prefix_;
  }

  absl::Status Connect(Node& node) {
    bool follows_another = false;  // Of the imported nodes, through which it inherits `after`.
    for (std::string& input : node.inputs) {
      const absl::StatusOr<Endpoint> source = Endpoint::Parse(input);
      if (!source.ok()) continue;
      const auto mapping = options_.mappings.find({std::string(source->node), source->index});
      if (mapping != options_.mappings.end()) {
        used_.insert(mapping->first);
        MILLSTREAM_ASSIGN_OR_RETURN(input, NameOf(mapping->second));
      } else if (imported_.FindNode(source->node) != nullptr) {
        input.replace(input.starts_with('^') ? 1 : 0, source->node.size(), NewName(source->node));
        follows_another = true;
      }
    }
    if (follows_another) return absl::OkStatus();
    for (TF_Operation* earlier : options_.after) {
      MILLSTREAM_ASSIGN_OR_RETURN(node.inputs.emplace_back(),
                                  NameOf({earlier, Endpoint::kControl}));
    }
    return absl::OkStatus();
  }

  const Options& options_;
  const Graph& existing_;
  const Graph& imported_;
  std::string prefix_;
  std::set<Options::Tensor> used_;
};

absl::Status Import(SharedGraph& shared, const TF_Buffer& graph_def, const Options& options,
                    TF_ImportGraphDefResults& results) {
  MILLSTREAM_ASSIGN_OR_RETURN(Graph imported, ParseGraph(BytesOf(graph_def)));
  const LockGuard guard(shared.lock);
  Rewriter rewriter(options, shared.graph, imported);

  // The names are worked out first, since uniquifying depends on what the graph has so far.
  std::map<std::string, std::string> returned;
  const auto note = [&](const std::string& name) {
    returned[name] = rewriter.NewName(name);
    if (imported.FindNode(name) != nullptr) return absl::OkStatus();
    return InvalidArgument("the GraphDef has no node ", Quoted(name), " to return");
  };
  for (const Options::Tensor& output : options.return_outputs) {
    if (!options.mappings.contains(output)) MILLSTREAM_RETURN_IF_ERROR(note(output.first));
  }
  for (const std::string& name : options.return_operations) MILLSTREAM_RETURN_IF_ERROR(note(name));

  if (options.prefix.empty() && options.default_device.empty() && !options.uniquify_names &&
      options.mappings.empty() && options.after.empty()) {
    MILLSTREAM_RETURN_IF_ERROR(shared.graph.Extend(std::move(imported)));
  } else {
    MILLSTREAM_ASSIGN_OR_RETURN(Graph rewritten, rewriter.Rewrite());
    MILLSTREAM_RETURN_IF_ERROR(shared.graph.Extend(std::move(rewritten)));
  }

  for (const Options::Tensor& output : options.return_outputs) {
    const auto mapping = options.mappings.find(output);
    results.outputs.push_back(mapping != options.mappings.end()
                                  ? mapping->second
                                  : TF_Output{shared.Find(returned[output.first]), output.second});
  }
  for (const std::string& name : options.return_operations) {
    results.operations.push_back(shared.Find(returned[name]));
  }
  for (const auto& [mapped, replacement] : options.mappings) {
    if (!rewriter.IsMissing(mapped)) continue;
    results.missing_names.push_back(mapped.first);
    results.missing_indices.push_back(mapped.second);
  }
  for (const std::string& name : results.missing_names) {
    results.missing_pointers.push_back(name.c_str());
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace millstream::c_api

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return new TF_ImportGraphDefOptions; }
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  options->prefix = prefix;
  if (options->prefix.ends_with('/')) options->prefix.pop_back();
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                              const char* device) {
  options->default_device = device;
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options, unsigned char on) {
  options->uniquify_names = on != 0;
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                               unsigned char on) {
  options->uniquify_prefix = on != 0;
}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
                                             int index, TF_Output replacement) {
  options->mappings[{name, index}] = replacement;
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options,
                                                    const char* name, TF_Operation* replacement) {
  constexpr int kControl = millstream::Endpoint::kControl;
  options->mappings[{name, kControl}] = {replacement, kControl};
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                  TF_Operation* operation) {
  options->after.push_back(operation);
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
                                             int index) {
  options->return_outputs.emplace_back(name, index);
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options) {
  return options->return_outputs.size();
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                const char* name) {
  options->return_operations.emplace_back(name);
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options) {
  return options->return_operations.size();
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                           TF_Output** outputs) {
  *count = results->outputs.size();
  *outputs = results->outputs.data();
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                              TF_Operation*** operations) {
  *count = results->operations.size();
  *operations = results->operations.data();
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* count, const char*** names,
                                                        int** indices) {
  *count = results->missing_names.size();
  *names = results->missing_pointers.data();
  *indices = results->missing_indices.data();
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  std::unique_ptr<TF_ImportGraphDefResults> results;
  status->SetFrom([&] {
    results = std::make_unique<TF_ImportGraphDefResults>();
    return millstream::c_api::Import(*graph->shared, *graph_def,
                                     options != nullptr ? *options : TF_ImportGraphDefOptions(),
                                     *results);
  });
  return status->code == TF_OK ? results.release() : nullptr;
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  delete TF_GraphImportGraphDefWithResults(graph, graph_def, options, status);
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* outputs, int count, TF_Status* status) {
  const int wanted = options != nullptr ? TF_ImportGraphDefOptionsNumReturnOutputs(options) : 0;
  if (count != wanted) {
    return status->Set(millstream::InvalidArgument("the options ask for ", wanted,
                                                   " outputs but there is room for ", count));
  }
  const std::unique_ptr<TF_ImportGraphDefResults> results(
      TF_GraphImportGraphDefWithResults(graph, graph_def, options, status));
  if (results) std::ranges::copy(results->outputs, outputs);
}
