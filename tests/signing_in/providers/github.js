// A stand-in for GitHub. Its REST replies are held to the published description; its pages follow the documentation.
import { createHash, verify } from "node:crypto";
import { text } from "node:stream/consumers";
import { describedReply } from "./description.js";
import { account, accounts, announce, apps, attempt, install, installations } from "./github-world.js";
import { makeApp, secret, secrets, send } from "./github-world.js";
import { listen, serve, visitor } from "./serving.js";

const { server, base } = await listen();
const [manifestCodes, signInCodes, userTokens] = [new Map(), new Map(), new Map()];
// `faults` are the stand-in's own, and what a client did that it should not have.
const report = { faults: [], secrets, pages: 0, redelivered: [], limited: 0 };
const settings = { webhookFirst: true, webhookSecret: true, isDown: false, refusals: {}, limit: 5000, slowDownAt: -1 };
const allowance = { reset: 0, remaining: 0, used: 0, notBefore: 0 };
const NOT_FOUND = [404, { message: "Not Found" }];

function take(codes, code) {
  const found = codes.get(code);
  codes.delete(code);
  return found;
}

function appOf(token = "") {
  const parts = token.split(".");
  if (parts.length !== 3) return undefined;
  const [header, claims] = parts.slice(0, 2).map((part) => JSON.parse(Buffer.from(part, "base64url")));
  const [app, now] = [apps.get(Number(claims.iss)), Date.now() / 1000];
  const isTimely = claims.iat <= now && now < claims.exp && claims.exp <= now + 600;
  const isSigned = () => verify("sha256", `${parts[0]}.${parts[1]}`, app.publicKey, Buffer.from(parts[2], "base64url"));
  return app && header.alg === "RS256" && isTimely && isSigned() ? app : undefined;
}

// The limit's hour is two seconds here.
function overLimit(response) {
  if (Date.now() < allowance.notBefore) report.faults.push("asked again sooner than it was told to");
  if (Date.now() >= allowance.reset * 1000) {
    Object.assign(allowance, { reset: Math.ceil(Date.now() / 1000) + 2, remaining: settings.limit });
  }
  const isSpent = allowance.remaining-- <= 0;
  response.setHeader("x-ratelimit-limit", settings.limit).setHeader("x-ratelimit-reset", allowance.reset);
  response.setHeader("x-ratelimit-remaining", Math.max(allowance.remaining, 0));
  if (isSpent) report.faults.push("used up the rate limit");
  if (isSpent) return [403, { message: "API rate limit exceeded" }];
  if (allowance.used++ !== settings.slowDownAt) return undefined;
  [allowance.notBefore, report.limited] = [Date.now() + 1000, report.limited + 1];
  response.setHeader("retry-after", 1);
  return [429, { message: "You have exceeded a secondary rate limit" }];
}

const pageSize = (query) => Math.min(Number(query.get("per_page") ?? 30), 100);
const integration = (app) => ({ id: app.id, slug: `app-${app.id}`, html_url: `${base}/apps/app-${app.id}` });
const live = (app) =>
  [...installations.values()].filter((own) => !own.isDeleted && own.installation.app_id === app.id).map((own) => own.installation);

const asApp = {
  "GET /app": ({ app }) => [200, integration(app)],
  "PATCH /app/hook/config": ({ app, body }) => {
    secrets.push((app.credentials.webhook_secret = JSON.parse(body).secret));
    return [200, { content_type: "json", secret: "********" }];
  },
  "GET /app/installations/{installation_id}": ({ app, name }) => {
    const found = live(app).find(({ id }) => String(id) === name);
    return found ? [200, found] : NOT_FOUND;
  },
  "GET /app/hook/deliveries": ({ app, query, response }) => {
    const [cursor, size] = [query.get("cursor"), pageSize(query)];
    const rest = app.attempts.filter(({ id }) => !cursor || id <= BigInt(cursor.slice("v1_".length)));
    const next = `${base}/api/v3/app/hook/deliveries?per_page=${size}&cursor=v1_${rest[size]?.id}`;
    if (rest.length > size) response.setHeader("Link", `<${next}>; rel="next"`);
    report.pages += cursor ? 1 : 0;
    return [200, rest.slice(0, size).map(({ webhook, ...own }) => ({ ...own, guid: webhook.guid, event: webhook.event }))];
  },
  "POST /app/hook/deliveries/{delivery_id}/attempts": ({ app, name }) => {
    const { webhook } = app.attempts.find(({ id }) => String(id) === name);
    report.redelivered.push(webhook.guid);
    if (settings.refusals[webhook.guid]) return [settings.refusals[webhook.guid], { message: "It cannot be sent" }];
    attempt(app, webhook, { redelivery: true });
    return [202, {}];
  },
};

const asUser = {
  "GET /user": ({ login }) => [200, account(login)],
  // It lists what the user can reach, which is more than what is theirs.
  "GET /user/installations": ({ app, login, query }) => {
    const all = live(app).filter(({ account }) => account.login === login || accounts[account.login].roles?.[login]);
    const [page, size] = [Number(query.get("page") ?? 1), pageSize(query)];
    return [200, { total_count: all.length, installations: all.slice((page - 1) * size, page * size) }];
  },
  "GET /user/memberships/orgs/{org}": ({ app, login, name }) => {
    if (!app.manifest.default_permissions.members) return [403, { message: "Resource not accessible by integration" }];
    const role = accounts[name]?.roles?.[login];
    return role ? [200, { state: "active", role }] : NOT_FOUND;
  },
};

