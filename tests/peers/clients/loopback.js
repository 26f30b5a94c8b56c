// Imported first by every client whose defaults are public hosts.
import assert from "node:assert/strict";

// Each of these, left unset, is a public host.
for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL", "E2B_DOMAIN"]) {
  assert.match(
    process.env[name] ?? "",
    /^((http:\/\/)?127\.0\.0\.1|localhost)\b/,
    `${name} must be loopback`,
  );
}
assert.equal(process.env.OPENAI_AGENTS_DISABLE_TRACING, "1");

export const { SERVER_URL, SERVER_TOKEN } = process.env;
export const headers = { Authorization: `Bearer ${SERVER_TOKEN}` };
