//! One header for each of the provider's keys: the same name again, or the name with the next number.

use crate::attempt::Attempt;
use crate::scheme::Scheme;
use crate::{Refusal, Verified};

pub(crate) fn verify(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    fn unnumbered(name: &str) -> &str {
        name.trim_end_matches(|letter: char| letter.is_ascii_digit())
    }
    let (request, wanted) = (&attempt.request, unnumbered(scheme.signature));
    let own = request.headers.iter().filter(|(name, _)| unnumbered(name.as_str()) == wanted);
    let lists: Vec<_> = own.map(|(_, value)| value.as_bytes().into()).collect();
    scheme.judge(attempt, &scheme.proofs(&lists)?, &[request.body.into()], b"")
}
