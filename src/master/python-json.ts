/** JSON as Python writes it, where `NaN` and `Infinity` may stand for numbers. `undefined` if it is not JSON. */
export function parsePythonJson(text: string): unknown {
  const strict = /NaN|Infinity/.test(text) ? withoutNonNumbers(text) : text;
  try {
    return JSON.parse(strict);
  } catch {
    return undefined;
  }
}

function withoutNonNumbers(text: string): string {
  let inString = false;
  return text.replace(/\\.|"|NaN|-?Infinity/g, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || token.startsWith("\\") ? token : "null";
  });
}
