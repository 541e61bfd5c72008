//! Records Events for changes in an object's conditions and for its worker's notices. Each
//! occurrence has a fixed Event name, so recording it twice creates only one Event.

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use penstock_crds::state::Notice;

use crate::children::MANAGER;
use crate::context::Context;
use crate::reconcile_state::ReconcileState;
use crate::workload::Workload;

/// The API server's limit on an Event's message.
const MAX_NOTE_BYTES: usize = 1024;

/// Records an Event for each notable difference between `previous` and the object's conditions.
pub async fn record_transitions<W: Workload>(
    context: &Context<W>,
    object: &W,
    previous: &[Condition],
) {
    let version = object.resource_version().unwrap_or_default();
    // Several conditions can change to the same message, which needs only one Event.
    let mut recorded_messages = Vec::new();
    for condition in object.conditions() {
        let before = previous.iter().find(|before| before.type_ == condition.type_);
        if !is_notable(before, condition) || recorded_messages.contains(&&condition.message) {
            continue;
        }
        recorded_messages.push(&condition.message);
        let notice = Notice {
            id: format!("{version}.{}", condition.type_.to_lowercase()),
            warning: condition.status == "False",
            reason: condition.reason.clone(),
            message: condition.message.clone(),
        };
        record(context, context.api(object), object, &notice).await;
    }
}

/// Whether a change of a condition deserves an Event. Routine steps do not.
fn is_notable(before: Option<&Condition>, after: &Condition) -> bool {
    if before.is_some_and(|before| before.reason == after.reason) {
        return false;
    }
    let was_false = before.is_some_and(|before| before.status == "False");
    let was_lagging = before.is_some_and(|before| before.reason == "Lagging");
    let reason = after.reason.as_str();
    match (after.type_.as_str(), after.status.as_str()) {
        ("Ready", _) => !matches!(reason, "Starting" | "CatalogChanged" | "Deleting"),
        ("Synced", "True") => true,
        ("CaughtUp", "True") => was_lagging,
        ("CaughtUp", "False") => reason == "Lagging",
        ("SlotHealthy" | "LogRetained" | "WorkersHealthy", "True") => was_false,
        ("SlotHealthy" | "LogRetained" | "WorkersHealthy", "False") => true,
        ("Completed" | "RolledBack", "False") => {
            matches!(reason, "StillWritten" | "DataLeftOut" | "ReverseNotReady")
        }
        _ => false,
    }
}

/// Records an Event for each of the worker's notices that does not have one yet.
pub async fn record_notices<W: Workload>(
    context: &Context<W>,
    remembered: &mut ReconcileState,
    object: &W,
    notices: &[Notice],
) {
    let already_recorded = std::mem::take(&mut remembered.recorded_notices);
    for notice in notices {
        let is_recorded = already_recorded.contains(&notice.id)
            || record(context, context.api(object), object, notice).await;
        if is_recorded {
            remembered.recorded_notices.push(notice.id.clone());
        }
    }
}

/// Returns whether the Event exists now. A failure is only logged, and never fails a reconcile.
pub async fn record<W: Workload>(
    context: &Context<W>,
    api: Api<Event>,
    object: &W,
    notice: &Notice,
) -> bool {
    let Notice { id, warning, reason, message } = notice;
    let event = Event {
        metadata: ObjectMeta {
            name: object.uid().map(|uid| format!("{uid}.{id}")),
            ..ObjectMeta::default()
        },
        regarding: Some(object.object_ref(&())),
        type_: Some(if *warning { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.clone()),
        note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
        action: Some(W::ACTION.into()),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some(MANAGER.into()),
        reporting_instance: Some(context.settings.identity.clone()),
        ..Event::default()
    };
    context.metrics.writes.inc();
    match api.create(&PostParams::default(), &event).await {
        Ok(_) => true,
        Err(kube::Error::Api(status)) if status.is_already_exists() => true,
        Err(error) => {
            tracing::warn!("could not record the Event {reason}: {error}");
            false
        }
    }
}
