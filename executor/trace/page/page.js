// Joins the views to the player, and both to the controls and the keyboard.

class Page {
  selected = NONE;  // A node.
  #drawIsDue = false;

  constructor(data) {
    this.trace = new Trace(data);
    this.player = new Player(this.trace, () => this.#follow());
    this.narrator = new Narrator(this.trace);
    this.search = new Search(this.trace);
    showLosses(this, byId('losses'));
    this.#connectControls();
    this.graph = new GraphView(this, byId('graph'));
    this.timeline = new TimelineView(this, byId('timeline'));
    this.resources = new ResourcesView(this, byId('resources'));
    addEventListener('keydown', (event) => this.#onKey(event));
    addEventListener('resize', () => this.redraw());
    matchMedia('(prefers-color-scheme: dark)').onchange = () => this.redraw();
    this.player.goTo(this.trace.stallAt ?? -1);
  }

  get marksCritical() {
    return byId('mark').checked;
  }

  select(node) {
    this.selected = node;
    this.graph.reveal(node, true);
    this.redraw();
  }

  // Goes to the last event before the span's wait ends.
  showWait(span) {
    const {spans, stall, stallAt} = this.trace;
    this.player.pause();
    this.player.goTo(stall.includes(span) ? stallAt : spans.doneAt[span] - 1);
    this.timeline.frame(spans.end[span], spans.done[span]);
    this.select(spans.node[span]);
  }

  // However often it is called, draws once, when the current handler returns.
  redraw() {
    if (!this.#drawIsDue) queueMicrotask(() => this.#draw());
    this.#drawIsDue = true;
  }

  #follow() {
    const {moment} = this.player;
    this.timeline.reveal(moment.time);
    this.graph.reveal(this.trace.spans.node[moment.span], false);
    this.redraw();
  }

  #draw() {
    this.#drawIsDue = false;
    const {moment, playing, speed} = this.player;
    const [tone, ...words] = this.narrator.tell(moment);
    const narration = byId('narration');
    narration.className = tone;
    narration.replaceChildren(...words.filter(Boolean));
    narration.title = narration.textContent;
    byId('play').textContent = playing ? 'Pause' : 'Play';
    byId('speed').value = speed;
    byId('scrub').value = moment.position;
    byId('clock').value = formatTime(moment.time, 5);
    byId('matches').value = this.search.query && `${this.search.count} found`;
    const palette = new Palette();
    this.graph.draw(moment, palette);
    this.timeline.draw(moment, palette);
    this.resources.draw(moment);
  }

  #connectControls() {
    const {player} = this;
    const keysOfButtons = {
      first: 'Home',
      back: 'ArrowLeft',
      play: ' ',
      forward: 'ArrowRight',
      last: 'End',
      'show-help': '?',
    };
    for (const [id, key] of Object.entries(keysOfButtons))
      byId(id).onclick = () => this.#commands(false)[key]();
    byId('speed').append(
        ...SPEEDS.map((speed) => new Option(`${formatCount(speed, 'event')}/s`, speed)));
    byId('speed').onchange = ({target}) => player.speed = Number(target.value);
    byId('scrub').max = player.lastPosition;
    byId('scrub').oninput = ({target}) => player.goTo(Number(target.value));
    byId('search').oninput = ({target}) => {
      this.search.set(target.value);
      this.redraw();
    };
    // A button that kept the focus after a click would take Space for itself.
    addEventListener('click', ({target, detail}) => detail > 0 && target.closest('button')?.blur());
  }

  #onKey(event) {
    const {target, key} = event;
    const isTyping = target === byId('search') && key !== 'Enter' && key !== 'Escape';
    const presses = (key === ' ' || key === 'Enter') && target.matches('button, select, #mark');
    if (event.ctrlKey || event.metaKey || event.altKey || isTyping || presses || byId('help').open)
      return;
    const command = this.#commands(event.shiftKey)[key.length === 1 ? key.toLowerCase() : key];
    if (!command) return;
    event.preventDefault();
    command();
    this.redraw();
  }

  // By key. The help in page.html lists them.
  #commands(shifted) {
    const {player, trace} = this;
    const isNotable = (kind, subject) => kind === WAIT_ENDS || kind === STATE_CHANGES ||
        (kind === SPAN_ENDS && trace.has(subject, PARKED));
    const isSelected = (kind, subject) =>
        kind === SPAN_BEGINS && trace.spans.node[subject] === this.selected;
    const shiftSpeed = (by) => player.speed =
        SPEEDS[SPEEDS.indexOf(player.speed) + by] ?? player.speed;
    return {
      ' ': () => player.playing ? player.pause() : player.play(),
      ArrowLeft: () => player.step(-1, shifted ? isNotable : undefined),
      ArrowRight: () => player.step(1, shifted ? isNotable : undefined),
      ',': () => this.selected !== NONE && player.step(-1, isSelected),
      '.': () => this.selected !== NONE && player.step(1, isSelected),
      Home: () => player.goTo(-1),
      End: () => player.goTo(player.lastPosition),
      ArrowUp: () => shiftSpeed(1),
      ArrowDown: () => shiftSpeed(-1),
      w: () => this.#showWorstWait(),
      c: () => byId('mark').click(),
      '+': () => this.timeline.zoom(2),
      '=': () => this.timeline.zoom(2),
      '-': () => this.timeline.zoom(1 / 2),
      ']': () => this.graph.zoom(1.5),
      '[': () => this.graph.zoom(1 / 1.5),
      0: () => [this.graph, this.timeline].forEach((view) => view.showAll()),
      '/': () => byId('search').select(),
      Enter: () => this.#showNextMatch(),
      Escape: () => this.#clear(),
      '?': () => byId('help').showModal(),
    };
  }

  #showWorstWait() {
    const {stall, waits, spans} = this.trace;
    const candidates = stall.length > 0 ? stall : waits.map(({longest}) => longest);
    if (candidates.length === 0) return;
    this.showWait(candidates.reduce((a, b) => spans.parkedFor[b] > spans.parkedFor[a] ? b : a));
  }

  #showNextMatch() {
    const {node, state} = this.search.next();
    if (node !== undefined) this.select(node);
    if (state !== undefined) this.player.goTo(this.trace.states.at[state]);
    byId('search').blur();  // So that the other keys work.
  }

  #clear() {
    byId('search').value = '';
    byId('search').blur();
    this.search.set('');
    this.selected = NONE;
  }
}
