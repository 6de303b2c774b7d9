//! A chat target's credentials. A bot's token becomes the URL or the header that its platform expects it in.

use hookledger_outbound::check_url;
use hookledger_schemas::settings::{Invalid, Target, TargetKind};

use crate::configuration::credentials::{Credentials, Hidden, Resolver};

const DISCORD_API: &str = "https://discord.com/api/v10";
const TELEGRAM_API: &str = "https://api.telegram.org";

/// `into` already has the `url`, if one was given. With neither that nor a token, the kept ones stay.
pub(super) fn take_chat(
    settings: &mut Target,
    resolver: &Resolver,
    into: &mut Credentials,
    kept: Option<&Credentials>,
) -> Result<(), Invalid> {
    let (kind, is_bot) = (settings.kind, settings.room().is_some());
    let token = resolver.optional("token", settings.token.take())?;
    let base = resolver.optional("api_base", settings.api_base.take())?;
    Invalid::unless(!is_bot || into.url.is_none(), "url", "give a webhook's `url`, or a bot's `token` and `channel`")?;
    let Some(token) = token else {
        Invalid::unless(base.is_none(), "api_base", "needs the `token` to be given with it")?;
        let can_keep = kept.is_some_and(|kept| kind != TargetKind::Discord || kept.auth.is_some() == is_bot);
        let field = if is_bot { "token" } else { "url" };
        return Invalid::unless(into.url.is_some() || can_keep, field, format_args!("this {kind} target needs one"));
    };
    Invalid::unless(is_bot, "channel", "a bot's `token` needs one")?;
    let token = token.expose().trim();
    let token = token.strip_prefix(if kind == TargetKind::Discord { "Bot " } else { "bot" }).unwrap_or(token);
    let is_plain = token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte));
    Invalid::unless(is_plain, "token", "has a character that no bot's token has")?;

    let default = if kind == TargetKind::Discord { DISCORD_API } else { TELEGRAM_API };
    let base = base.as_ref().map_or(default, Hidden::expose);
    let base = check_url(base, settings.allow_private).map_err(|error| Invalid::new("api_base", error))?;
    Invalid::unless(base.query().is_none(), "api_base", "cannot have a query")?;
    let base = base.to_string();
    if kind == TargetKind::Discord {
        into.url = Some(Hidden::new(&base));
        into.auth = Some((http::header::AUTHORIZATION.to_string(), Hidden::new(&format!("Bot {token}"))));
    } else {
        into.url = Some(Hidden::new(&format!("{}/bot{token}", base.trim_end_matches('/'))));
    }
    Ok(())
}
