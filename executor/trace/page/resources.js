// A card for each resource, with what is in it and who waits for it.

const MOST_CARDS = 60, MOST_SLOTS = 16;

class ResourcesView {
  #cards = new Map();  // By resource: its element, and what that shows.
  #query;

  constructor(page, pane) {
    Object.assign(this, {page, pane, trace: page.trace});
  }

  draw(moment) {
    if (this.#query !== this.page.search.query) this.#makeCards();
    const changed =
        moment.kind === STATE_CHANGES ? this.trace.states.resource[moment.subject] : NONE;
    for (const [resource, card] of this.#cards) {
      const state = moment.stateOf(resource);
      const parked = moment.parked.filter((s) => this.trace.spans.resource[s] === resource);
      const key = [state, parked.length, parked[0]].join();
      if (card.key !== key)
        card.element.replaceChildren(...this.#contents(resource, state, parked));
      card.key = key;
      card.element.classList.toggle('changed', resource === changed);
    }
  }

  // Those that the search finds, if it finds any. Variables go last: a model may have hundreds.
  #makeCards() {
    const {search} = this.page;
    const {resources, states, statesOfResource} = this.trace;
    this.#query = search.query;
    const isVariable = (r) => resources[r].kind === 'variable';
    const wanted = [...(search.resources.size > 0 ? search.resources : resources.keys())].sort(
        (a, b) => isVariable(a) - isVariable(b));
    this.#cards = new Map(wanted.slice(0, MOST_CARDS).map((r) => {
      const isWide = statesOfResource[r].some((s) => states.size[s] > 6 * states.shards[s]);
      const card = element('div', isWide ? 'card wide' : 'card');
      card.title =
          `${describeResource(resources[r])} ${resources[r].device}\nClick for its next change`;
      card.onclick = () => this.page.player.step(
          1, (kind, state) => kind === STATE_CHANGES && states.resource[state] === r);
      return [r, {element: card}];
    }));
    const note = wanted.length > MOST_CARDS ?
        `Search to see the other ${wanted.length - MOST_CARDS}.` :
        wanted.length === 0 && 'These steps changed no resource and waited for none.';
    this.pane.replaceChildren(...[...this.#cards.values()].map((card) => card.element));
    if (note) this.pane.append(element('div', 'note', note));
  }

  #contents(r, state, parked) {
    const {states, resources} = this.trace;
    const {kind, name} = resources[r];
    const heading = (summary) => element(
        'h3', '', element('span', '', name), element('small', '', kind),
        element('small', '', summary));
    if (state === NONE) return [heading(''), slotRow('not used yet', [])];
    if (kind === 'variable')
      return [heading(''), slotRow('', this.trace.itemsOf(state).map(itemSlot))];
    const waiters = this.#waiters(state, parked);
    if (kind === 'mutex') {
      const holder = slot('running', describeClient(states.holder[state]));
      return [
        heading(''), states.size[state] > 0 ? slotRow('held by', [holder]) : slotRow('free', []),
        waiters
      ];
    }
    const capacity = states.capacity[state] * states.shards[state];
    const summary = `${states.closed[state] ? 'closed, ' : ''}${states.size[state]}${
        capacity ? ` of ${capacity}` : ''}`;
    return [heading(summary), ...this.#shelves(state), waiters];
  }

  // A row of slots for each shard.
  #shelves(state) {
    const {shards, capacity, size} = this.trace.states;
    const items = this.trace.itemsOf(state);
    const unlisted = size[state] - items.length;
    const rows = Array.from({length: Math.min(shards[state], MOST_SLOTS)}, (_, shard) => {
      const slots = items.filter((item) => item.shard === shard).map(itemSlot);
      const free =
          unlisted > 0 ? 0 : clamp(capacity[state] - slots.length, 0, MOST_SLOTS - slots.length);
      slots.push(...Array.from({length: free}, () => slot('free', '')));
      return slotRow(shards[state] > 1 ? `shard ${shard}` : slots.length === 0 && 'empty', slots);
    });
    if (unlisted > 0) rows.at(-1).append(element('small', '', `+${unlisted} more`));
    return rows;
  }

  // In their order, each with the name of its node if that is known.
  #waiters(state, parked) {
    const {states, steps, spans} = this.trace;
    const slots = states.waiting[state].map((number) => {
      const span = parked.find((s) => steps.number[spans.step[s]] === number);
      return slot(
          'parked',
          describeClient(number) + (span === undefined ? '' : `: ${this.trace.nodeOf(span).name}`));
    });
    const unlisted = states.waiters[state] - slots.length;
    if (unlisted > 0) slots.push(element('small', '', `+${unlisted} more`));
    return slotRow(slots.length > 0 ? 'waiters' : 'no waiter', slots);
  }
}

function slot(className, label, title = label) {
  return Object.assign(element('span', `slot ${className}`, label), {title});
}

function itemSlot({label, missing}) {
  return missing === 0 ?
      slot('element', label) :
      slot('partial', label, `${label}: ${formatCount(missing, 'component')} yet to come`);
}

const slotRow = (label, slots) =>
    element('div', 'slots', label && element('small', '', label), ...slots);
