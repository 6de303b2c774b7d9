//! Which redirects are followed, and what goes along.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, Request, Response};
use url::Url;

use crate::{Category, check_url};

pub(crate) const MAX_REDIRECTS: usize = 3;

/// Any other header may be a credential or a signature.
const CROSS_ORIGIN_HEADERS: [HeaderName; 3] = [CONTENT_TYPE, CONTENT_ENCODING, USER_AGENT];

/// The request to send next, or `None` when the response is final. The method and body never change, since a GET in
/// a POST's place could succeed and deliver nothing. A 303 asks for just that, so it is final for a POST.
pub(crate) fn follow<B>(
    mut request: Request<Bytes>,
    response: &Response<B>,
    allow_private: bool,
) -> Result<Option<Request<Bytes>>, Category> {
    let location = match (response.status().as_u16(), response.headers().get(LOCATION)) {
        (301 | 302 | 307 | 308, Some(location)) => location,
        (303, Some(location)) if request.method().is_safe() => location,
        _ => return Ok(None),
    };
    let location = str::from_utf8(location.as_bytes()).map_err(|_| Category::Redirect)?;
    let from = Url::parse(&request.uri().to_string()).map_err(|_| Category::Redirect)?;
    let to = from.join(location).map_err(|_| Category::Redirect)?;
    *request.uri_mut() = check_url(to.as_str(), allow_private).map_err(|_| Category::Blocked)?;
    if to.origin() != from.origin() {
        let harmless = request.headers().iter().filter(|(name, _)| CROSS_ORIGIN_HEADERS.contains(name));
        *request.headers_mut() = harmless.map(|(name, value)| (name.clone(), value.clone())).collect::<HeaderMap>();
    }
    Ok(Some(request))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where a strict client goes next, and whether its credential goes too.
    fn next(location: &str) -> Result<(String, bool), Category> {
        let request = Request::post("https://a.example/in/hook").header("authorization", "x").body(Bytes::new());
        let response = Response::builder().status(307).header(LOCATION, location).body(());
        let next = follow(request.unwrap(), &response.unwrap(), false)?.unwrap();
        Ok((next.uri().to_string(), next.headers().contains_key("authorization")))
    }

    #[test]
    fn credentials_stay_within_the_origin() {
        assert_eq!(next("other?a=1"), Ok(("https://a.example/in/other?a=1".into(), true)));
        assert_eq!(next("https://A.example:443/"), Ok(("https://a.example/".into(), true)));
        assert_eq!(next("https://a.example:8443/"), Ok(("https://a.example:8443/".into(), false)));
        assert_eq!(next("//b.a.example/"), Ok(("https://b.a.example/".into(), false)));
    }

    #[test]
    fn each_hop_passes_the_guard() {
        for location in ["https://127.1/", "//localhost/", "http://a.example/", "https://u:p@a.example/", "file:///x"] {
            assert_eq!(next(location), Err(Category::Blocked), "{location}");
        }
        assert_eq!(next("https://[/"), Err(Category::Redirect));
    }
}
