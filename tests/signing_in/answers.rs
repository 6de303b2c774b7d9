//! What is made of a provider's answers, from servers of the tests' own that say whatever they are told to.

use base64::prelude::*;
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use url::Url;

use super::browser::Page;
use super::*;
use crate::forwarding::setup::answer;

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn field(form: &[u8], name: &str) -> String {
    form_urlencoded::parse(form).find(|(own, _)| own == name).map(|(_, value)| value.into()).unwrap_or_default()
}

/// Begins a sign-in, and comes back with the code that `code` makes of the authorization request's query.
fn come_back(gateway: &Gateway, provider: &str, code: impl FnOnce(&[u8]) -> String) -> (Browser, Page) {
    let mut browser = Browser::default();
    let begun = browser.get(&gateway.url(&format!("/auth/{provider}/sign-in"))).says(303, "");
    let asked = Url::parse(begun.reply.header("location").unwrap()).unwrap();
    let query = asked.query().unwrap().as_bytes();
    let callback = format!("{}?state={}&code={}", field(query, "redirect_uri"), field(query, "state"), code(query));
    let page = browser.get(&callback);
    (browser, page)
}

/// It gives back each code as the ID token.
fn openid_provider(keys: Value) -> Handler {
    Handler::start(move |seen| {
        let url = format!("http://{}", seen.header("host").unwrap());
        let body = match seen.path.as_str() {
            "/keys" => keys.clone(),
            "/token" => json!({"access_token": "access", "id_token": field(&seen.body, "code")}),
            _ => json!({
                "issuer": url, "authorization_endpoint": format!("{url}/auth"),
                "token_endpoint": format!("{url}/token"), "jwks_uri": format!("{url}/keys"),
            }),
        };
        answer(200, "", &body.to_string())
    })
}

#[test]
fn only_an_id_token_that_is_right_in_every_way_signs_in() {
    let [key, other_key] = [(); 2].map(|()| KeyPair::generate_for(&PKCS_ED25519).unwrap());
    let public = encoded(key.public_key_raw());
    let provider = openid_provider(json!({"keys": [
        {"kty": "oct", "k": encoded(SECRET)}, {"kty": "OKP", "crv": "Ed25519", "x": public},
    ]}));
    let issuer = format!("http://{}", provider.address);
    let staff = format!("oidc.staff = {{ issuer = '{issuer}', client_id = 'ours', client_secret.env = 'SECRET' }}");
    let gateway = Gateway::running(&without_github(&staff));
    gateway.admit("staff", "ann", "auditor", None);

    let signs_in = |algorithm: &str, sign: &dyn Fn(&[u8]) -> Vec<u8>, changes: Value| {
        let (mut browser, page) = come_back(&gateway, "oidc/staff", |query| {
            let nonce = field(query, "nonce");
            let right =
                json!({"iss": issuer, "aud": "ours", "sub": "ann", "exp": now_seconds() + 3600, "nonce": nonce});
            let mut claims = merged(right, changes);
            claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            let text = [json!({"alg": algorithm}), claims].map(|part| encoded(part.to_string())).join(".");
            format!("{text}.{}", encoded(sign(text.as_bytes())))
        });
        let is_in = browser.session(&gateway).status == 200;
        assert!(is_in || page.reply.text().contains("the ID token"), "{}", page.reply.text());
        is_in
    };
    let rightly = |text: &[u8]| key.sign(text).unwrap();
    assert!(signs_in("EdDSA", &rightly, json!({})));
    assert!(!signs_in("EdDSA", &|text| other_key.sign(text).unwrap(), json!({})));
    assert!(!signs_in("none", &|_| Vec::new(), json!({})));
    for secret in [SECRET, public.as_str()] {
        assert!(!signs_in("HS256", &|text| hex::decode(hmac_hex(secret, &[text])).unwrap(), json!({})));
    }
    let wrong = [
        ("aud", json!("theirs")),
        ("iss", json!("https://other.example")),
        ("nonce", json!("another")),
        ("exp", json!(now_seconds() - 3600)),
        ("sub", json!("")),
    ];
    for (claim, value) in wrong {
        assert!(!signs_in("EdDSA", &rightly, json!({claim: value})), "a wrong {claim}");
        assert!(!signs_in("EdDSA", &rightly, json!({claim: null})), "no {claim}");
    }
    assert!(!signs_in("EdDSA", &rightly, json!({"aud": ["ours", "theirs"], "azp": "theirs"})));
    assert_eq!(gateway.events("SignedIn").len(), 1);
}

#[test]
fn a_plain_oauth_app_signs_in_by_githubs_number_for_the_person() {
    // A code is the number of the person who was given it. Everyone has the same login.
    let github = Handler::start(|seen| {
        let [id, secret, code] = ["client_id", "client_secret", "code"].map(|name| field(&seen.body, name));
        let token = seen.header("authorization").and_then(|value| value.strip_prefix("Bearer gho_"));
        let body = match (seen.path.as_str(), token) {
            ("/api/v3/user", Some(number)) => json!({"id": number.parse::<u64>().unwrap(), "login": "ann"}),
            ("/login/oauth/access_token", _) if id == "plain" && secret == SECRET && code != "spent" => {
                json!({"access_token": format!("gho_{code}"), "token_type": "bearer", "scope": ""})
            }
            _ => json!({"error": "bad_verification_code"}),
        };
        answer(200, "", &body.to_string())
    });
    let client = "client_id = 'plain', client_secret.env = 'SECRET'";
    let gateway = Gateway::running(&format!("github = {{ url = 'http://{}', {client} }}", github.address));
    gateway.admit("github", "583231", "auditor", None);
    let session = |code: &str| come_back(&gateway, "github", |_| code.into()).0.session(&gateway);
    assert_eq!(session("583231").expect(200).json()["role"], "auditor");
    assert_eq!([session("77").status, session("spent").status], [403, 401]);
    gateway.assert_nowhere("gho_583231");
}

#[test]
fn a_stranger_who_uses_up_the_calls_to_providers_locks_nobody_else_out() {
    let gateway = Gateway::running(&without_github("trusted_proxies = ['127.0.0.1/32']"));
    let url = gateway.url("/auth/oidc/unknown/sign-in");
    let status = |from| Browser::default().exchange("GET", &url, &[("X-Forwarded-For", from)], "").0.reply.status;
    wait_for("the stranger to be refused", || (0..100).any(|_| status("192.0.2.1") == 503));
    assert_eq!([(); 20].map(|()| status("192.0.2.2")), [404; 20]);
}
