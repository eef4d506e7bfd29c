// How everything stands just after one event.

class Moment {
  // `position` is the event's, or -1 for the start. `time` may lie between it and the next.
  constructor(trace, position, time) {
    Object.assign(this, {trace, position, time});
    const {spans, events} = trace;
    this.kind = events.kind[position];
    this.subject = events.subject[position];
    this.parked =
        trace.parkedSpans.filter((s) => spans.endAt[s] <= position && position < spans.doneAt[s]);
    this.parkedNodes = new Set(this.parked.map((s) => spans.node[s]));
    this.latestStep = trace.stepsOfPlan.map((steps) => this.#latest(steps, trace.steps.beginAt));
  }

  // The span that the event is about, or NONE.
  get span() {
    if (this.kind === STATE_CHANGES) return this.trace.states.span[this.subject];
    return [SPAN_BEGINS, SPAN_ENDS, WAIT_ENDS].includes(this.kind) ? this.subject : NONE;
  }

  // The resource's current row in the states, or NONE before its first.
  stateOf(resource) {
    return this.#latest(this.trace.statesOfResource[resource], this.trace.states.at);
  }

  // One of the legend's words. Of several steps in one plan, the busiest decides, then the latest.
  statusOf(node) {
    const {spans, steps, spansOfNode, nodes} = this.trace;
    const turns = spansOfNode[node];
    const begun = countWhile(turns.length, (i) => spans.beginAt[turns[i]] <= this.position);
    const last = turns[begun - 1], next = turns[begun];
    // Turns that overlap need a thread each.
    const recent = turns.slice(Math.max(0, begun - this.trace.lanes.length), begun);
    if (recent.some((s) => this.position < spans.endAt[s])) return 'running';
    if (this.parkedNodes.has(node)) return 'parked';
    if (next !== undefined && this.#isReady(next)) return 'ready';
    if (last === undefined) return 'waiting';
    const step = this.latestStep[nodes[node].plan];
    const isStale = step !== NONE && spans.beginAt[last] < steps.beginAt[step];
    return isStale ? 'waiting' : this.trace.has(last, FAILED) ? 'failed' : 'done';
  }

  #isReady(span) {
    const {spans, steps} = this.trace;
    const hasBegun = spans.step[span] === NONE || steps.beginAt[spans.step[span]] <= this.position;
    return hasBegun && spans.begin[span] - spans.readyFor[span] <= this.time;
  }

  #latest(rows, positions) {
    return rows[countWhile(rows.length, (i) => positions[rows[i]] <= this.position) - 1] ?? NONE;
  }
}
