//! Where a value is in a request. Rows write places as text, with `|` between alternatives.

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    /// `x-event`
    Header(&'a str),
    /// `/event/type`: a JSON pointer into the body, or the field of a form.
    Body(&'a str),
    /// `?token`
    Query(&'a str),
    /// `bearer:`, what follows that word in `Authorization`.
    Bearer,
    /// `basic:`, the decoded `user:password` in `Authorization`.
    Basic,
}

pub(crate) fn places(text: &str) -> impl Iterator<Item = Place<'_>> {
    text.split('|').map(str::trim_ascii).filter(|place| !place.is_empty()).map(|place| match place.as_bytes() {
        [b'/', ..] => Place::Body(place),
        [b'?', ..] => Place::Query(&place[1..]),
        b"bearer:" => Place::Bearer,
        b"basic:" => Place::Basic,
        _ => Place::Header(place),
    })
}

pub(crate) fn header_names(text: &str) -> impl Iterator<Item = &str> {
    places(text).filter_map(|place| if let Place::Header(name) = place { Some(name) } else { None })
}

/// Each place as a person would write it.
pub fn spell_places(text: &str) -> Vec<String> {
    let spell = |place| match place {
        Place::Header(text) | Place::Body(text) => text.to_owned(),
        Place::Query(name) => format!("?{name}="),
        Place::Bearer => "authorization: Bearer".into(),
        Place::Basic => "authorization: Basic".into(),
    };
    places(text).map(spell).collect()
}
