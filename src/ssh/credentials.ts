import type { AnyAuthMethod, AuthHandlerMiddleware, ParsedKey } from "ssh2";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import type { PrivateKeys } from "./private-keys.js";
import { type Hop, nameOf } from "./route.js";

export interface Credentials {
  keys: { path: string; key: ParsedKey }[];
  /** Why candidate keys that exist could not be used. */
  passedOver: string[];
  agent?: string;
  password?: string;
}

export async function credentialsFor(hop: Hop, privateKeys: PrivateKeys): Promise<Credentials> {
  const agent = (hop.agent && process.env.SSH_AUTH_SOCK) || undefined;
  const found: Credentials = { keys: [], passedOver: [], agent, password: hop.password };
  for (const { path, setting } of hop.keyFiles) {
    if (found.keys.some((known) => known.path === path)) continue;
    try {
      found.keys.push({ path, key: await privateKeys.load(path, hop.passphrase) });
    } catch (error) {
      if (setting) throw error;
      if (codeOf(error) !== "key-file-missing") found.passedOver.push(messageOf(error));
    }
  }
  if (found.keys.length > 0 || agent || hop.password !== undefined) return found;
  const settings = hop.isGateway ? "the gateway's key or password" : "key_filename, password or ssh_agent: true";
  const what = hop.host ? ` to ${nameOf(hop)}` : "";
  throw new SalternError("ssh-no-login", [`There is no way to log in${what}.`, ...found.passedOver].join(" "), {
    fix: `Set ${settings}.`,
  });
}

interface Offer {
  /** The protocol's name for it. */
  method: string;
  /** For messages. */
  what: string;
  request: AnyAuthMethod;
}

/** One user's login: offers each credential in turn, and can then say what was refused. */
export class Login {
  readonly username: string;
  readonly #hop: Hop;
  readonly #left: Offer[];
  readonly #tried: Offer[] = [];
  readonly #notes: string[];
  #allowed: string[] | undefined;

  constructor(hop: Hop, username: string, { keys, agent, password, passedOver }: Credentials) {
    this.username = username;
    this.#hop = hop;
    this.#notes = [...passedOver];
    this.#left = keys.map(({ path, key }) => ({
      method: "publickey",
      what: `the key ${path}`,
      request: { type: "publickey", username, key },
    }));
    if (agent) {
      this.#left.push({ method: "publickey", what: "the agent's keys", request: { type: "agent", username, agent } });
    }
    if (password !== undefined) this.#offerPassword(password);
  }

  readonly next: AuthHandlerMiddleware = (allowed, _partial, send) => {
    this.#allowed = allowed ?? this.#allowed;
    // A password is sent only to a server that has said that it takes one.
    if (!this.#allowed && this.#left[0] && this.#left[0].method !== "publickey") {
      return send({ type: "none", username: this.username });
    }
    const index = this.#left.findIndex(({ method }) => this.#allowed?.includes(method) ?? true);
    const [offer] = index < 0 ? [] : this.#left.splice(index, 1);
    if (offer) this.#tried.push(offer);
    return send(offer?.request ?? (false as never));
  };

  note(text: string): void {
    this.#notes.push(text);
  }

  refusal(): SalternError {
    const refused = [...new Set(this.#tried.map(({ what }) => what))];
    const who = `for ${this.username}`;
    const takes = `It takes: ${this.#allowed?.join(", ") || "nothing"}.`;
    const error = (code: string, what: string, fix: string): SalternError =>
      new SalternError(code, [`The SSH server at ${nameOf(this.#hop)} ${what}`, ...this.#notes].join(" "), { fix });
    if (this.#tried.some(({ method }) => method !== "publickey")) {
      const fix = "Check the login name and the password, and that this user may log in with a password.";
      return error("ssh-password-refused", `refused ${refused.join(" and ")} ${who}.`, fix);
    }
    if (refused.length > 0 && this.#allowed?.includes("publickey") !== false) {
      const fix = "Check the login name, and that the public key is in that user's authorized_keys.";
      return error("ssh-key-refused", `refused ${refused.join(" and ")} ${who}.`, fix);
    }
    return error("ssh-method-refused", `wants another kind of login ${who}. ${takes}`, "Set a login of that kind.");
  }

  #offerPassword(password: string): void {
    const { username } = this;
    let answered = false;
    const interactive: AnyAuthMethod = {
      type: "keyboard-interactive",
      username,
      prompt: (_name, _instructions, _language, prompts, finish) => {
        const answers = prompts.map(({ prompt, echo }) => {
          if (answered || echo) {
            this.note(`It also asked ${JSON.stringify(prompt.trim())}, which saltern cannot answer.`);
            return "";
          }
          answered = true;
          return password;
        });
        finish(answers);
      },
    };
    this.#left.push(
      { method: "password", what: "the password", request: { type: "password", username, password } },
      { method: "keyboard-interactive", what: "the password", request: interactive },
    );
  }
}
