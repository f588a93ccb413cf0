const NOTHING = Buffer.alloc(0);

/** Splits a stream at marks, wherever its chunks happen to end. */
export class MarkReader {
  #held: Buffer = NOTHING;
  #mark: Buffer | undefined;
  #onText: (text: Buffer) => void = () => {};
  #onMark: (value: string) => void = () => {};
  #valueLength = 0;

  /** Text goes to `onText` until `mark`, and the `valueLength` bytes after it, have come. Then `onMark` says what next. */
  until(mark: string, onText: (text: Buffer) => void, onMark: (value: string) => void, valueLength = 0): void {
    [this.#mark, this.#onText, this.#onMark, this.#valueLength] = [Buffer.from(mark), onText, onMark, valueLength];
  }

  /** All further text goes to `onText`. */
  rest(onText: (text: Buffer) => void): void {
    [this.#mark, this.#onText] = [undefined, onText];
  }

  write(chunk: Buffer): void {
    let data = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    this.#held = NOTHING;
    for (let mark = this.#mark; mark; mark = this.#mark) {
      const found = data.indexOf(mark);
      const start = found >= 0 ? found : partialAtEnd(data, mark);
      const end = start + mark.length + this.#valueLength;
      if (start > 0) this.#onText(data.subarray(0, start));
      if (end > data.length) {
        this.#held = data.subarray(start);
        return;
      }
      this.rest(() => {});
      this.#onMark(data.toString("latin1", start + mark.length, end));
      data = data.subarray(end);
    }
    if (data.length > 0) this.#onText(data);
  }

  /** The stream is over, so what looked like the start of a mark was text. */
  flush(): void {
    if (this.#held.length > 0) this.#onText(this.#held);
    this.#held = NOTHING;
  }
}

function partialAtEnd(data: Buffer, mark: Buffer): number {
  for (let start = Math.max(0, data.length - mark.length + 1); start < data.length; start++) {
    if (data[start] === mark[0] && data.subarray(start).equals(mark.subarray(0, data.length - start))) return start;
  }
  return data.length;
}

/** The last `limit` bytes of a stream. */
export class Tail {
  /** How many bytes the stream has had in all. */
  total = 0;
  readonly #limit: number;
  #chunks: Buffer[] = [];
  #size = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  add(chunk: Buffer): void {
    this.total += chunk.length;
    this.#size += chunk.length;
    this.#chunks.push(chunk);
    while (this.#size - (this.#chunks[0]?.length ?? 0) >= this.#limit) this.#size -= this.#chunks.shift()?.length ?? 0;
  }

  toString(): string {
    return Buffer.concat(this.#chunks).subarray(-this.#limit).toString();
  }
}
