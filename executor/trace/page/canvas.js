// What the graph and the timeline share: a sharp canvas, the page's colours, and the mouse.

class Palette {
  constructor() {
    const style = getComputedStyle(document.body);
    const names = [
      'pane', 'box', 'line', 'edge', 'ink', 'muted', 'accent', 'critical', 'waiting', 'ready',
      'running', 'parked', 'done', 'failed', 'outside', 'element', 'wake'
    ];
    for (const name of names) this[name] = style.getPropertyValue(`--${name}`);
  }
}

const canvasFont = (size, weight = '') => `${weight} ${size}px system-ui, sans-serif`;

// Gives `canvas` the device's pixels for that size, and returns a cleared pen that counts CSS's.
function freshPen(canvas, width, height) {
  canvas.width = Math.max(1, Math.round(width * devicePixelRatio));
  canvas.height = Math.max(1, Math.round(height * devicePixelRatio));
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = 'middle';
  return pen;
}

// `text`, cut to fit `width` in the pen's font. A path such as "a/b/c" keeps its end, where names
// differ most, unless `keepsStart`.
function shorten(pen, text, width, keepsStart = !text.includes('/')) {
  if (pen.measureText(text).width <= width) return text;
  const cut = (length) =>
      keepsStart ? `${text.slice(0, length)}…` : `…${text.slice(text.length - length)}`;
  const fitting =
      countWhile(Math.min(text.length, 200), (n) => pen.measureText(cut(n)).width <= width);
  if (fitting <= 1) return '';
  return keepsStart ? cut(fitting - 1) : cut(fitting - 1).replace(/^…[^/]*(?=\/.)/, '…');
}

// A curved arrow between two points, each [x, y].
function drawArrow(pen, [x0, y0], [x1, y1], colour, size) {
  const bend = [(x0 + x1) / 2 + (y1 - y0) / 6, (y0 + y1) / 2 - (x1 - x0) / 6];
  const angle = Math.atan2(y1 - bend[1], x1 - bend[0]);
  pen.strokeStyle = pen.fillStyle = colour;
  pen.lineWidth = size / 4;
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.quadraticCurveTo(...bend, x1, y1);
  pen.stroke();
  pen.beginPath();
  pen.moveTo(x1, y1);
  for (const side of [-0.45, 0.45]) {
    pen.lineTo(x1 - size * Math.cos(angle + side), y1 - size * Math.sin(angle + side));
  }
  pen.fill();
}

// Turns the mouse into calls on `view`: drag(dx, dy, from, to), zoom(factor, x, y), click(x, y),
// showAll() and describe(x, y), which returns the lines of a tooltip. Then calls `redraw`.
function followMouse(canvas, view, redraw) {
  const SLACK = 4;  // Pixels that a click may move.
  const pointOf = (event) => [event.offsetX, event.offsetY];
  const on = (type, handle) => canvas.addEventListener(type, handle, {passive: false});
  let press;
  on('pointerdown', (event) => {
    press = {from: pointOf(event), last: pointOf(event), dragged: false};
    if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
  });
  on('pointermove', (event) => {
    const [x, y] = pointOf(event);
    showTooltip(press ? null : view.describe(x, y), event);
    if (!press) return;
    press.dragged ||= Math.hypot(x - press.from[0], y - press.from[1]) > SLACK;
    if (!press.dragged) return;
    view.drag(x - press.last[0], y - press.last[1], press.from, [x, y]);
    press.last = [x, y];
    redraw();
  });
  on('pointerup', (event) => {
    if (press && !press.dragged) view.click(...pointOf(event));
    press = undefined;
    redraw();
  });
  on('pointercancel', () => press = undefined);
  on('pointerleave', () => showTooltip(null));
  on('dblclick', () => {
    view.showAll();
    redraw();
  });
  on('wheel', (event) => {
    event.preventDefault();
    const pixels =
        event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * 30;
    view.zoom(Math.exp(-pixels / (event.ctrlKey ? 100 : 400)), ...pointOf(event));
    redraw();
  });
}
