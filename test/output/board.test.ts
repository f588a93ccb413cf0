import { expect, test } from "vitest";
import { Board } from "../../src/output/board.js";
import { painter } from "../../src/output/text.js";

const frame = (board, size = { columns: 80, rows: 24 }) => board.frame(size, 12_300, painter(false)).split("\n");

function boardOf(names) {
  const board = new Board();
  board.note({ type: "run-started", jid: "1", operation: "create", machines: names }, 0);
  return board;
}

function work(board, machine, lines, display = true) {
  board.note({ type: "machine-started", machine }, 0);
  board.note({ type: "step-started", machine, step: "bootstrap" }, 0);
  board.note({ type: "output", machine, lines, display }, 0);
}

test("a machine's line has its step, its time and the script's latest line", () => {
  const board = boardOf(["web1", "web2", "db"]);
  work(board, "web1", ["first", "\x1b[31mlatest\tline"]);
  work(board, "web2", ["not to be shown"], false);
  expect(frame(board)).toEqual([
    "web1  bootstrap          12.3s  latest line",
    "web2  bootstrap          12.3s",
    "db    waiting",
    "2 running, 1 waiting",
  ]);
});

test("200 machines fit 80 by 24, with the running and the failed in view and their names told apart", () => {
  const names = Array.from({ length: 200 }, (_, index) => `production-frontend-eu-west-1-web-${index}`);
  const board = boardOf(names);
  for (const name of names.slice(190)) work(board, name, ["x".repeat(500)]);
  board.note({ type: "machine-finished", machine: names[100], ok: false, outcome: "rolled-back", summary: "No." }, 0);
  const lines = frame(board);
  expect(lines.length).toBeLessThan(24);
  expect(Math.max(...lines.map((line) => line.length))).toBe(79);
  expect(lines.filter((line) => /web-19\d +bootstrap|web-100 +rolled-back/.test(line))).toHaveLength(11);
  expect(lines.at(-1)).toBe("10 running, 1 failed, 189 waiting (179 not shown)");
});
