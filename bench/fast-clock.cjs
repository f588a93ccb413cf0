// Loaded before the command, whose timers and stopwatch then run BENCH_SPEED times as fast, like those of a fake cloud.
const speed = Number(process.env.BENCH_SPEED);
const [now, later] = [performance.now.bind(performance), setTimeout];

performance.now = () => now() * speed;
globalThis.setTimeout = (act, ms = 0, ...args) => later(act, ms / speed, ...args);
