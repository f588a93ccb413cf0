// The quick build: the bundle, without types or notices.
import { bundle } from "./bundle.mjs";

await bundle();
