// The parts of digitalocean-js that are used. Its entry would bring in every service.
export { instance } from "digitalocean-js/src/lib/axios-instance.js";
export { ActionService } from "digitalocean-js/src/lib/services/actions/actions.service.js";
export { DomainService } from "digitalocean-js/src/lib/services/domain/domain.service.js";
export { DomainRecordService } from "digitalocean-js/src/lib/services/domain/domain-record.service.js";
export { DropletService } from "digitalocean-js/src/lib/services/droplet/droplet.service.js";
export { ImageService } from "digitalocean-js/src/lib/services/image/image.service.js";
export { RegionService } from "digitalocean-js/src/lib/services/region/region.service.js";
export { SizeService } from "digitalocean-js/src/lib/services/size/size.service.js";
export { SshService } from "digitalocean-js/src/lib/services/ssh/ssh.service.js";
