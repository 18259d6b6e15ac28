// The request as code. A key is read from the environment, so that the code is safe to share.

import { address } from "./api.js";
import { asJson, asPython } from "./literals.js";

/** The body is a here-document, which needs no escaping and has room for an image. */
export function curl(request, withKey) {
  return [
    `curl -sS '${address("/v1/chat/completions").replaceAll("'", "%27")}' \\`,
    ...(withKey ? ['  -H "Authorization: Bearer $OPENAI_API_KEY" \\'] : []),
    "  -H 'Content-Type: application/json' \\",
    "  --data-binary @- <<'JSON'",
    asJson(request),
    "JSON",
    "",
  ].join("\n");
}

export function python({ structured_outputs, ...standard }, withKey) {
  const fields = Object.entries({ ...standard, extra_body: structured_outputs && { structured_outputs } });
  const client = `client = OpenAI(base_url=${asPython(address("/v1"))}`;
  return [
    "from openai import OpenAI",
    "",
    withKey ? `${client})  # The key is in OPENAI_API_KEY.` : `${client}, api_key="none")`,
    "reply = client.chat.completions.create(",
    ...fields
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => `    ${name}=${asPython(value, "    ")},`),
    ")",
    "print(reply.choices[0].message.content)",
    "print(reply.structured_output)",
    "",
  ].join("\n");
}
