//! One try of a delivery to a chat: a new message, or an edit of the one that its run already has.

use std::sync::Arc;

use hookledger_chat::{Message, Reply, Run};
use hookledger_routing::{Content, EvalError, Facts};
use hookledger_schemas::command::Command;
use hookledger_schemas::event::{ChatEffect, ChatMessage, Data};
use hookledger_schemas::{Key, Span, Text};

use super::{Chat, Said};
use crate::sending::dispatch::Lane;
use crate::sending::kit::{Kit, guarded};
use crate::sending::picker::Job;
use crate::sending::vitals::Clearance;
use crate::{Gateway, Ledger, Result};

struct Composed {
    message: Message,
    /// The key of its run's message, and the stage that it tells of.
    run: Option<(Key, u8)>,
    earlier: Option<ChatMessage>,
}

fn compose(ledger: &Ledger, kit: &Kit, job: &Job) -> Result<std::result::Result<Composed, &'static str>> {
    let (delivery, template) = (&*job.delivery, kit.template(ledger, job.send().assignment.template)?);
    let read = |facts: &Facts, content: &Content| {
        let run = Run::of(facts, content);
        let message = match template.map(|template| template.render(facts, content)).transpose()? {
            Some(output) => Message::custom(&Content::new("custom", None, &[], &output), delivery.trust_mode),
            None => Message::of(facts, content, delivery.trust_mode),
        };
        Ok::<_, EvalError>((message, run))
    };
    let (message, run) = match ledger.with_content(delivery, read)? {
        Ok(read) => read,
        Err(error) => return Ok(Err(error.code())),
    };
    let run = run.zip(kit.chat.as_ref().filter(|chat| chat.platform.can_edit())).map(|(run, chat)| {
        // An id means another message in another chat, and no source may rewrite what another has said.
        let (channel, thread) =
            (chat.channel.as_deref().unwrap_or_default(), chat.thread.as_deref().unwrap_or_default());
        let pieces = [&Text::of(kit.entry.created), chat.url.as_str(), channel, thread, &delivery.source, &run.name];
        (ledger.key("chat message", &pieces.map(str::as_bytes)), run.stage)
    });
    let earlier = match run.map(|(key, _)| ledger.latest_under(key)).transpose()?.flatten() {
        Some(Data::SendTried(tried)) => tried.message,
        _ => None,
    };
    Ok(Ok(Composed { message, run, earlier }))
}

/// None when no try was made.
pub(in crate::sending) async fn push(
    gateway: &Arc<Gateway>,
    lane: &Lane,
    kit: &Arc<Kit>,
    job: &Job,
    clearance: Clearance,
) -> Result<Option<Command>> {
    let (target, Some(endpoint), Some(destination)) = (&kit.entry.settings, &kit.endpoint, &kit.chat) else {
        return Ok(None);
    };
    let (mut span, own_kit, own_job) = (job.span(), kit.clone(), job.clone());
    let composing = gateway.blocking(move |gateway| guarded(|| compose(&gateway.ledger, &own_kit, &own_job)));
    let Composed { message, run, mut earlier } = match composing.await? {
        Ok(composed) => composed,
        Err(reason) => return Ok(Some(job.abandoned(reason))),
    };
    if let Some(later) = earlier.take_if(|earlier| run.is_some_and(|(_, stage)| stage < earlier.stage)) {
        let left = ChatMessage { effect: ChatEffect::Superseded, ..later };
        return Ok(Some(leaving(job.tried(target, None, None, Span(0), None), Some(left))));
    }
    if !job.may_begin(gateway, target).await {
        return Ok(None);
    }
    let chat = Chat { gateway, queue: &lane.queue, endpoint, destination };
    let mut said = chat.say(&message, earlier.as_ref().map(|earlier| &*earlier.id)).await?;
    if earlier.take_if(|_| said.reply == Some(Reply::Gone)).is_some() {
        said = chat.say(&message, None).await?;
    }
    let Said { exchanged, reply, wait } = said;
    let message = match (reply, earlier) {
        (Some(Reply::Taken(_)), Some(earlier)) => Some((earlier.id, ChatEffect::Edited)),
        (Some(Reply::Taken(id)), None) => id.map(|id| (id.into(), ChatEffect::Posted)),
        _ => None,
    };
    let message = run.zip(message).map(|((key, stage), (id, effect))| ChatMessage { key, id, stage, effect });
    let is_outage = exchanged.note(gateway, &lane.queue, clearance, &mut span);
    Ok(Some(leaving(job.report(target, exchanged, is_outage, wait), message)))
}

fn leaving(mut report: Command, message: Option<ChatMessage>) -> Command {
    if let Command::ReportTry { tried, .. } = &mut report {
        tried.message = message;
    }
    report
}
