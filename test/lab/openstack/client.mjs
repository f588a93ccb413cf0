/** Logs in to the project of the user's own name. Gives a function for one call: `call("compute", "GET", "/servers")`. */
export async function clientFor(authUrl, name, password) {
  const domain = { id: "default" };
  const identity = { methods: ["password"], password: { user: { name, password, domain } } };
  const reply = await fetch(`${authUrl}/auth/tokens`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ auth: { identity, scope: { project: { name, domain } } } }),
  });
  const { token } = await reply.json();
  async function call(service, method, path, body) {
    const root = token.catalog.find(({ type }) => type === service).endpoints[0].url;
    const isData = Buffer.isBuffer(body);
    const headers = {
      connection: "close",
      "content-type": isData ? "application/octet-stream" : "application/json",
      "x-auth-token": reply.headers.get("x-subject-token"),
      "x-openstack-nova-api-version": "2.52",
    };
    const answer = await fetch(root + path, { method, headers, body: isData ? body : JSON.stringify(body) });
    const text = await answer.text();
    if (!answer.ok) throw new Error(`${method} ${root}${path}: ${answer.status} ${text}`);
    return text && JSON.parse(text);
  }
  return Object.assign(call, { userId: token.user.id, projectId: token.project.id });
}
