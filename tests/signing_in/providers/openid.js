// The `oidc-provider` package, with one client. Whoever the cookie `user` names is logged in, and consents.
import { generateKeyPairSync } from "node:crypto";
import { listen, serve, visitor } from "./serving.js";

// It warns at each start that it keeps its data in memory.
console.warn = () => {};
const { default: Provider } = await import("oidc-provider");

const [gateway, secret] = process.argv.slice(2);
const { server, base } = await listen();
const settings = { lifetime: 3600, withheld: [] };
const report = { faults: [], secrets: [secret], requests: [] };
const grants = [];

const provider = new Provider(base, {
  clients: [
    {
      client_id: "hookledger",
      client_secret: secret,
      grant_types: ["authorization_code", "refresh_token", "client_credentials"],
      redirect_uris: [`${gateway}/auth/oidc/staff/callback`, `${gateway}/auth/connect/default/app/callback`],
    },
  ],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for the provider's own cookies"] },
  scopes: ["openid", "offline_access", "hooks:write"],
  claims: { profile: ["name"] },
  findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, name: `Name of ${id}` }) }),
  features: { devInteractions: { enabled: false }, clientCredentials: { enabled: true }, revocation: { enabled: true } },
  pkce: { required: () => true },
  // A refresh token that is used twice ends the whole grant.
  rotateRefreshToken: true,
  clockTolerance: 0,
  ttl: {
    AccessToken: () => settings.lifetime,
    ClientCredentials: () => settings.lifetime,
    ...Object.fromEntries(["Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, 3600])),
  },
  // Its own page would fetch a font from elsewhere.
  renderError: (context, error) => void (context.body = error),
});

provider.on("server_error", (_, error) => report.faults.push(error.stack));
provider.use(async (context, next) => {
  await next();
  if (context.path !== "/token") return;
  report.requests.push(context.oidc.params.grant_type);
  report.secrets.push(...["access_token", "refresh_token", "id_token"].flatMap((name) => context.body[name] ?? []));
});

async function interact(request, response) {
  const [{ params }, accountId] = [await provider.interactionDetails(request, response), visitor(request)];
  if (accountId === "nobody") return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  settings.withheld.forEach((scope) => grant.rejectOIDCScope(scope));
  grants.push(grant);
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const commands = {
  report: () => report,
  set: (changed) => Object.assign(settings, changed),
  withdraw: () => Promise.all(grants.splice(0).map((grant) => grant.destroy())),
  // Null for a token that is no longer good.
  inspect: async (token) => {
    const found = await Promise.all(["AccessToken", "ClientCredentials", "RefreshToken"].map((kind) => provider[kind].find(token)));
    return found.filter(Boolean).map(({ accountId = null, scope }) => ({ account: accountId, scope }))[0];
  },
};

const callback = provider.callback();
serve(server, commands, (request, response) =>
  (request.url.startsWith("/interaction/") ? interact : callback)(request, response),
);
