//! The cache of worker Pods. It is kept by owner, so that finding one owner's Pods costs the same
//! however many there are.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_runtime::reflector::ObjectRef;
use kube_runtime::watcher::Event;

use crate::children::owner_of;
use crate::workload::Workload;

type PodsByOwner<W> = HashMap<ObjectRef<W>, BTreeMap<String, Arc<Pod>>>;

#[derive(Clone)]
pub struct WorkerPods<W: Workload>(Arc<Mutex<Lists<W>>>);

struct Lists<W: Workload> {
    current: PodsByOwner<W>,
    /// When the watch starts again, it lists every Pod. That list replaces `current` once it is whole.
    relisted: PodsByOwner<W>,
}

impl<W: Workload> WorkerPods<W> {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Lists { current: HashMap::new(), relisted: HashMap::new() })))
    }

    pub fn of(&self, owner: &W) -> Vec<Arc<Pod>> {
        let lists = self.lock();
        let pods = lists.current.get(&ObjectRef::from_obj(owner));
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

    fn lock(&self) -> MutexGuard<'_, Lists<W>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn insert<W: Workload>(pods: &mut PodsByOwner<W>, pod: &Pod) {
    if let Some(owner) = owner_of(pod) {
        pods.entry(owner).or_default().insert(pod.name_any(), pod.clone().into());
    }
}

fn remove<W: Workload>(pods: &mut PodsByOwner<W>, pod: &Pod) {
    let Some(owner) = owner_of(pod) else { return };
    let Some(siblings) = pods.get_mut(&owner) else { return };
    siblings.remove(&pod.name_any());
    if siblings.is_empty() {
        pods.remove(&owner);
    }
}
