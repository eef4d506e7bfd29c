// Finds nodes by name or op, also among those that were fused, and resources by name or contents.

class Search {
  query = '';
  nodes = new Set();
  resources = new Set();
  #arrivals = [];  // The states in which a key or value that matches first shows.
  #turn = 0;

  constructor(trace) {
    this.trace = trace;
  }

  get count() {
    return this.nodes.size + this.#arrivals.length || this.resources.size;
  }

  set(text) {
    const {trace} = this;
    this.query = text.trim().toLowerCase();
    const matches = (name) => this.query !== '' && name.toLowerCase().includes(this.query);
    const find = (list, namesOf) =>
        new Set([...list.keys()].filter((i) => namesOf(list[i]).some(matches)));
    this.nodes =
        find(trace.nodes, (node) => node.runs ? [node.name, node.op, ...node.absorbed] : []);
    this.resources = find(trace.resources, (resource) => [resource.name, resource.kind]);
    this.#arrivals = [];
    this.#turn = 0;
    if (this.query === '') return;
    const holds = [];  // By resource.
    trace.states.resource.forEach((resource, state) => {
      const held = holds[resource];
      holds[resource] = trace.itemsOf(state).some((item) => matches(item.label));
      if (held || !holds[resource]) return;
      this.#arrivals.push(state);
      this.resources.add(resource);
    });
  }

  // Each match in turn, as {node} or {state}.
  next() {
    const turn = this.#turn++ % (this.nodes.size + this.#arrivals.length);
    return {node: [...this.nodes][turn], state: this.#arrivals[turn - this.nodes.size]};
  }
}
