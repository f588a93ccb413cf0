import { spend } from "./session.js";
import { Undefined, type Value } from "./values.js";

export class Scope {
  readonly own = new Map<string, Value>();
  constructor(private readonly parent?: Scope) {
    spend(4);
  }

  get(name: string): Value {
    for (let scope: Scope | undefined = this; scope; scope = scope.parent) {
      spend(0.5);
      const value = scope.own.get(name);
      if (value !== undefined) return value;
    }
    return new Undefined(`"${name}" is undefined.`);
  }

  set(name: string, value: Value): void {
    spend(1);
    this.own.set(name, value);
  }
}
