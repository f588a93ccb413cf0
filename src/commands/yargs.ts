// A module of its own, so that the build can keep it from the runs that show no help.
export { default as yargs } from "yargs";
