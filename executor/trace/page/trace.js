// The recorded trace, as ../page.cc writes it: see ../trace.h for the meaning of each field.
// Spans, steps and states are tables of columns, so `spans.begin[s]` is when span s began.

const NONE = -1;
const NEVER = 2 ** 31 - 1;                     // As the position of an event.
const PARKED = 1, UNFINISHED = 2, FAILED = 4;  // A span's flags.

// Kinds of event. Each refers to a step, a span or a state.
const STEP_BEGINS = 0, SPAN_BEGINS = 1, SPAN_ENDS = 2, WAIT_ENDS = 3, STATE_CHANGES = 4,
      STEP_ENDS = 5;

// The colour of each TraceAnalysis::Activity, and its name.
const ACTIVITIES = [
  ['running', 'running'],
  ['ready', 'ready'],
  ['parked', 'parked'],
  ['outside', 'between steps'],
];

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// How many of 0 .. count - 1 pass `test`, given that those come first.
function countWhile(count, test) {
  let low = 0;
  for (let high = count; low < high;) {
    const middle = (low + high) >>> 1;
    if (test(middle))
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

function runningSums(differences) {
  let sum = 0;
  return new Float64Array(differences).map((difference) => sum += difference);
}

// For each value below `count`, the rows in which `column` has it.
function rowsByValue(column, count) {
  const rows = Array.from({length: count}, () => []);
  column.forEach((value, row) => rows[value]?.push(row));
  return rows;
}

class Trace {
  constructor(data) {
    Object.assign(this, data);
    const {spans, steps, states, path} = this;
    spans.begin = runningSums(spans.begin);
    spans.end = spans.begin.map((begin, s) => begin + spans.ranFor[s]);
    spans.done = spans.end.map((end, s) => end + spans.parkedFor[s]);
    steps.begin = runningSums(steps.begin);
    steps.end = steps.begin.map((begin, s) => begin + steps.length[s]);
    states.time = runningSums(states.time);
    path.begin = runningSums(path.begin);
    const pathEnd = path.begin[0] + this.pathTime.reduce((a, b) => a + b);
    path.end = path.begin.map((_, i) => path.begin[i + 1] ?? pathEnd);

    this.plans = this.plans.map((title) => title.replace(/^a (step to|call of) /, ''));
    this.spansOfNode = rowsByValue(spans.node, this.nodes.length);
    this.stepsOfPlan = rowsByValue(steps.plan, this.plans.length);
    this.statesOfResource = rowsByValue(states.resource, this.resources.length);
    this.#describeNodes();
    this.#orderEvents();
    this.stallAt = this.#findStall();
  }

  has(span, flag) {
    return (this.spans.flags[span] & flag) !== 0;
  }
  nodeOf(span) {
    return this.nodes[this.spans.node[span]];
  }

  // "step 7", or nothing for a span whose step began before the trace.
  stepOf(span) {
    const step = this.spans.step[span];
    return step === NONE ? '' : `step ${this.steps.number[step]}`;
  }

  // The items of a state, each as {label, shard, missing}.
  itemsOf(state) {
    return this.states.items[state].map((item) => {
      const [label, shard = 0, missing = 0] = Array.isArray(item) ? item : [item];
      return {label, shard, missing};
    });
  }

  #describeNodes() {
    const {spans, path} = this;
    this.nodes.forEach((node, n) => {
      Object.assign(node, {ranFor: 0, parkedFor: 0, resource: NONE, critical: false});
      for (const s of this.spansOfNode[n]) {
        node.ranFor += spans.ranFor[s];
        node.parkedFor += spans.parkedFor[s];
        if (spans.resource[s] !== NONE) node.resource = spans.resource[s];
      }
    });
    spans.critical = new Uint8Array(spans.node.length);
    for (const s of path.span) {
      spans.critical[s] = 1;
      this.nodeOf(s).critical = true;
    }
  }

  // The last event at which the stall's spans are all parked, or undefined if there is no stall.
  // Ending a wait from outside first takes it off its resource's list, so such changes go after.
  #findStall() {
    const {stall, spans, states, events} = this;
    if (stall.length === 0) return undefined;
    let at = stall.reduce((first, s) => Math.min(first, spans.doneAt[s]), events.count) - 1;
    const isOver = stall.some((s) => !this.has(s, UNFINISHED));
    while (isOver && events.kind[at] === STATE_CHANGES && states.span[events.subject[at]] === NONE)
      --at;
    return at;
  }

  // Puts all that happened in one order, which also settles ties in time. Each table gets columns
  // such as `beginAt` with the positions of its events.
  #orderEvents() {
    const {spans, steps, states} = this;
    const positions = (column) => new Int32Array(column.length).fill(NEVER);
    const positionsByKind = [
      steps.beginAt = positions(steps.begin),
      spans.beginAt = positions(spans.begin),
      spans.endAt = positions(spans.begin),
      spans.doneAt = positions(spans.begin),
      states.at = positions(states.time),
      steps.endAt = positions(steps.begin),
    ];
    const times = [], kinds = [], subjects = [];
    const add = (time, kind, subject) => {
      times.push(time);
      kinds.push(kind);
      subjects.push(subject);
    };
    steps.begin.forEach((time, s) => add(time, STEP_BEGINS, s));
    spans.begin.forEach((time, s) => {
      add(time, SPAN_BEGINS, s);
      add(spans.end[s], SPAN_ENDS, s);
      if (this.has(s, PARKED) && !this.has(s, UNFINISHED)) add(spans.done[s], WAIT_ENDS, s);
    });
    states.time.forEach((time, s) => add(time, STATE_CHANGES, s));
    steps.end.forEach((time, s) => steps.ended[s] && add(time, STEP_ENDS, s));

    // An array's sort is stable, and quick on long rising stretches such as these.
    const order = new Int32Array(times.map((_, e) => e).sort((a, b) => times[a] - times[b]));
    this.events = {
      count: order.length,
      time: new Float64Array(order).map((e) => times[e]),
      kind: order.map((e) => kinds[e]),
      subject: order.map((e) => subjects[e]),
    };
    order.forEach((e, position) => positionsByKind[kinds[e]][subjects[e]] = position);
    this.parkedSpans = [];
    spans.endAt.forEach((position, s) => {
      if (this.has(s, PARKED))
        this.parkedSpans.push(s);
      else
        spans.doneAt[s] = position;
    });
  }
}
