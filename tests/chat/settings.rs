use serde_json::json;

use super::stand_in::*;
use crate::forwarding::setup::APP;
use crate::support::Gateway;

#[test]
fn a_setting_that_does_not_fit_the_platform_is_refused_by_name() {
    let (gateway, [webhook, bot, slack, telegram]) = (Gateway::running(""), WAYS.map(StandIn::start));
    for (target, cause) in [
        (webhook.target(json!({"url": null})), "url: this discord target needs one"),
        (webhook.target(json!({"channel": 1})), "url: give a webhook"),
        (webhook.target(json!({"thread": "@name"})), "thread: must be the numeric id"),
        (webhook.target(json!({"order_by": "action"})), "order_by: a chat target takes"),
        (bot.target(json!({"channel": null})), "channel: a bot's"),
        (bot.target(json!({"channel": "../1"})), "expected a numeric id"),
        (bot.target(json!({"token": null})), "api_base: needs the `token`"),
        (slack.target(json!({"thread": 1})), "thread: a target of the kind slack has none"),
        (slack.target(json!({"kind": "http", "notices": "alerts"})), "notices: a target of the kind http has none"),
        (telegram.target(json!({"chat": null})), "chat: a telegram target needs one"),
        (telegram.target(json!({"token": format!("{TOKEN}/x")})), "token: has a character"),
        (telegram.target(json!({"allow_private": false})), "api_base: the URL names a private"),
    ] {
        let refusal = gateway.api("PUT", APP, target).expect(422).text();
        assert!(refusal.contains(cause) && !refusal.contains(TOKEN), "{refusal}");
    }
    let admin = gateway.token_for("default", "admin");
    let refusal = gateway.api_as(&admin, "PUT", APP, telegram.target(json!({"allow_private": false}))).expect(403);
    assert!(refusal.text().contains("api_base"));
}

#[test]
fn credentials_that_are_left_out_stay_but_not_for_another_kind() {
    let chat = StandIn::start(Way::DiscordBot);
    let gateway = Gateway::sending_to(chat.target(json!({})));
    for other in [json!({"kind": "http"}), json!({"kind": "discord"}), json!({"kind": "telegram", "chat": 1})] {
        gateway.api("PUT", APP, crate::forwarding::setup::merged(other, json!({"allow_private": true}))).expect(422);
    }
    gateway.put(APP, json!({"kind": "discord", "channel": 21, "allow_private": true}));
    assert_eq!(gateway.settled(&gateway.push())["status"], "processed");
    assert_eq!(chat.handler.seen()[0].path, "/channels/21/messages");
}

#[test]
fn the_file_declares_a_chat_target() {
    let chat = StandIn::start(Way::Telegram);
    let file = format!(
        "[targets.team]\nkind = 'telegram'\ntoken = {{ env = 'BOT' }}\nchat = -100\napi_base = 'http://{}'\n\
         allow_private = true\n[routes.all]\ntargets = 'team'\n",
        chat.handler.address
    );
    let gateway = Gateway::new(&file).with_env("BOT", &format!("{TOKEN}\r\n")).started();
    gateway.settled(&gateway.push());
    assert_eq!(chat.count("<b>Push</b>"), 1);
}
