// The timeline. A row draws at most one item for each pixel, so its cost does not grow with the
// trace.

const GUTTER = 128, AXIS = 20, GROUP_GAP = 6;

class TimelineView {
  #scrolled = 0;

  constructor(page, canvas) {
    Object.assign(this, {page, canvas, trace: page.trace, rows: timelineRows(page.trace)});
    this.showAll();
    followMouse(canvas, this, () => page.redraw());
  }

  showAll() {
    this.#show(this.trace.begin, Infinity);
  }

  // Dragging along the axis scrubs.
  drag(dx, dy, [, fromY], [x]) {
    if (fromY < AXIS) return this.page.player.goToTime(this.#timeAt(x));
    this.#show(this.begin - dx / this.#plotWidth * this.length, this.length);
    this.#scrolled -= dy;
  }

  zoom(factor, x) {
    const time = x === undefined ? this.page.player.moment.time : this.#timeAt(Math.max(x, GUTTER));
    const length = Math.max(this.length / factor, 50);
    this.#show(time - (time - this.begin) * length / this.length, length);
  }

  click(x, y) {
    const [row, item] = this.#itemAt(x, y);
    if (item !== undefined && row.span) this.page.select(this.trace.spans.node[row.span(item)]);
    if (x >= GUTTER) this.page.player.goToTime(this.#timeAt(x));
  }

  describe(x, y) {
    const [row, item] = this.#itemAt(x, y);
    return x < GUTTER ? row?.label && [row.label] : item !== undefined && row.describe(item);
  }

  // Pans to the time if it is out of sight.
  reveal(time) {
    if (time < this.begin || time > this.begin + this.length)
      this.#show(time - this.length / 4, this.length);
  }

  // Shows this stretch with some room around it.
  frame(begin, end) {
    const length = Math.max(end - begin, 100);
    this.#show(begin - length / 2, 2 * length);
  }

  draw(moment, palette) {
    const {clientWidth: width, clientHeight: height} = this.canvas;
    const pen = freshPen(this.canvas, width, height);
    const overflow = this.#placeRows(height);
    const rows = this.rows.filter((row) => row.y + this.rowHeight > AXIS && row.y < height);
    this.#drawLabels(pen, rows, palette);
    pen.save();
    pen.beginPath();
    pen.rect(GUTTER, 0, this.#plotWidth, height);
    pen.clip();
    const parked = rows.flatMap((row) => this.#drawRow(pen, row, palette));
    this.#drawWakeUps(pen, parked, moment, palette);
    pen.restore();
    this.#drawAxis(pen, width, palette);
    pen.fillStyle = palette.accent;
    const x = this.#xOf(moment.time);
    if (x >= GUTTER) {
      pen.fillRect(x - 0.75, AXIS, 1.5, height);
      pen.fillRect(x - 4, AXIS - 5, 8, 5);
    }
    if (overflow > 0) {  // A scroll bar's thumb.
      const shrink = (height - AXIS) / (height - AXIS + overflow);
      pen.fillStyle = palette.edge;
      pen.fillRect(width - 6, AXIS + this.#scrolled * shrink, 4, (height - AXIS) * shrink);
    }
  }

  get #plotWidth() {
    return Math.max(1, this.canvas.clientWidth - GUTTER - 10);
  }
  #xOf(time) {
    return GUTTER + (time - this.begin) / this.length * this.#plotWidth;
  }
  #timeAt(x) {
    return this.begin + (x - GUTTER) / this.#plotWidth * this.length;
  }

  #show(begin, length) {
    this.length = Math.min(length, Math.max(1, this.trace.end - this.trace.begin));
    this.begin = clamp(begin, this.trace.begin, this.trace.end - this.length);
  }

  // Returns by how much the rows are too tall.
  #placeRows(height) {
    const room = height - AXIS - 4 * GROUP_GAP;
    this.rowHeight = clamp(Math.floor(room / this.rows.length), 13, 26);
    const overflow = this.rows.length * this.rowHeight - room;
    this.#scrolled = clamp(this.#scrolled, 0, overflow);
    let y = AXIS - this.#scrolled - GROUP_GAP / 2;
    this.rows.forEach((row, r) => {
      if (row.group !== this.rows[r - 1]?.group) y += GROUP_GAP;
      row.y = y;
      y += this.rowHeight;
    });
    return overflow;
  }

