//! Cookies that the browser can neither read nor change, so that any node can take one without a stranger's visit
//! ever being written down.

use cookie::{Cookie, CookieJar, Key, SameSite};
use hookledger_schemas::Span;
use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Cookies {
    key: Key,
    is_secure: bool,
}

impl Cookies {
    pub fn new(key: [[u8; 32]; 2], is_secure: bool) -> Self {
        Self { key: Key::from(key.as_flattened()), is_secure }
    }

    /// The prefix keeps a neighbouring host from planting one.
    fn name(&self, name: &str) -> String {
        format!("{}hookledger_{name}", if self.is_secure { "__Host-" } else { "" })
    }

    pub fn read<T: DeserializeOwned>(&self, headers: &HeaderMap, name: &str) -> Option<T> {
        let (name, jar) = (self.name(name), CookieJar::new());
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
        let mut named = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == name);
        serde_json::from_str(named.find_map(|cookie| jar.private(&self.key).decrypt(cookie))?.value()).ok()
    }

    /// The value of a `Set-Cookie`. The lifetime is a courtesy: what must expire has its own time inside.
    pub fn set(&self, name: &str, value: &impl Serialize, lifetime: Span) -> HeaderValue {
        let (name, mut jar) = (self.name(name), CookieJar::new());
        jar.private_mut(&self.key).add((name.clone(), serde_json::to_string(value).expect("it is plain data")));
        self.header(jar.get(&name).expect("it has just been added").clone(), lifetime)
    }

    pub fn clear(&self, name: &str) -> HeaderValue {
        self.header(Cookie::new(self.name(name), ""), Span(0))
    }

    fn header(&self, cookie: Cookie<'static>, lifetime: Span) -> HeaderValue {
        // Strict would withhold it when a provider sends the browser back.
        let cookie = Cookie::build(cookie).path("/").http_only(true).same_site(SameSite::Lax).secure(self.is_secure);
        let cookie = cookie.max_age(cookie::time::Duration::milliseconds(lifetime.0 as i64));
        HeaderValue::try_from(cookie.to_string()).expect("a sealed cookie is ASCII")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_back(set: &HeaderValue, change: impl Fn(&str) -> String) -> HeaderMap {
        let pair = change(set.to_str().unwrap().split(';').next().unwrap());
        HeaderMap::from_iter([(COOKIE, format!("other=1; {pair}").parse().unwrap())])
    }

    #[test]
    fn a_cookie_opens_only_under_its_own_name_and_key() {
        let cookies = Cookies::new([[1; 32]; 2], true);
        let set = cookies.set("session", &"a secret", Span::hours(1));
        let text = set.to_str().unwrap();
        for attribute in ["__Host-hookledger_session=", "HttpOnly", "SameSite=Lax", "Secure", "Max-Age=3600"] {
            assert!(text.contains(attribute), "{text}");
        }
        assert_eq!(cookies.read::<String>(&sent_back(&set, str::to_owned), "session").unwrap(), "a secret");
        assert_eq!(cookies.read::<String>(&sent_back(&set, |pair| pair.replace("session", "flow")), "flow"), None);
        assert_eq!(cookies.read::<String>(&sent_back(&set, |pair| pair.replacen('=', "=AAAA", 1)), "session"), None);
        assert_eq!(Cookies::new([[2; 32]; 2], true).read::<String>(&sent_back(&set, str::to_owned), "session"), None);
    }
}