const asAnyone = {
  "POST /app-manifests/{code}/conversions": ({ name }) => {
    const app = take(manifestCodes, name);
    return app ? [201, { ...integration(app), ...app.credentials }] : NOT_FOUND;
  },
};

function route(routes, method, path) {
  for (const [operation, answer] of Object.entries(routes)) {
    const found = `${method} ${path}`.match(`^${operation.replace(/{\w+}/, "([^/]+)")}$`);
    if (found) return { template: operation.split(" ")[1], answer, name: found[1] };
  }
  return undefined;
}

function rest(request, response, path, given) {
  const token = request.headers.authorization?.match(/^Bearer (.+)$/)?.[1];
  const [app, user, anyone] = [asApp, asUser, asAnyone].map((routes) => route(routes, request.method, path));
  const { template, answer, name } = app ?? user ?? anyone;
  const caller = app ? { app: appOf(token) } : userTokens.get(token);
  const refusal = () => {
    if (!request.headers["user-agent"]) return [403, { message: "A User-Agent header is required" }];
    if (settings.isDown) return [500, { message: "Server Error" }];
    if (!anyone && !caller?.app) return [401, { message: "Bad credentials" }];
    return app && overLimit(response);
  };
  const [status, body] = refusal() ?? answer({ ...given, ...caller, name });
  response.statusCode = status;
  response.setHeader("Content-Type", "application/json").end(describedReply(request.method, template, status, body));
}

const page = (response, html) => response.setHeader("Content-Type", "text/html").end(`<!doctype html>${html}`);

function redirect(response, url, query) {
  response.statusCode = 302;
  response.setHeader("Location", `${url}?${new URLSearchParams(query)}`).end();
}

function newApp({ query, form, response }) {
  const [manifest, code] = [JSON.parse(form.get("manifest")), secret()];
  if (Object.values(manifest.default_permissions).includes("write")) throw new Error("the App would write");
  manifestCodes.set(code, makeApp(manifest, settings.webhookSecret));
  const back = `${manifest.redirect_url}?${new URLSearchParams({ code, state: query.get("state") })}`;
  page(response, `<a href="${back}">Create GitHub App</a>`);
}

const pages = {
  "POST /settings/apps/new": newApp,
  "POST /organizations/{org}/settings/apps/new": newApp,
  "GET /apps/app-{id}/installations/new": ({ response }) =>
    page(response, `<form method="post"><input name="account"><button>Install</button></form>`),
  "POST /apps/app-{id}/installations/new": async ({ name, form, response }) => {
    const app = apps.get(Number(name));
    const id = install(app, form.get("account"));
    if (settings.webhookFirst) await announce(id, "created");
    redirect(response, app.manifest.setup_url, { installation_id: id, setup_action: "install" });
  },
  "GET /login/oauth/authorize": ({ query, request, response }) => {
    const app = [...apps.values()].find(({ credentials }) => credentials.client_id === query.get("client_id"));
    const [callback, state, login, code] = [query.get("redirect_uri"), query.get("state"), visitor(request), secret()];
    if (!app.manifest.callback_urls.includes(callback)) throw new Error(`${callback} is not the App's`);
    if (query.get("code_challenge_method") !== "S256") throw new Error("no PKCE");
    secrets.push(state);
    if (!accounts[login]) return redirect(response, callback, { error: "access_denied", state });
    signInCodes.set(code, { app, login, callback, challenge: query.get("code_challenge") });
    redirect(response, callback, { code, state });
  },
  // It refuses with a 200, as GitHub does.
  "POST /login/oauth/access_token": ({ form, request, response }) => {
    const granted = take(signInCodes, form.get("code"));
    const isClient = ["client_id", "client_secret"].every((name) => granted?.app.credentials[name] === form.get(name));
    const challenge = createHash("sha256").update(form.get("code_verifier")).digest("base64url");
    let answer = { error: granted && !isClient ? "incorrect_client_credentials" : "bad_verification_code" };
    if (isClient && granted.challenge === challenge && granted.callback === form.get("redirect_uri")) {
      answer = { access_token: `ghu_${secret()}`, token_type: "bearer", scope: "", expires_in: 28800 };
      userTokens.set(answer.access_token, granted);
    }
    response.end(request.headers.accept === "application/json" ? JSON.stringify(answer) : `${new URLSearchParams(answer)}`);
  },
  "GET /favicon.ico": ({ response }) => response.end(),
};

const commands = {
  report: () => report,
  set: (changed) => Object.assign(settings, changed, void (allowance.reset = allowance.used = 0)),
  makeApp: (manifest) => makeApp(manifest).credentials,
  install: ({ app, account }) => install(apps.get(app), account),
  uninstall: (id) => void (installations.get(id).isDeleted = true),
  announce: ({ id, action }) => announce(id, action),
  push: ({ app, installation, ...options }) => send(apps.get(app), "push", { installation: { id: installation } }, options),
};

serve(server, commands, async (request, response) => {
  const { pathname, searchParams: query } = new URL(request.url, base);
  try {
    const body = await text(request);
    const given = { request, response, query, body, form: new URLSearchParams(body) };
    if (pathname.startsWith("/api/v3/")) return rest(request, response, pathname.slice("/api/v3".length), given);
    const { answer, name } = route(pages, request.method, pathname);
    await answer({ ...given, name });
  } catch (error) {
    if (error.code !== "ECONNRESET") report.faults.push(`${request.method} ${pathname}: ${error.stack}`);
    response.statusCode = 500;
    response.end();
  }
});
