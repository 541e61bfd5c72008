//! Records a worker's notices as Events, once each.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Resource, ResourceExt};
use penstock_crds::Pipeline;
use penstock_crds::state::Notice;

use crate::children::MANAGER;
use crate::controller::Context;
use crate::reconcile::api;

const MAX_NOTE_BYTES: usize = 1024;

/// The ids that have been recorded, by Pipeline. After a restart an Event's name keeps it single.
#[derive(Default)]
pub struct Recorded(Mutex<HashMap<Option<String>, Vec<String>>>);

impl Recorded {
    pub fn forget(&self, pipeline: &Pipeline) {
        self.ids().remove(&pipeline.uid());
    }

    fn ids(&self) -> MutexGuard<'_, HashMap<Option<String>, Vec<String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn record(context: &Context, pipeline: &Pipeline, notices: &[Notice]) {
    let known = context.recorded.ids().remove(&pipeline.uid()).unwrap_or_default();
    let mut ids = Vec::new();
    for notice in notices {
        if !known.contains(&notice.id) {
            match api(context, pipeline)
                .create(&PostParams::default(), &event(pipeline, notice))
                .await
            {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                Err(error) => {
                    tracing::warn!("an Event was not recorded: {error}");
                    continue;
                }
                Ok(_) => {}
            }
        }
        ids.push(notice.id.clone());
    }
    context.recorded.ids().insert(pipeline.uid(), ids);
}

fn event(pipeline: &Pipeline, Notice { id, warning, reason, message }: &Notice) -> Event {
    Event {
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
        reporting_instance: Some(MANAGER.into()),
        ..Event::default()
    }
}
