// Words and elements. Names and keys reach the document only as text nodes, through element().

const byId = (id) => document.getElementById(id);

// Each child is an element or a string; empty ones are left out.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function formatTime(nanoseconds, digits = 3) {
  const [size, unit] = timeUnit(nanoseconds);
  return `${Number((nanoseconds / size).toPrecision(digits))} ${unit}`;
}

function timeUnit(nanoseconds) {
  const units = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']];
  return units.find(([size]) => nanoseconds >= size) ?? [1, 'ns'];
}

const formatCount = (count, noun) =>
    `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

const describeResource = (resource) => `${resource.kind} “${resource.name}”`;

// Shows `lines` by the pointer, or hides the tooltip if there are none.
function showTooltip(lines, event) {
  const tooltip = byId('tooltip');
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => element('div', '', line)));
  tooltip.style.left = '0';  // So that it is measured at its full width.
  const place = (at, size, room) =>
      `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  tooltip.style.top = place(event.clientY, tooltip.offsetHeight, innerHeight);
  tooltip.style.left = place(event.clientX, tooltip.offsetWidth, innerWidth);
}
