// A module of its own, so that a provider with plain keys never loads the clients of STS and SSO.
export { fromInstanceMetadata, fromNodeProviderChain, fromTemporaryCredentials } from "@aws-sdk/credential-providers";