  // The position in the row of the first item that ends at or after `time`.
  #firstFrom(row, time) {
    return countWhile(row.items.length, (i) => row.end(row.items[i]) < time);
  }

  #itemAt(x, y) {
    const row =
        y < AXIS ? undefined : this.rows.find((row) => row.y <= y && y < row.y + this.rowHeight);
    const item = row?.items[this.#firstFrom(row, this.#timeAt(x - 1))];
    return [row, item !== undefined && row.begin(item) <= this.#timeAt(x + 1) ? item : undefined];
  }

  #drawLabels(pen, rows, palette) {
    pen.font = canvasFont(Math.min(11, this.rowHeight - 3));
    pen.textAlign = 'right';
    for (const row of rows) {
      pen.fillStyle = palette.box;
      pen.fillRect(GUTTER, row.y, this.#plotWidth, this.rowHeight - 1);
      pen.fillStyle = row.group === 'path' ? palette.critical : palette.ink;
      pen.fillText(shorten(pen, row.label, GUTTER - 30), GUTTER - 6, row.y + this.rowHeight / 2);
    }
    pen.textAlign = 'center';
    for (const [group, colour] of [
             ['running', 'running'], ['parked', 'parked'], ['contents', 'element']]) {
      const members = rows.filter((row) => row.group === group);
      if (members.length === 0) continue;
      const height = members.length * this.rowHeight - 1;
      pen.save();
      pen.translate(6, members[0].y);
      pen.fillStyle = palette[colour];
      pen.fillRect(0, 0, 14, height);
      pen.rotate(-Math.PI / 2);
      pen.fillStyle = palette.ink;
      if (pen.measureText(group).width < height) pen.fillText(group, -height / 2, 7);
      pen.restore();
    }
    pen.textAlign = 'left';
  }

  // Returns [span, row] for each wait that was wide enough to tell from the others.
  #drawRow(pen, row, palette) {
    const waits = [];
    const right = GUTTER + this.#plotWidth;
    for (let i = this.#firstFrom(row, this.begin); i < row.items.length;) {
      const item = row.items[i];
      const x = Math.max(this.#xOf(row.begin(item)), GUTTER - 1);
      if (x > right) break;
      const width = Math.max(Math.min(this.#xOf(row.end(item)), right) - x, 1);
      this.#drawItem(pen, row, item, x, width, palette);
      if (row.group === 'parked' && width > 8) waits.push([item, row]);
      i = Math.max(i + 1, this.#firstFrom(row, this.#timeAt(x + width)));
    }
    return waits;
  }

  #drawItem(pen, row, item, x, width, palette) {
    const {page, trace} = this;
    const height = this.rowHeight - 1;
    pen.fillStyle = palette[row.colour(item)];
    if (row.level) return pen.fillRect(x, row.y + height, width, -height * row.level(item));
    const span = row.span(item);
    const node = trace.spans.node[span];
    const isPicked = node === page.selected || page.search.nodes.has(node);
    pen.globalAlpha = page.search.query && !isPicked ? 0.25 : 1;
    pen.fillRect(x, row.y, width > 3 ? width - 1 : width, height);
    if (isPicked || (page.marksCritical && row.group === 'running' && trace.spans.critical[span])) {
      pen.fillStyle = isPicked ? palette.accent : palette.critical;
      pen.fillRect(x, row.y + height - 3, width, 3);
    }
    if (width > 30) {
      const isNamed = row.group !== 'parked' && row.colour(item) !== 'outside';
      const label = isNamed ? trace.nodes[node].name : formatTime(row.end(item) - row.begin(item));
      pen.fillStyle = palette.ink;
      const shown = shorten(pen, label, width - 6);
      if (isNamed || shown === label) pen.fillText(shown, x + 3, row.y + height / 2 + 0.5);
    }
    pen.globalAlpha = 1;
  }

  // An arrow from the waker's lane to the end of each wait, unless they would be a thicket.
  #drawWakeUps(pen, waits, moment, palette) {
    const MOST = 30;
    const {wokenBy, lane, done} = this.trace.spans;
    for (const [span, row] of waits) {
      const isNow = moment.kind === WAIT_ENDS && span === moment.span;
      if (wokenBy[span] === NONE || (waits.length > MOST && !isNow)) continue;
      const from = this.rows.find((candidate) => candidate.lane === lane[wokenBy[span]]);
      const x = this.#xOf(done[span]);
      pen.globalAlpha = isNow ? 1 : 0.5;
      drawArrow(
          pen, [x, from.y + this.rowHeight / 2], [x, row.y + this.rowHeight / 2], palette.wake,
          isNow ? 8 : 5);
    }
  }

  #drawAxis(pen, width, palette) {
    pen.fillStyle = palette.pane;
    pen.fillRect(0, 0, width, AXIS);
    pen.fillStyle = palette.muted;
    pen.font = canvasFont(10);
    const least = Math.max(1, this.length * 90 / this.#plotWidth);
    const power = 10 ** Math.floor(Math.log10(least));
    const interval = power * [1, 2, 5, 10].find((multiple) => power * multiple >= least);
    const end = this.begin + this.length;
    for (let time = Math.ceil(this.begin / interval) * interval; time <= end; time += interval) {
      pen.fillRect(this.#xOf(time), 4, 1, AXIS - 4);
      const [label, x] = [formatTime(time, 12), this.#xOf(time) + 4];
      if (x + pen.measureText(label).width < width) pen.fillText(label, x, 9);
    }
  }
}
