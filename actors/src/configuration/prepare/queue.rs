use hookledger_brokers::Access;
use hookledger_schemas::settings::{Broker, Invalid, Source};

use crate::configuration::credentials::{Credentials, Hidden, Resolver};

/// Takes a queue source's secrets out of its settings.
pub(super) fn credentials(
    broker: Broker,
    settings: &mut Source,
    resolver: &Resolver,
    kept: Option<&Credentials>,
) -> Result<Credentials, Invalid> {
    hookledger_brokers::check_built_in(broker)?;
    // The rest stay only while the URL does, so that none is sent to a broker that it was not meant for.
    let kept = kept.filter(|kept| settings.url.is_none() && kept.url.is_some());
    let given_or_kept = |field, given, old: fn(&Credentials) -> &Option<Hidden>| {
        Ok::<_, Invalid>(resolver.optional(field, given)?.or_else(|| old(kept?).clone()))
    };
    let credentials = Credentials {
        secrets: resolver.secrets(settings.secret.take(), kept)?,
        url: given_or_kept("url", settings.url.take(), |kept| &kept.url)?,
        ca: given_or_kept("ca", settings.ca.take(), |kept| &kept.ca)?,
        client_cert: given_or_kept("client_cert", settings.client_cert.take(), |kept| &kept.client_cert)?,
        ..Credentials::default()
    };
    Invalid::unless(credentials.secrets.len() <= 1, "secret", "a queue source logs in with one")?;
    access_of(broker, &credentials).map(|_| credentials)
}

pub(crate) fn access_of(broker: Broker, credentials: &Credentials) -> Result<Access, Invalid> {
    let url = credentials.url.as_ref().ok_or_else(|| Invalid::new("url", "a queue source needs one"))?;
    let [ca, client_cert] = [&credentials.ca, &credentials.client_cert].map(|pem| pem.as_ref().map(Hidden::expose));
    Access::new(broker, url.expose(), ca, client_cert, credentials.secrets.first().map(|secret| secret.text.expose()))
}
