// Places the nodes: a box for each plan and loop body, and in it a row for each layer of nodes.
// Wide layers wrap and tall boxes fold, so that any graph comes out about as wide as it is tall.

const NODE_WIDTH = 118, NODE_HEIGHT = 32;
const COLUMN = 140, ROW = 48, TITLE = 26, BOX_GAP = 8;

class Layout {
  // `places` has {x, y} for each node that is shown: the middle of its top edge.
  constructor(trace, aspect) {
    this.trace = trace;
    this.places = new Map();
    this.sources = [];  // By node: a Map from each shown node that it follows to "is control".
    this.#chooseNodes();
    const members = new Map();
    for (const n of this.places.keys()) {
      const key = `${trace.nodes[n].plan} ${trace.nodes[n].loop}`;
      if (!members.has(key)) members.set(key, []);
      members.get(key).push(n);
    }
    this.boxes = [...members.values()].map((nodes) => this.#makeBox(nodes, aspect));
    this.#packBoxes(aspect);
  }

  // Leaves out what never runs, but for feeds, results and nodes that join many others.
  #chooseNodes() {
    const MOST_BRIDGED = 4;  // Sources, to each of which a hidden node's readers get an edge.
    this.trace.nodes.forEach((node, n) => {
      const sources = this.sources[n] = new Map();
      for (const [list, isControl] of [[node.after, true], [node.inputs, false]]) {
        for (const source of list) {
          if (this.places.has(source))
            sources.set(source, isControl);
          else
            for (const earlier of this.sources[source]?.keys() ?? []) sources.set(earlier, true);
        }
      }
      const isEnd = node.op === '_Result' || node.op === '_Feed';
      if (node.runs || isEnd || sources.size > MOST_BRIDGED) this.places.set(n, {x: 0, y: 0});
    });
  }

  // Each node goes below its sources, and one with no source goes just above its first reader.
  #layersOf(nodes) {
    const depths = new Map(), firstReaders = new Map();
    for (const n of nodes) {
      let depth = 0;
      for (const source of this.sources[n].keys())
        depth = Math.max(depth, (depths.get(source) ?? -1) + 1);
      depths.set(n, depth);
      for (const source of this.sources[n].keys()) {
        firstReaders.set(source, Math.min(depth, firstReaders.get(source) ?? depth));
      }
    }
    const layers = [];
    for (const n of nodes) {
      (layers[depths.get(n) || Math.max(0, (firstReaders.get(n) ?? 1) - 1)] ??= []).push(n);
    }
    return layers.filter(Boolean);
  }

  #makeBox(nodes, aspect) {
    const layers = this.#layersOf(nodes);
    const widest = layers.reduce((most, layer) => Math.max(most, layer.length), 1);
    const width =
        Math.min(widest, Math.max(4, Math.ceil(Math.sqrt(nodes.length * aspect * ROW / COLUMN))));
    const columns = new Map();
    const rows = layers.flatMap((layer) => this.#arrange(layer, width, columns));
    const SHORTEST_FOLDED = 20;  // Rows.
    const strips = rows.length < SHORTEST_FOLDED ?
        1 :
        Math.max(1, Math.round(Math.sqrt(rows.length * ROW * aspect / (width * COLUMN))));
    const height = Math.ceil(rows.length / strips);
    rows.forEach((row, r) => {
      for (const n of row) {
        const column = Math.floor(r / height) * width + columns.get(n);
        this.places.set(n, {x: (column + 0.5) * COLUMN, y: TITLE + (r % height) * ROW});
      }
    });
    const {plan, loop} = this.trace.nodes[nodes[0]];
    const title = loop === NONE ? this.trace.plans[plan] : `body of ${this.trace.nodes[loop].name}`;
    const span = Math.ceil(rows.length / height) * width;
    return {nodes, title, span, width: span * COLUMN, height: TITLE + height * ROW - BOX_GAP};
  }

  // Cuts a layer into rows, and sets each node's column as near to its sources' as there is room.
  #arrange(layer, width, columns) {
    const wanted = new Map(layer.map((n) => {
      const above = [...this.sources[n].keys()].filter((source) => columns.has(source));
      const sum = above.reduce((total, source) => total + columns.get(source), 0);
      return [n, above.length > 0 ? sum / above.length : (width - 1) / 2];
    }));
    layer.sort((a, b) => wanted.get(a) - wanted.get(b));
    const rows = [];
    for (let first = 0; first < layer.length; first += width) {
      const row = layer.slice(first, first + width);
      let least = 0;
      row.forEach((n, i) => {
        columns.set(n, clamp(wanted.get(n), least, width - (row.length - i)));
        least = columns.get(n) + 1;
      });
      rows.push(row);
    }
    return rows;
  }

  // Tries a range of widths, and keeps the one that lets the picture be shown largest.
  #packBoxes(aspect) {
    this.boxes.sort((a, b) => b.height - a.height);
    const widest = this.boxes.reduce((most, box) => Math.max(most, box.span), 1);
    const total = this.boxes.reduce((sum, box) => sum + box.span, 1);
    let best = {size: Infinity};
    for (let columns = widest; columns <= total; columns = Math.ceil(columns * 1.1)) {
      const size = Math.max(this.#stack(columns) * aspect, columns * COLUMN);
      if (size < best.size) best = {size, columns};
      if (columns * COLUMN > best.size) break;
    }
    this.height = this.#stack(best.columns);
    this.width = best.columns * COLUMN;
    for (const box of this.boxes) {
      for (const n of box.nodes) {
        const place = this.places.get(n);
        place.x += box.x;
        place.y += box.y;
      }
    }
  }

  // Puts each box as high as it can go within that many columns. Returns the height.
  #stack(columns) {
    const depths = new Array(columns).fill(0);
    for (const box of this.boxes) {
      const depthAt = (first) => Math.max(...depths.slice(first, first + box.span));
      let best = 0;
      for (let first = 1; first + box.span <= columns; ++first) {
        if (depthAt(first) < depthAt(best)) best = first;
      }
      Object.assign(box, {x: best * COLUMN, y: depthAt(best)});
      depths.fill(box.y + box.height + BOX_GAP, best, best + box.span);
    }
    return Math.max(1, ...depths);
  }
}
