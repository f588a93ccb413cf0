import { labelPairs, labelsFrom, type StoredLabels } from "../kit/index.js";

export const OWN_PREFIX = "saltern-";
/** What Hetzner takes as a label's value, and as its key after any `domain/`. */
export const LABEL_TEXT = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;

type HetznerLabels = Record<string, string>;

/** A value that Hetzner would refuse is written in hex, over as many numbered labels as it needs. */
export function encodeLabels(labels: StoredLabels): HetznerLabels {
  const pairs = labelPairs(labels).flatMap(([key, value]) => {
    if (LABEL_TEXT.test(value)) return [[OWN_PREFIX + key, value]];
    const pieces =
      Buffer.from(value)
        .toString("hex")
        .match(/.{1,62}/g) ?? [];
    return pieces.map((piece, number) => [`${OWN_PREFIX}${key}.hex${number}`, piece]);
  });
  return Object.fromEntries(pairs);
}

export function decodeLabels(labels: HetznerLabels): StoredLabels {
  return labelsFrom((key) => {
    let hex = "";
    for (let number = 0; labels[`${OWN_PREFIX}${key}.hex${number}`]; number++) {
      hex += labels[`${OWN_PREFIX}${key}.hex${number}`];
    }
    return labels[OWN_PREFIX + key] ?? Buffer.from(hex, "hex").toString();
  });
}

export const withoutOwn = (labels: HetznerLabels): HetznerLabels =>
  Object.fromEntries(Object.entries(labels).filter(([key]) => !key.startsWith(OWN_PREFIX)));
