import type { DropletRequest } from "digitalocean-js";
import { type CloudError, ConfigError, type LaunchRequest } from "../kit/index.js";
import type { Account } from "./account.js";
import { dnsNameToCreate, dnsTags } from "./dns.js";
import { resolve } from "./resolve.js";
import type { DigitalOceanSettings } from "./settings.js";
import { labelTags } from "./tags.js";

export async function launch(account: Account, request: LaunchRequest<DigitalOceanSettings>): Promise<string> {
  const { spec, labels, loginKeyId, userdata, intent, signal } = request;
  const { image, size, region, keyIds, found } = await resolve(account, spec, signal);
  if (!image || !size || !region || found.problems.length > 0) throw new ConfigError(found.problems);
  const { tags, backups_enabled, ipv6, monitoring, private_networking, vpc_uuid } = spec.settings;
  const body: DropletRequest & { vpc_uuid?: string } = {
    name: spec.name,
    size: size.slug,
    image: image.slug || image.id,
    region: region.slug,
    ssh_keys: loginKeyId ? [...keyIds, loginKeyId] : keyIds,
    tags: [...tags, ...labelTags(labels), ...dnsTags(dnsNameToCreate(spec))],
    backups: backups_enabled,
    ipv6,
    monitoring,
    private_networking,
    vpc_uuid,
  };
  request.announce("requesting", "requesting instance", JSON.parse(JSON.stringify(body)));
  const patience = (error: CloudError): number | undefined =>
    loginKeyId && /invalid key identifiers/i.test(error.message) ? account.consistencyMs : undefined;
  const { id } = await account.call({ signal, patience, intent }, ({ droplets }) =>
    droplets.createNewDroplet({ ...body, user_data: userdata }),
  );
  return `${id}`;
}
