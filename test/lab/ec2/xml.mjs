// As much XML as it takes to read and edit moto's replies.
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

export function fields(xml, name) {
  const found = [...xml.matchAll(new RegExp(`<${name}>([^<]*)</${name}>`, "g"))];
  return found.map(([, text]) => text.replace(/&(amp|lt|gt|quot|apos);/g, (_, entity) => ENTITIES[entity]));
}

export const field = (xml, name) => fields(xml, name)[0];

/** Replaces each outermost `<item>` with what `edit` makes of it. */
export function editItems(xml, edit) {
  let [depth, start, edited] = [0, 0, ""];
  for (const { 0: tag, index } of xml.matchAll(/<\/?item>/g)) {
    if (tag === "<item>" && depth++ === 0) {
      edited += xml.slice(start, index);
      start = index;
    } else if (tag === "</item>" && --depth === 0) {
      edited += edit(xml.slice(start, index + tag.length));
      start = index + tag.length;
    }
  }
  return edited + xml.slice(start);
}

export function items(xml) {
  const found = [];
  editItems(xml, (item) => found.push(item));
  return found;
}

export function success(action, body) {
  return { status: 200, xml: `<${action}Response><requestId>lab-request</requestId>${body}</${action}Response>` };
}

export function refusal(code, message = "The lab was told to refuse this.", status = 400) {
  const error = `<Error><Code>${code}</Code><Message>${message}</Message></Error>`;
  return { status, xml: `<Response><Errors>${error}</Errors><RequestID>lab-request</RequestID></Response>` };
}
