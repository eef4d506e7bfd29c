// The graph: each node in the colour of its status.

class GraphView {
  #backdrop = document.createElement('canvas');  // The boxes and edges, which time does not change.
  #backdropKey;
  #showsAll = true;
  #labels = new Map();

  constructor(page, canvas) {
    Object.assign(this, {page, canvas, trace: page.trace});
    this.layout = new Layout(this.trace, canvas.clientWidth / canvas.clientHeight || 1);
    this.showAll();
    followMouse(canvas, this, () => page.redraw());
  }

  showAll() {
    const {clientWidth: width, clientHeight: height} = this.canvas;
    const MARGIN = 12;
    this.scale = this.leastScale = clamp(
        Math.min((width - MARGIN) / this.layout.width, (height - MARGIN) / this.layout.height),
        1e-3, 1.2);
    this.left = (width - this.layout.width * this.scale) / 2;
    this.top = (height - this.layout.height * this.scale) / 2;
    this.#showsAll = true;
  }

  drag(dx, dy) {
    this.left += dx;
    this.top += dy;
    this.#showsAll = false;
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const ratio = clamp(this.scale * factor, this.leastScale, 2.5) / this.scale;
    this.scale *= ratio;
    this.drag((x - this.left) * (1 - ratio), (y - this.top) * (1 - ratio));
  }

  click(x, y) {
    this.page.selected = this.#nodeAt(x, y);
  }

  // Pans to the node if it is out of sight, and zooms in too if `legibly`.
  reveal(node, legibly) {
    const place = this.layout.places.get(node);
    if (!place) return;
    const zooms = legibly && this.scale < 0.6;
    if (zooms) this.scale = 0.9;
    if (!zooms && this.#inSight(place, -NODE_HEIGHT)) return;
    this.drag(
        this.canvas.clientWidth / 2 - (this.left + place.x * this.scale),
        this.canvas.clientHeight / 2 - (this.top + place.y * this.scale));
  }

  describe(x, y) {
    const n = this.#nodeAt(x, y);
    if (n === NONE) return null;
    const node = this.trace.nodes[n];
    const resource = this.trace.resources[node.resource];
    const turns = formatCount(this.trace.spansOfNode[n].length, 'turn');
    return [
      node.name,
      node.device ? `${node.op} on ${node.device}` : node.op,
      resource && `uses ${describeResource(resource)}`,
      node.runs && `${this.page.player.moment.statusOf(n)} now`,
      node.runs &&
          `${turns}: ${formatTime(node.ranFor)} running, ${formatTime(node.parkedFor)} parked`,
      ...describeAbsorbed(node),
    ];
  }

  draw(moment, palette) {
    if (this.#showsAll) this.showAll();
    const {clientWidth: width, clientHeight: height} = this.canvas;
    const key = [width, height, this.left, this.top, this.scale, palette.pane].join();
    if (key !== this.#backdropKey) {
      this.#backdropKey = key;
      this.#drawBackdrop(this.#transform(freshPen(this.#backdrop, width, height)), palette);
    }
    const pen = freshPen(this.canvas, width, height);
    pen.drawImage(this.#backdrop, 0, 0, width, height);
    this.#transform(pen);
    this.#drawSelectedEdges(pen, palette);
    pen.textAlign = 'center';
    for (const [n, place] of this.layout.places) {
      if (this.#inSight(place, NODE_WIDTH)) this.#drawNode(pen, n, place, moment, palette);
    }
    this.#drawEvent(pen, moment, palette);
  }

  #transform(pen) {
    pen.transform(this.scale, 0, 0, this.scale, this.left, this.top);
    return pen;
  }

  #inSight(place, margin) {
    const within = (at, size) => -margin * this.scale <= at && at <= size + margin * this.scale;
    return within(this.left + place.x * this.scale, this.canvas.clientWidth) &&
        within(this.top + (place.y + NODE_HEIGHT / 2) * this.scale, this.canvas.clientHeight);
  }

  #nodeAt(x, y) {
    const [worldX, worldY] = [(x - this.left) / this.scale, (y - this.top) / this.scale];
    for (const [n, place] of this.layout.places) {
      const down = worldY - place.y;
      if (Math.abs(worldX - place.x) <= NODE_WIDTH / 2 && down >= 0 && down <= NODE_HEIGHT)
        return n;
    }
    return NONE;
  }

  #drawBackdrop(pen, palette) {
    pen.font = canvasFont(11);
    for (const box of this.layout.boxes) {
      pen.fillStyle = palette.box;
      pen.strokeStyle = palette.line;
      pen.beginPath();
      pen.roundRect(box.x + BOX_GAP / 2, box.y, box.width - BOX_GAP, box.height, 8);
      pen.fill();
      pen.stroke();
      pen.fillStyle = palette.muted;
      pen.fillText(shorten(pen, box.title, box.width - 20, true), box.x + 11, box.y + TITLE / 2);
    }
    const isCrowded = this.layout.places.size > 200;
    for (const [n, to] of this.layout.places) {
      for (const [source, isControl] of this.layout.sources[n]) {
        const from = this.layout.places.get(source);
        if (!this.#inSight(from, NODE_WIDTH) && !this.#inSight(to, NODE_WIDTH)) continue;
        const isLong = Math.abs(to.y - from.y) > 4 * ROW;
        pen.globalAlpha = isCrowded && isLong ? 0.2 : 1;
        this.#drawEdge(pen, from, to, isControl, palette.edge);
      }
    }
  }

  #drawSelectedEdges(pen, palette) {
    const {selected} = this.page;
    if (selected === NONE) return;
    pen.lineWidth = 1.5 / Math.min(this.scale, 1);
    for (const [n, to] of this.layout.places) {
      for (const [source, isControl] of this.layout.sources[n]) {
        if (n !== selected && source !== selected) continue;
        this.#drawEdge(pen, this.layout.places.get(source), to, isControl, palette.accent);
      }
    }
  }

