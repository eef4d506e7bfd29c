// "Where the time went": the stall if there is one, the critical path, and the waits.

const MOST_LOSSES = 30;

function showLosses(page, pane) {
  pane.append(...stallSection(page), ...criticalPathSection(page), ...waitsSection(page));
}

// A button with a bar behind it that fills `share` of it.
function lossButton(tone, label, amount, share, onclick) {
  const button =
      element('button', `loss ${tone}`, element('span', '', label), element('span', '', amount));
  button.style.setProperty('--share', `${100 * share}%`);
  return Object.assign(button, {onclick, title: label});
}

function describeWait(trace, node, resource) {
  const place = resource === NONE ? '' : ` on ${describeResource(trace.resources[resource])}`;
  return trace.nodes[node].name + place;
}

function stallSection(page) {
  const {trace} = page;
  const {node, resource, parkedFor} = trace.spans;
  if (trace.stall.length === 0) return [];
  return [
    element('h3', '', 'Never woken'),
    ...trace.stall.slice(0, MOST_LOSSES)
        .map(
            (s) => lossButton(
                'failed', describeWait(trace, node[s], resource[s]), formatTime(parkedFor[s]), 1,
                () => page.showWait(s)))
  ];
}

function criticalPathSection(page) {
  const {trace} = page;
  const total = trace.pathTime.reduce((a, b) => a + b);
  const bar = element('div', 'bar'), legend = element('div', 'legend');
  ACTIVITIES.forEach(([tone, words], activity) => {
    const time = trace.pathTime[activity];
    if (time === 0) return;
    bar.appendChild(element('span', tone)).style.flex = time / total;
    legend.append(element('span', tone, `${words} ${Math.round(100 * time / total)}%`));
  });
  const mark = Object.assign(
      element('input'), {id: 'mark', type: 'checkbox', onchange: () => page.redraw()});

  const running = new Map();
  trace.path.span.forEach((span, i) => {
    if (ACTIVITIES[trace.path.activity[i]][0] !== 'running') return;
    const node = trace.spans.node[span];
    running.set(node, (running.get(node) ?? 0) + trace.path.end[i] - trace.path.begin[i]);
  });
  const dearest =
      [...running].sort((a, b) => b[1] - a[1]).slice(0, trace.waits.length > 0 ? 3 : 12);
  return [
    element(
        'h3', '', `Critical path: ${formatTime(total)}`, element('label', 'note', mark, 'mark it')),
    bar,
    legend,
    ...dearest.map(
        ([node, time]) => lossButton(
            'running', trace.nodes[node].name, formatTime(time), time / total,
            () => page.select(node))),
  ];
}

function waitsSection(page) {
  const {trace} = page;
  const buttons =
      trace.waits.slice(0, MOST_LOSSES)
          .map(
              ({node, resource, count, total, longest}) => lossButton(
                  'parked', describeWait(trace, node, resource), `${formatTime(total)} (${count})`,
                  total / trace.waits[0].total, () => page.showWait(longest)));
  const hint = buttons.length > 0 ? 'total (waits)' : 'no node parked';
  return [element('h3', '', 'Time lost to waiting', element('small', '', hint)), ...buttons];
}
