// What the timeline shows, as rows. A row has `items` in order of time, with begin(item) and
// end(item); colour(item) and describe(item); and either span(item) or, for a chart, level(item).

const MOST_PARKED_ROWS = 12, MOST_CHART_ROWS = 8, MOST_ROWS_EACH = 4;

function timelineRows(trace) {
  return [criticalPathRow(trace), ...laneRows(trace), ...parkedRows(trace), ...chartRows(trace)];
}

// Deals items into rows in which none overlap. The last row takes all that fit nowhere else.
function separate(items, begin, end) {
  const rows = [];
  for (const item of items) {
    const free = rows.find((row) => end(row.at(-1)) <= begin(item));
    if (free || rows.length === MOST_ROWS_EACH)
      (free ?? rows.at(-1)).push(item);
    else
      rows.push([item]);
  }
  return rows;
}

function describeSpan(trace, span) {
  const {spans} = trace;
  const node = trace.nodeOf(span);
  const resource = trace.resources[spans.resource[span]];
  const waker = spans.wokenBy[span];
  return [
    node.name,
    [node.op, node.device, trace.stepOf(span)].filter(Boolean).join(', '),
    `ready for ${formatTime(spans.readyFor[span])}, then ran for ${formatTime(spans.ranFor[span])}`,
    trace.has(span, PARKED) && `parked for ${formatTime(spans.parkedFor[span])}`,
    resource && `on ${describeResource(resource)}`,
    waker !== NONE && `woken by ${trace.nodeOf(waker).name}`,
    trace.has(span, UNFINISHED) && 'still parked at the end',
    trace.has(span, FAILED) && 'failed',
    ...describeAbsorbed(node),
  ];
}

function criticalPathRow(trace) {
  const {span, activity, begin, end} = trace.path;
  return {
    group: 'path',
    label: 'critical path',
    items: Int32Array.from(span.keys()),
    begin: (i) => begin[i],
    end: (i) => end[i],
    span: (i) => span[i],
    colour: (i) => ACTIVITIES[activity[i]][0],
    describe: (i) =>
        [trace.nodeOf(span[i]).name,
         `${ACTIVITIES[activity[i]][1]} for ${formatTime(end[i] - begin[i])} of the critical path`],
  };
}

function spanRows(trace, spans, begin, end, tone, properties) {
  return separate(spans, begin, end)
      .map((items, depth) => ({
             ...properties,
             label: depth === 0 ? properties.label : '',
             items,
             begin,
             end,
             span: (s) => s,
             colour: (s) => trace.has(s, FAILED) || trace.has(s, UNFINISHED) ? 'failed' : tone,
             describe: (s) => describeSpan(trace, s),
           }));
}

function laneRows(trace) {
  const {begin, end, lane} = trace.spans;
  return rowsByValue(lane, trace.lanes.length)
      .flatMap(
          (spans, l) => spanRows(
              trace, spans, (s) => begin[s], (s) => end[s], 'running',
              {group: 'running', label: trace.lanes[l], lane: l}));
}

// For the nodes that waited longest.
function parkedRows(trace) {
  const {end, done} = trace.spans;
  const nodes = [...new Set(trace.waits.map((waits) => waits.node))].slice(0, MOST_PARKED_ROWS);
  return nodes.flatMap(
      (node) => spanRows(
          trace,
          trace.spansOfNode[node]
              .filter((s) => trace.has(s, PARKED))
              .sort((a, b) => end[a] - end[b]),
          (s) => end[s], (s) => done[s], 'parked',
          {group: 'parked', label: trace.nodes[node].name}));
}

// How full the busiest resources were.
function chartRows(trace) {
  const {time, size, waiters} = trace.states;
  const charted =
      trace.resources.map((resource, r) => ({resource, states: trace.statesOfResource[r]}))
          .filter(({resource, states}) => resource.kind !== 'variable' && states.length > 0)
          .sort((a, b) => b.states.length - a.states.length);
  return charted.slice(0, MOST_CHART_ROWS).map(({resource, states}) => {
    const most = states.reduce((peak, s) => Math.max(peak, size[s]), 1);
    return {
      group: 'contents',
      label: resource.name,
      items: Int32Array.from(states.keys()),
      begin: (i) => time[states[i]],
      end: (i) => time[states[i + 1]] ?? trace.end,
      level: (i) => size[states[i]] / most,
      colour: () => 'element',
      describe: (i) =>
          [describeResource(resource),
           `holds ${size[states[i]]}, with ${formatCount(waiters[states[i]], 'waiter')}`],
    };
  });
}
