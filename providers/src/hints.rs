//! Why a request was refused, found by trying the usual mistakes until one makes it pass. A hint is logged for good,
//! so it is made of fixed text, providers' names and numbers: never of a secret or of what the sender wrote.

use std::slice;

use crate::algorithm::Algorithm;
use crate::attempt::Attempt;
use crate::encoding::{Encoding, KeyEncoding};
use crate::place::header_names;
use crate::{Options, Provider, Refusal, Request, Secret, Settings, Verified, all, spell_places};

/// Each mistake that is tried takes a pass over the body, so a longer body gets only the general hint.
pub const MAX_EXPLAINED_BYTES: usize = 256 << 10;
/// How many other providers are tried, and named.
const SUSPECTS: usize = 4;

struct Inquiry<'a> {
    provider: &'a Provider,
    request: Request<'a>,
    /// With no window, so that a request that is late as well is still explained.
    settings: Settings<'a>,
    now: i64,
}

impl Provider {
    /// `former` are the secrets that the source had until lately.
    pub fn explain(
        &self,
        refusal: Refusal,
        request: &Request,
        settings: &Settings,
        former: &[Secret],
        now: i64,
    ) -> String {
        let timeless = Settings { tolerance_seconds: Some(u64::MAX), ..*settings };
        let inquiry = Inquiry { provider: self, request: *request, settings: timeless, now };
        let found = match refusal {
            _ if request.body.len() > MAX_EXPLAINED_BYTES => None,
            _ if self.greeting.is_some_and(|greet| greet(&Attempt::new(*request, *settings, now)).is_some()) => {
                Some(format!("The handshake does not match the source's settings. {}", self.setup))
            }
            Refusal::StaleTimestamp => inquiry.skew(settings.tolerance_seconds),
            Refusal::MissingSignature | Refusal::MissingToken => {
                inquiry.other_provider().or_else(|| Some(inquiry.absence()))
            }
            Refusal::MalformedSignature => inquiry.format().or_else(|| inquiry.other_provider()),
            Refusal::WrongSignature | Refusal::WrongToken => (inquiry.former_secret(former))
                .or_else(|| inquiry.secret_text())
                .or_else(|| inquiry.format())
                .or_else(|| inquiry.url())
                .or_else(|| inquiry.body())
                .or_else(|| inquiry.verifying_provider())
                .or_else(|| inquiry.unknown_url()),
            _ => None,
        };
        found.unwrap_or_else(|| refusal.hint().into())
    }
}

