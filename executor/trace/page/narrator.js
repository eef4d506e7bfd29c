// Says in one sentence what has just happened.

class Narrator {
  constructor(trace) {
    this.trace = trace;
  }

  // Returns [tone, ...words], where a word is a string or an element.
  tell(moment) {
    const {kind, subject} = moment;
    if (moment.position === this.trace.stallAt) return this.#tellStall();
    switch (kind) {
      case STEP_BEGINS:
        return this.#tellStep(subject, 'outside', ' begins');
      case SPAN_BEGINS:
        return this.#tellBeginning(subject);
      case SPAN_ENDS:
        return this.#tellEnd(subject);
      case WAIT_ENDS:
        return this.#tellWaking(subject);
      case STATE_CHANGES:
        return this.#tellChange(subject);
      case STEP_ENDS:
        return this.#tellStepEnd(subject);
      default:
        return this.#introduce();
    }
  }

  #introduce() {
    const {steps, spans, begin, end} = this.trace;
    if (spans.node.length === 0) return ['outside', 'No node ran while this trace was recorded.'];
    return [
      'outside',
      `${formatCount(steps.plan.length, 'step')} ran ${formatCount(spans.node.length, 'node')} in `,
      `${formatTime(end - begin)}. `,
      begin > 0 && `The ${formatTime(begin)} before them were dropped to save memory. `,
      'Press Space to play, → for one event, or ? for help.'
    ];
  }

  #tellStall() {
    const {stall} = this.trace;
    const listed = stall.slice(0, 3).flatMap((s, i) => [i > 0 && ', ', this.#name(s), this.#on(s)]);
    return [
      'failed', 'Nothing ever wakes ', ...listed,
      stall.length > 3 && ` and ${stall.length - 3} more`, '. Press ← to see why.'
    ];
  }

  #tellStep(step, tone, what) {
    const {steps, plans} = this.trace;
    const title = plans[steps.plan[step]];
    return [
      tone, element('b', '', `Step ${steps.number[step]}`), title && ` (${title})`, what, '.'
    ];
  }

  #tellStepEnd(step) {
    const error = this.trace.steps.error[step];
    const after = ` after ${formatTime(this.trace.steps.length[step])}`;
    return error ? this.#tellStep(step, 'failed', ` ends with ${error}${after}`) :
                   this.#tellStep(step, 'done', ` ends${after}`);
  }

  #tellBeginning(span) {
    const {spans, lanes} = this.trace;
    return [
      'running', ...this.#subject(span), ` starts on ${lanes[spans.lane[span]]}`,
      spans.readyFor[span] > 0 && `, ${formatTime(spans.readyFor[span])} after it became ready`, '.'
    ];
  }

  #tellEnd(span) {
    const {trace} = this;
    if (trace.has(span, PARKED)) {
      return [
        'parked', ...this.#subject(span), ' parks', this.#on(span),
        `, which frees ${trace.lanes[trace.spans.lane[span]]} for other work.`
      ];
    }
    const failed = trace.has(span, FAILED);
    return [
      failed ? 'failed' : 'done', ...this.#subject(span), failed ? ' fails' : ' is done',
      ` after ${formatTime(trace.spans.ranFor[span])}.`
    ];
  }

  #tellWaking(span) {
    const {spans} = this.trace;
    const failed = this.trace.has(span, FAILED);
    const waker = spans.wokenBy[span];
    const wait = `${formatTime(spans.parkedFor[span])}${this.#on(span)}`;
    if (waker !== NONE) {
      return [
        failed ? 'failed' : 'parked', ...this.#subject(waker), ' wakes ', this.#name(span),
        failed && ' with an error', `, which was parked for ${wait}.`
      ];
    }
    return [
      failed ? 'failed' : 'parked', ...this.#subject(span),
      failed ? ' gives up' : ' is woken from outside the graph', ` after ${wait}.`
    ];
  }

  #tellChange(state) {
    const {states, resources, statesOfResource} = this.trace;
    const resource = resources[states.resource[state]];
    const history = statesOfResource[states.resource[state]];
    const before = history[countWhile(history.length, (i) => history[i] < state) - 1];
    const span = states.span[state];
    const waiters = states.waiters[state];
    const who = span === NONE ? ['Something outside the graph'] : this.#subject(span);
    return [
      'element', ...who, ` ${this.#deed(before, state)} `,
      element('b', '', describeResource(resource)), `: ${this.#contents(resource, state)}`,
      waiters > 0 && `, with ${formatCount(waiters, 'waiter')}`, '.'
    ];
  }

  // What took a resource from one state to the next. `before` is undefined for its first.
  #deed(before, state) {
    const {states, resources} = this.trace;
    const {kind} = resources[states.resource[state]];
    const change = (column) => column[state] - (column[before] ?? 0);
    if (change(states.closed) > 0) return 'closes';
    if (change(states.waiters) > 0) return 'must wait for';
    if (kind === 'variable') return 'sets';
    if (kind === 'mutex' && change(states.size) !== 0)
      return states.size[state] ? 'locks' : 'releases';
    if (kind === 'mutex' && change(states.holder) !== 0) return 'hands on';
    if (change(states.size) !== 0) return change(states.size) > 0 ? 'adds to' : 'takes from';
    return change(states.waiters) < 0 ? 'ends a wait at' : 'changes';
  }

  #contents(resource, state) {
    const {size, holder} = this.trace.states;
    if (resource.kind === 'mutex') {
      return size[state] === 0 ? 'it is free' : `${describeClient(holder[state])} holds it`;
    }
    if (resource.kind === 'variable')
      return `it is now ${this.trace.itemsOf(state)[0]?.label ?? 'empty'}`;
    return size[state] === 0 ? 'it is empty' : `it holds ${formatCount(size[state], 'element')}`;
  }

  #name(span) {
    return element('b', '', this.trace.nodeOf(span).name);
  }

  #subject(span) {
    const details = [this.trace.nodeOf(span).op, this.trace.stepOf(span)].filter(Boolean);
    return [this.#name(span), ` (${details.join(', ')})`];
  }

  #on(span) {
    const resource = this.trace.resources[this.trace.spans.resource[span]];
    return resource ? ` on ${describeResource(resource)}` : '';
  }
}

const describeClient = (stepNumber) => stepNumber === 0 ? 'the host' : `step ${stepNumber}`;
