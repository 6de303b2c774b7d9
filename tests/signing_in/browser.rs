//! As much of a browser as plain forms need: cookies and redirects, on loopback alone.

use std::collections::BTreeMap;

use serde_json::Value;
use url::Url;

use crate::support::{Connection, Gateway, Reply};

#[derive(Clone, Default)]
pub struct Browser {
    pub cookies: BTreeMap<String, String>,
}

pub struct Page {
    pub url: Url,
    pub reply: Reply,
}

impl Page {
    #[track_caller]
    pub fn says(self, status: u16, text: &str) -> Self {
        let shown = self.reply.text();
        assert!(self.reply.status == status && shown.contains(text), "{} {}: {shown}", self.reply.status, self.url);
        self
    }

    /// The attribute's value that follows `before`.
    #[track_caller]
    pub fn after(&self, before: &str) -> String {
        let shown = self.reply.text();
        let (_, rest) = shown.split_once(&format!("{before}=\"")).unwrap_or_else(|| panic!("{before}: {shown}"));
        rest.split('"').next().unwrap().replace("&quot;", "\"").replace("&amp;", "&")
    }

    #[track_caller]
    pub fn field(&self, name: &str) -> String {
        self.after(&format!("name=\"{name}\" value"))
    }

    fn location(&self) -> Option<Url> {
        Some(self.url.join(self.reply.header("location")?).unwrap())
    }
}

impl Browser {
    /// One in which this user is logged in at the providers.
    pub fn of(user: &str) -> Self {
        Self { cookies: [("user".into(), user.into())].into() }
    }

    #[track_caller]
    pub fn with_token(gateway: &Gateway, token: &str) -> Self {
        let mut browser = Self::default();
        browser.post(&gateway.url("/auth/sign-in"), &[], &[("token", token)]).says(303, "");
        browser
    }

    /// Leaves the reply's body unread if it is a stream.
    pub fn exchange(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> (Page, Connection) {
        let url = Url::parse(url).unwrap();
        assert!(matches!(url.host_str(), Some("localhost" | "127.0.0.1")), "{url}");
        let cookies: Vec<_> = self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let lines: String = headers.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]).collect();
        let request = format!(
            "{method} {} HTTP/1.1\r\nHost: {}\r\nCookie: {}\r\nContent-Length: {}\r\n{lines}\r\n{body}",
            &url[url::Position::BeforePath..],
            url.authority(),
            cookies.join("; "),
            body.len(),
        );
        let mut connection = Connection::open(([127, 0, 0, 1], url.port().unwrap()).into()).unwrap();
        connection.write(request.as_bytes()).unwrap();
        let reply = connection.read_reply().unwrap();
        for (_, set) in reply.headers.iter().filter(|(name, _)| name == "set-cookie") {
            match set.split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        (Page { url, reply }, connection)
    }

    pub fn get(&mut self, url: &str) -> Page {
        self.exchange("GET", url, &[], "").0
    }

    pub fn post(&mut self, url: &str, headers: &[(&str, &str)], form: &[(&str, &str)]) -> Page {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        self.exchange("POST", url, headers, &body).0
    }

    /// Posts a form that has the page's CSRF token.
    #[track_caller]
    pub fn submit(&mut self, page: &Page, action: &str, form: &[(&str, &str)]) -> Page {
        let csrf = page.field("csrf");
        self.post(page.url.join(action).unwrap().as_str(), &[], &[form, &[("csrf", csrf.as_str())]].concat())
    }

    /// Follows redirects, but not to the console.
    pub fn follow(&mut self, mut page: Page) -> Page {
        while let Some(next) = page.location().filter(|next| next.path() != "/") {
            page = self.get(next.as_str());
        }
        page
    }

    pub fn open(&mut self, url: &str) -> Page {
        let first = self.get(url);
        self.follow(first)
    }

    /// Follows redirects as far as the gateway's callback, which it returns unvisited.
    #[track_caller]
    pub fn callback(&mut self, mut page: Page) -> String {
        loop {
            let next = page.location().unwrap_or_else(|| panic!("{}: {}", page.url, page.reply.text()));
            if next.path().ends_with("/callback") {
                return next.into();
            }
            page = self.get(next.as_str());
        }
    }

    /// Calls the API with the session, as the console does.
    pub fn api(&mut self, gateway: &Gateway, method: &str, path: &str, body: Value) -> Reply {
        let session = self.get(&gateway.url("/v1/session")).reply.json();
        let headers = [("Hookledger-Csrf", session["csrf"].as_str().unwrap_or("none"))];
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.exchange(method, &gateway.url(path), &headers, &body).0.reply
    }

    pub fn session(&mut self, gateway: &Gateway) -> Reply {
        self.get(&gateway.url("/v1/session")).reply
    }
}
