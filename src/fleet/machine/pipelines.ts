import type { Step } from "./step.js";
import { bootstrap } from "./steps/bootstrap.js";
import { claim } from "./steps/claim.js";
import { clear } from "./steps/clear.js";
import { connect } from "./steps/connect.js";
import { announceCreated, create } from "./steps/create.js";
import { finish } from "./steps/finish.js";
import { followUps } from "./steps/follow-ups.js";
import { inspect } from "./steps/inspect.js";
import { preseed } from "./steps/preseed.js";
import { reconfigure } from "./steps/reconfigure.js";
import { record } from "./steps/record.js";
import { recover } from "./steps/recover.js";
import { relabel } from "./steps/relabel.js";
import { restart, verifyInPlace } from "./steps/repair.js";
import { retire, retireFirst } from "./steps/retire.js";
import { upload } from "./steps/upload.js";
import { verify } from "./steps/verify.js";
import { verifyAgain } from "./steps/verify-again.js";
import { wake } from "./steps/wake.js";

// The life of a machine. Each step runs only if it is needed: an installed minion that passes verification skips the install.

const INSTALL = [preseed, upload, bootstrap];
const UPDATE = [relabel, recover, reconfigure];
const DEPLOY = [inspect, ...UPDATE, verifyInPlace, restart, ...INSTALL, verify, followUps];

/** A cloud machine that is to be made, or that an earlier run began. */
export const CLOUD: Step[] = [
  clear,
  record,
  retireFirst,
  create,
  connect,
  ...DEPLOY,
  retire,
  verifyAgain,
  finish,
  announceCreated,
];

/** An existing host, whether or not it is a minion yet. */
export const HOST: Step[] = [wake, claim, connect, ...DEPLOY, finish];

/** A cloud machine that exists. */
export const EXISTING: Step[] = [claim, ...UPDATE, verifyAgain, followUps, retire, finish];

/** A machine that the command leaves out, but that one of its machines requires. */
export const REQUIRED: Step[] = [verifyAgain, followUps, finish];

export const VERIFY: Step[] = [verifyAgain];