impl Inquiry<'_> {
    fn verdict(&self, request: Request, settings: Settings) -> Option<Verified> {
        self.provider.prove(&Attempt::new(request, settings, self.now)).ok()
    }

    fn passes(&self, request: Request) -> bool {
        self.verdict(request, self.settings).is_some()
    }

    fn passes_with_secrets(&self, secrets: &[Secret]) -> bool {
        self.verdict(self.request, Settings { secrets, ..self.settings }).is_some()
    }

    fn passes_with_options(&self, options: Options) -> bool {
        self.verdict(self.request, Settings { options, ..self.settings }).is_some()
    }

    fn skew(&self, tolerance: Option<u64>) -> Option<String> {
        let signed = self.verdict(self.request, self.settings)?.signed_timestamp?;
        let check = self.provider.check_for(&self.settings.options, self.settings.secrets.first());
        let tolerance = tolerance.or(check.scheme(&self.settings.options).and_then(|scheme| scheme.tolerance))?;
        let is_now = |seconds: i64| seconds.abs_diff(self.now) <= tolerance;
        Some(if is_now(signed / 1000) {
            "The signature is right, but its time is in milliseconds where seconds are expected.".into()
        } else if is_now(signed.saturating_mul(1000)) {
            "The signature is right, but its time is in seconds where milliseconds are expected.".into()
        } else {
            let (skew, side) = (signed.abs_diff(self.now), if signed < self.now { "behind" } else { "ahead of" });
            format!(
                "The signature is right, but its time is {skew} seconds {side} this clock, and the tolerance is \
                {tolerance} seconds. Check both for clock skew; an old request may also have been sent again."
            )
        })
    }

    /// The other providers whose own header for a proof is in the request. Anyone may send `Authorization`.
    fn suspects(&self) -> impl Iterator<Item = &'static Provider> {
        let is_sent =
            |name: &str| name != "authorization" && self.request.header(name).is_some_and(|own| !own.is_empty());
        let is_suspect = move |other: &&Provider| {
            other.name != self.provider.name && header_names(other.proof(&Options::default())).any(is_sent)
        };
        all().iter().filter(is_suspect).take(SUSPECTS)
    }

    fn verifying_provider(&self) -> Option<String> {
        let attempt = Attempt::new(self.request, Settings { options: Options::default(), ..self.settings }, self.now);
        let name = self.suspects().find(|other| other.prove(&attempt).is_ok())?.name;
        Some(format!(
            "The request passes as `{name}`, another provider, with this secret. Change the source's provider."
        ))
    }

    fn other_provider(&self) -> Option<String> {
        self.verifying_provider().or_else(|| {
            let names: Vec<_> = self.suspects().map(|other| format!("`{}`", other.name)).collect();
            let names = (!names.is_empty()).then(|| names.join(" or "))?;
            Some(format!("The request has the headers of another provider, {names}. Check the source's provider."))
        })
    }

    fn absence(&self) -> String {
        let options = &self.settings.options;
        let proof = self.provider.check_for(options, self.settings.secrets.first()).proof(options);
        format!("The request has nothing in `{}`. {}", spell_places(proof).join("` or `"), self.provider.setup)
    }

    fn former_secret(&self, former: &[Secret]) -> Option<String> {
        let hint = "The sender still uses a previous secret of this source. Give it the current one.";
        self.passes_with_secrets(former).then(|| hint.into())
    }

    fn secret_text(&self) -> Option<String> {
        self.settings.secrets.iter().map(Secret::expose).find_map(|own| {
            let added =
                "The sender's secret has stray whitespace at one end, such as the line ending that `echo` adds.";
            let mistakes = [
                (own.trim().to_owned(), "The source's secret has stray whitespace at one end. Remove it."),
                (format!("{own}\n"), added),
                (format!("{own}\r\n"), added),
                (format!("{own} "), added),
                (format!(" {own}"), added),
                (own.trim_matches(['"', '\'']).to_owned(), "The source's secret has quotation marks round it."),
                (format!("whsec_{own}"), "The source's secret lacks its prefix. Paste the whole of it."),
                (own.replacen("whsec_", "", 1), "The sender signs with the secret without its prefix."),
            ];
            let passes = |text: &str| text != own && self.passes_with_secrets(slice::from_ref(&Secret::new(text)));
            mistakes.into_iter().find(|(text, _)| passes(text)).map(|(_, hint)| hint.into())
        })
    }

    fn format(&self) -> Option<String> {
        let own = self.settings.options;
        let scheme = self.provider.check_for(&own, self.settings.secrets.first()).scheme(&own)?;
        let expected = Encoding::NAMED.iter().find(|(_, encoding)| *encoding == scheme.encoding)?.0;
        let encodings = Encoding::NAMED.map(|(name, encoding)| {
            let hint = format!("The signature is right, but it is written in {name} where {expected} is expected.");
            (Options { encoding: Some(encoding), ..own }, hint)
        });
        let keys = KeyEncoding::NAMED.map(|(name, key)| {
            let used =
                if name == "text" { "as text, without decoding it".into() } else { format!("decoded from {name}") };
            (
                Options { key: Some(key), ..own },
                format!("The sender signs with the secret {used}: the wrong decoding here."),
            )
        });
        let algorithms = Algorithm::NAMED.map(|(name, algorithm)| {
            let hint = format!("The signature is made with HMAC and {name}, which is not the expected algorithm.");
            (Options { algorithm: Some(algorithm), ..own }, hint)
        });
        let bare = format!("The signature is right, but `{}` must come before it.", scheme.prefix);
        let mut mistakes = (encodings.into_iter().chain(keys))
            .chain(algorithms.into_iter().filter(|_| scheme.algorithm.is_symmetric()))
            .chain([(Options { prefix: Some(""), ..own }, bare)]);
        mistakes.find(|(options, _)| self.passes_with_options(*options)).map(|(_, hint)| hint)
    }

    fn url(&self) -> Option<String> {
        let (scheme, rest) =
            self.request.url.split_once("://").filter(|_| self.provider.signs_url(&self.settings.options))?;
        let (host, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
        let other_scheme = if scheme == "https" { "http" } else { "https" };
        let other_path = path.strip_suffix('/').map_or_else(|| format!("{path}/"), str::to_owned);
        let bare_host = host.rsplit_once(':').map_or(host, |(name, _)| name);
        let mut mistakes = vec![
            (format!("{other_scheme}://{rest}"), format!("with {other_scheme}, not {scheme}")),
            (format!("{scheme}://{host}{other_path}{query}"), "that differs by a final slash".into()),
            (format!("{scheme}://{host}{path}"), "without the query".into()),
            (format!("{scheme}://{bare_host}{target}"), "without the port".into()),
        ];
        for header in ["X-Forwarded-Host", "Host"] {
            let named = self.request.header(header).and_then(|value| str::from_utf8(value).ok()).unwrap_or(host);
            let hint = format!("on the host in its {header} header");
            mistakes.extend([scheme, other_scheme].map(|scheme| (format!("{scheme}://{named}{target}"), hint.clone())));
        }
        let (_, how) =
            mistakes.iter().find(|(url, _)| url != self.request.url && self.passes(Request { url, ..self.request }))?;
        Some(format!("The sender signed a URL {how}. Set `public_url` to match the URL that the sender has."))
    }

    fn unknown_url(&self) -> Option<String> {
        let hint = "This provider signs the URL. Check that `public_url` matches the URL that the sender has, and that \
            both sides have the same secret.";
        self.provider.signs_url(&self.settings.options).then(|| hint.into())
    }

    fn body(&self) -> Option<String> {
        let own = self.request.body;
        let bodies = [own.trim_ascii_end(), &[own, b"\n"].concat(), &[own, b"\r\n"].concat()].map(<[u8]>::to_vec);
        let hint = "A line ending was added to the body, or dropped, after it was signed. Check proxies and tools.";
        bodies.iter().any(|body| self.passes(Request { body, ..self.request })).then(|| hint.into())
    }
}
