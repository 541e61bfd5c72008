//! Events for a Pipeline's transitions and its worker's notices. Each has a name of its own, which
//! keeps it single.

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use penstock_crds::state::Notice;
use penstock_crds::{Pipeline, PipelineStatus};

use crate::children::MANAGER;
use crate::controller::Context;
use crate::memory::Memory;

const MAX_NOTE_BYTES: usize = 1024;

pub async fn record_transitions(
    context: &Context,
    pipeline: &Pipeline,
    before: Option<&PipelineStatus>,
) {
    let mut told = Vec::new();
    for now in pipeline.status.iter().flat_map(|status| &status.conditions) {
        if is_news(before.and_then(|status| status.condition(&now.type_)), now)
            && !told.contains(&&now.message)
        {
            told.push(&now.message);
            let id = format!(
                "{}.{}",
                pipeline.resource_version().unwrap_or_default(),
                now.type_.to_lowercase()
            );
            let notice = Notice {
                id,
                warning: now.status == "False",
                reason: now.reason.clone(),
                message: now.message.clone(),
            };
            record(context, context.api(pipeline), pipeline, &notice).await;
        }
    }
}

fn is_news(before: Option<&Condition>, now: &Condition) -> bool {
    let was_false = before.is_some_and(|before| before.status == "False");
    before.is_none_or(|before| before.reason != now.reason)
        && match (&*now.type_, &*now.status) {
            ("Ready", _) => !["Starting", "CatalogChanged", "Deleting"].contains(&&*now.reason),
            ("Synced", "True") | ("SlotHealthy" | "WorkersHealthy", "False") => true,
            ("Completed", "False") => ["StillWritten", "DataLeftOut"].contains(&&*now.reason),
            ("SlotHealthy" | "WorkersHealthy", "True") => was_false,
            ("CaughtUp", _) => {
                now.reason == "Lagging"
                    || now.status == "True"
                        && before.is_some_and(|before| before.reason == "Lagging")
            }
            _ => false,
        }
}

pub async fn record_notices(
    context: &Context,
    memory: &mut Memory,
    pipeline: &Pipeline,
    notices: &[Notice],
) {
    let known = std::mem::take(&mut memory.notices);
    for notice in notices {
        if known.contains(&notice.id)
            || record(context, context.api(pipeline), pipeline, notice).await
        {
            memory.notices.push(notice.id.clone());
        }
    }
}

/// Returns whether the Event exists now. One that is refused holds nothing up.
pub async fn record(
    context: &Context,
    api: Api<Event>,
    pipeline: &Pipeline,
    notice: &Notice,
) -> bool {
    let Notice { id, warning, reason, message } = notice;
    let event = Event {
        metadata: ObjectMeta {
            name: pipeline.uid().map(|uid| format!("{uid}.{id}")),
            ..ObjectMeta::default()
        },
        regarding: Some(pipeline.object_ref(&())),
        type_: Some(if *warning { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.clone()),
        note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
        action: Some("Replicate".into()),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some(MANAGER.into()),
        reporting_instance: Some(context.settings.identity.clone()),
        ..Event::default()
    };
    context.metrics.writes.inc();
    match api.create(&PostParams::default(), &event).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => true,
        created => created
            .inspect_err(|error| tracing::warn!("an Event was not recorded: {error}"))
            .is_ok(),
    }
}
