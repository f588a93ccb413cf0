// The request buckets that AWS publishes for EC2: a size, and a refill each second.
function bucketOf({ action, params }) {
  if (/^(Run|Start)Instances$/.test(action)) return [action, 5, 2];
  if (/^(Create|Delete)Tags$/.test(action)) return [action, 100, 10];
  if (/^(TerminateInstances|CreateVolume|DeleteVolume)$/.test(action)) return [action, 100, 5];
  if (!/^(Describe|Get)/.test(action)) return [action, 50, 5];
  const narrowed = Object.keys(params).some((key) => key !== "Action" && key !== "Version");
  return narrowed ? [action, 100, 20] : [`${action}, unfiltered`, 50, 10];
}

/** Gives a function that says whether a request may pass, and counts it if so. `speed` hastens its clock. */
export function publishedLimits(speed = 1) {
  const buckets = new Map();
  return (request) => {
    const [name, size, perSecond] = bucketOf(request);
    const [key, now] = [`${request.region} ${name}`, performance.now() * speed];
    const { tokens, at } = buckets.get(key) ?? { tokens: size, at: now };
    const left = Math.min(size, tokens + ((now - at) / 1000) * perSecond);
    buckets.set(key, { tokens: left >= 1 ? left - 1 : left, at: now });
    return left >= 1;
  };
}
