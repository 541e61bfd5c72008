//! The cache of worker Pods. It is kept by Pipeline, so that finding one Pipeline's Pods costs the same
//! however many Pipelines there are.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_runtime::reflector::ObjectRef;
use kube_runtime::watcher::Event;
use penstock_crds::Pipeline;

use crate::children::pipeline_of;

type PodsByPipeline = HashMap<ObjectRef<Pipeline>, BTreeMap<String, Arc<Pod>>>;

#[derive(Clone, Default)]
pub struct WorkerPods(Arc<Mutex<Lists>>);

#[derive(Default)]
struct Lists {
    current: PodsByPipeline,
    /// When the watch starts again, it lists every Pod. That list replaces `current` once it is whole.
    relisted: PodsByPipeline,
}

impl WorkerPods {
    pub fn of(&self, pipeline: &Pipeline) -> Vec<Arc<Pod>> {
        let lists = self.lock();
        let pods = lists.current.get(&ObjectRef::from_obj(pipeline));
        pods.into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub fn apply(&self, event: &Event<Pod>) {
        let lists = &mut *self.lock();
        match event {
            Event::Init => lists.relisted.clear(),
            Event::InitApply(pod) => insert(&mut lists.relisted, pod),
            Event::InitDone => lists.current = std::mem::take(&mut lists.relisted),
            Event::Apply(pod) => insert(&mut lists.current, pod),
            Event::Delete(pod) => remove(&mut lists.current, pod),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Lists> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn insert(pods: &mut PodsByPipeline, pod: &Pod) {
    if let Some(pipeline) = pipeline_of(pod) {
        pods.entry(pipeline).or_default().insert(pod.name_any(), pod.clone().into());
    }
}

fn remove(pods: &mut PodsByPipeline, pod: &Pod) {
    let Some(pipeline) = pipeline_of(pod) else { return };
    let Some(siblings) = pods.get_mut(&pipeline) else { return };
    siblings.remove(&pod.name_any());
    if siblings.is_empty() {
        pods.remove(&pipeline);
    }
}
