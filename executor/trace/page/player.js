// The place in the trace, and the ways to move it. Playing gives each event the same time, since a
// trace mixes nodes of nanoseconds with waits of seconds.

const SPEEDS = [1, 2, 5, 20, 100, 1000, 10000, 100000];  // Events a second.

class Player {
  #frame = 0;  // The pending animation frame, while playing.

  constructor(trace, onMove) {
    Object.assign(this, {trace, onMove, speed: 5});
    this.moment = new Moment(trace, -1, trace.begin);
    this.lastPosition = trace.events.count - 1;
  }

  get position() {
    return this.moment.position;
  }
  get playing() {
    return this.#frame !== 0;
  }

  goTo(position, time) {
    const at = clamp(position, -1, this.lastPosition);
    this.moment =
        new Moment(this.trace, at, time ?? this.trace.events.time[at] ?? this.trace.begin);
    this.onMove();
  }

  goToTime(time) {
    const {events, begin, end} = this.trace;
    const within = clamp(time, begin, end);
    this.goTo(countWhile(events.count, (e) => events.time[e] <= within) - 1, within);
  }

  // Moves in `direction`, 1 or -1, to the nearest event for which `wanted(kind, subject)` holds.
  step(direction, wanted = () => true) {
    this.pause();
    const {kind, subject} = this.trace.events;
    let at = this.position + direction;
    while (at >= 0 && at < this.lastPosition && !wanted(kind[at], subject[at])) at += direction;
    this.goTo(at);
  }

  play() {
    if (this.position === this.lastPosition) this.goTo(-1);
    let due = 1;  // Events.
    let before;
    const advance = (now) => {
      due += Math.min(now - (before ?? now), 250) / 1000 * this.speed;
      before = now;
      this.#frame = requestAnimationFrame(advance);
      if (due < 1) return;
      this.goTo(this.position + Math.floor(due));
      due %= 1;
      if (this.position === this.lastPosition) this.pause();
    };
    this.#frame = requestAnimationFrame(advance);
    this.onMove();
  }

  pause() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    this.onMove();
  }
}