  // An edge that passes rows by bows out, so as not to hide behind the nodes in them.
  #drawEdge(pen, from, to, isControl, colour) {
    const [y0, y1] = [from.y + NODE_HEIGHT, to.y];
    const bow = y1 - y0 > ROW && Math.abs(to.x - from.x) < COLUMN / 2 ? NODE_WIDTH * 0.72 : 0;
    const pull = bow ? 4 : Math.min(Math.abs(y1 - y0) * 0.7, ROW);
    pen.strokeStyle = pen.fillStyle = colour;
    pen.setLineDash(isControl && this.scale > 0.3 ? [4, 3] : []);
    pen.beginPath();
    pen.moveTo(from.x + bow * 0.6, y0);
    pen.bezierCurveTo(
        from.x + bow * 0.88, y0 + pull, to.x + bow * 0.88, y1 - pull, to.x + bow * 0.6, y1);
    pen.stroke();
    pen.setLineDash([]);
    if (this.scale < 0.3) return;
    pen.beginPath();
    for (const [dx, dy] of [[0, 0], [-3.5, -5], [3.5, -5]])
      pen.lineTo(to.x + bow * 0.6 + dx, y1 + dy);
    pen.fill();
  }

  #drawNode(pen, n, {x, y}, moment, palette) {
    const {page} = this;
    const node = this.trace.nodes[n];
    const isLegible = this.scale > 0.35;
    const isMatch = page.search.nodes.has(n);
    const outline = n === page.selected || isMatch ? palette.accent :
        page.marksCritical && node.critical        ? palette.critical :
                                                     '';
    pen.globalAlpha = page.search.query && !isMatch ? 0.35 : 1;
    pen.fillStyle = node.runs ? palette[moment.statusOf(n)] : palette.box;
    pen.strokeStyle = outline || palette.edge;
    pen.lineWidth = outline ? Math.max(2.5, 1 / this.scale) : Math.max(1, 0.3 / this.scale);
    pen.beginPath();
    pen.roundRect(
        x - NODE_WIDTH / 2, y, NODE_WIDTH, NODE_HEIGHT,
        !isLegible    ? 0 :
            node.runs ? 5 :
                        16);
    pen.fill();
    pen.stroke();
    if (isLegible) this.#drawLabels(pen, n, x, y, palette);
    pen.globalAlpha = 1;
  }

  #drawLabels(pen, n, x, y, palette) {
    const fonts = [canvasFont(12, '600'), canvasFont(10)];
    if (!this.#labels.has(n)) {
      const {name, op, absorbed} = this.trace.nodes[n];
      const lines = [name, absorbed.length > 0 ? `${op}, ${absorbed.length} in one` : op];
      this.#labels.set(n, lines.map((line, i) => {
        pen.font = fonts[i];
        return shorten(pen, line, NODE_WIDTH - 8);
      }));
    }
    pen.fillStyle = palette.ink;
    this.#labels.get(n).forEach((line, i) => {
      pen.font = fonts[i];
      pen.fillText(line, x, y + 10.5 + 13 * i);
    });
  }

  // Rings the node that the event is about, and shows who woke it.
  #drawEvent(pen, moment, palette) {
    const {spans} = this.trace;
    const placeOf = (span) => this.layout.places.get(spans.node[span]);
    const place = placeOf(moment.span);
    if (!place) return;
    const pixel = 1 / Math.min(this.scale, 1);
    pen.strokeStyle = palette.ink;
    pen.lineWidth = 2 * pixel;
    pen.beginPath();
    pen.roundRect(
        place.x - NODE_WIDTH / 2 - 2 * pixel, place.y - 2 * pixel, NODE_WIDTH + 4 * pixel,
        NODE_HEIGHT + 4 * pixel, 7);
    pen.stroke();
    const waker = moment.kind === WAIT_ENDS && placeOf(spans.wokenBy[moment.span]);
    if (!waker || waker === place) return;
    const side = Math.sign(place.x - waker.x) * NODE_WIDTH / 2;
    drawArrow(
        pen, [waker.x + (side || NODE_WIDTH / 2), waker.y + NODE_HEIGHT / 2],
        [place.x - (side || -NODE_WIDTH / 2), place.y + NODE_HEIGHT / 2], palette.wake, 11 * pixel);
  }
}

function describeAbsorbed({absorbed}) {
  const MOST = 10;
  const lines = absorbed.slice(0, MOST).map((part) => `computes ${part}`);
  return absorbed.length > MOST ? [...lines, `and ${absorbed.length - MOST} more`] : lines;
}
