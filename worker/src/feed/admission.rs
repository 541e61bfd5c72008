//! Decides what a client may subscribe to. A missing value is a refusal, and never selects every row.

use std::rc::Rc;

use futures::future::join_all;

use super::auth::Identity;
use super::pool::Lease;
use super::refusal::Refusal;
use super::request::{Wanted, is_plausible, text_of};
use super::shapes::{Input, Selection, Shape};
use super::state::Feed;
use super::subscription::{Bound, Role, Subscription, fingerprint};
use crate::model::changelog::LogPosition;

pub struct Admitted {
    pub subscriptions: Rc<[Subscription]>,
    pub fingerprint: Rc<str>,
    /// The hub's epoch, in which the positions here hold.
    pub epoch: u64,
    /// Where the client resumes, if it can.
    pub position: Option<LogPosition>,
    /// The `seq` at which the required rows were seen to exist. It is `None` if one of their tables was not synced.
    pub confirmed_at: Option<i64>,
}

/// The shapes that were refused, each by its name.
pub type Denied = Vec<(String, Refusal)>;

/// `resume` is a position, and the fingerprint that it came with. It fails if the request may succeed later.
pub async fn admit(
    feed: &Feed,
    wanted: &[Wanted],
    identity: &Identity,
    resume: Option<(LogPosition, &str)>,
) -> Result<(Admitted, Denied), Refusal> {
    if !feed.is_following.get() {
        return Err(Refusal::unavailable("The Feed cannot read its change log."));
    }
    let mut denied = Denied::new();
    let requested =
        sort_out(wanted.iter().map(|one| (&one.shape, request(feed, one, identity))), &mut denied)?;
    let epoch = feed.hub.epoch();
    let mut admitted = Admitted {
        subscriptions: Rc::default(),
        fingerprint: Rc::default(),
        epoch,
        position: None,
        confirmed_at: Some(0),
    };
    if requested.is_empty() {
        return Ok((admitted, denied));
    }

    // The lookups are sent together, and all are waited for, so that the connection is idle afterwards.
    let lease = feed.pool.lease().await?;
    let is_in_log = async {
        let Some((position, _)) = resume else { return Ok(false) };
        lease.has(position).await
    };
    let (bound, is_in_log) =
        tokio::join!(join_all(requested.iter().map(|one| bind(feed, &lease, one))), is_in_log);
    lease.give_back();

    let mut bound = sort_out(requested.iter().map(|one| &one.shape.name).zip(bound), &mut denied)?;
    // A client could not tell which of two subscriptions to one shape has been revoked.
    bound.retain(|(subscription, _)| {
        denied.iter().all(|(name, _)| *name != subscription.shape.name)
    });
    admitted.confirmed_at = bound.iter().try_fold(0, |latest, (_, seq)| Some(latest.max((*seq)?)));
    admitted.subscriptions = bound.into_iter().map(|(subscription, _)| subscription).collect();
    admitted.fingerprint = fingerprint(&admitted.subscriptions).into();
    let is_in_log = is_in_log?;
    admitted.position = resume
        .filter(|(_, theirs)| is_in_log && *theirs == &*admitted.fingerprint)
        .map(|(position, _)| position);
    Ok((admitted, denied))
}

/// Like [`admit`], for a new request, which is refused as a whole.
pub async fn admit_all(
    feed: &Feed,
    wanted: &[Wanted],
    identity: &Identity,
    resume: Option<(LogPosition, &str)>,
) -> Result<Admitted, Refusal> {
    let (admitted, denied) = Box::pin(admit(feed, wanted, identity, resume)).await?;
    denied.into_iter().next().map_or(Ok(admitted), |(_, refusal)| Err(refusal))
}

fn sort_out<'a, T>(
    outcomes: impl Iterator<Item = (&'a String, Result<T, Refusal>)>,
    denied: &mut Denied,
) -> Result<Vec<T>, Refusal> {
    let mut accepted = Vec::new();
    for (name, outcome) in outcomes {
        match outcome {
            Ok(value) => accepted.push(value),
            Err(refusal) if refusal.is_temporary() => return Err(refusal),
            Err(refusal) => denied.push((name.clone(), refusal)),
        }
    }
    Ok(accepted)
}

/// A shape, with the client's own text for each of its selections.
struct Requested {
    shape: Rc<Shape>,
    values: Vec<Vec<String>>,
}

fn request(feed: &Feed, wanted: &Wanted, identity: &Identity) -> Result<Requested, Refusal> {
    let shape = feed.hub.shapes().by_name.get(&wanted.shape).cloned();
    let shape =
        shape.ok_or_else(|| Refusal::not_found("The Feed has no shape of this name."))??;
    let name = &shape.name;
    let value = |input: &Input| match input {
        Input::Parameter(parameter) => {
            let given = wanted
                .parameters
                .iter()
                .find(|(own, _)| own == parameter)
                .map(|(_, text)| text.clone());
            let given = given.ok_or_else(|| {
                Refusal::bad_request(format!("Shape {name} needs the parameter {parameter}."))
            })?;
            is_plausible(&given).then_some(given).ok_or_else(|| {
                Refusal::bad_request(format!(
                    "The parameter {parameter} is too long, or has a NUL in it."
                ))
            })
        }
        Input::Claim(claim) => {
            let given = identity.claim(claim).and_then(text_of).filter(|text| is_plausible(text));
            given.map(String::from).ok_or_else(|| Refusal::forbidden(format!("Shape {name} needs a token whose claim {claim} is a string, a whole number or a boolean.")))
        }
    };
    let values = shape
        .selections()
        .map(|selection| selection.inputs.iter().map(value).collect())
        .collect::<Result<_, _>>()?;
    Ok(Requested { shape, values })
}

/// Also returns the `seq` at which access was confirmed, unless that is not possible now.
async fn bind(
    feed: &Feed,
    lease: &Lease<'_>,
    Requested { shape, values }: &Requested,
) -> Result<(Subscription, Option<i64>), Refusal> {
    let normalise = async |role: Role, selection: &Selection| match lease
        .normalise(&selection.lookup, &values[role as usize])
        .await?
    {
        Some(values) => Ok(Bound::new(shape, role, selection, values)),
        None => Err(wrong_type(shape, selection)),
    };
    let rows = normalise(Role::Rows, &shape.rows).await?;
    let Some(requires) = &shape.requires else {
        return Ok((Subscription { shape: shape.clone(), rows, access: None }, Some(0)));
    };
    let access = normalise(Role::Access, requires).await?;
    let mut confirmed_at = None;
    if feed.hub.check_ready(shape).is_ok() {
        let (exists, seq) = lease.exists(&requires.lookup, &access.values).await?;
        confirmed_at = Some(exists.then_some(seq).ok_or_else(|| no_access(shape))?);
    }
    Ok((Subscription { shape: shape.clone(), rows, access: Some(access) }, confirmed_at))
}

/// The database does not say which of the values it could not read.
fn wrong_type(shape: &Shape, selection: &Selection) -> Refusal {
    let types = selection
        .comparisons()
        .map(|(column, input)| format!("{input} must be of the type {}", column.type_name));
    let message = format!(
        "A value does not fit shape {}: {}.",
        shape.name,
        Vec::from_iter(types).join(", and ")
    );
    let has_parameter = selection.inputs.iter().any(|input| matches!(input, Input::Parameter(_)));
    if has_parameter { Refusal::bad_request(message) } else { Refusal::forbidden(message) }
}

/// A client that sends a parameter which the shape lacks would take the rows to be filtered by it.
pub fn refuse_unknown_parameters(feed: &Feed, wanted: &[Wanted]) -> Result<(), Refusal> {
    for shape in &feed.hub.spec().shapes {
        let known = shape.parameters.as_deref().unwrap_or_default();
        let mut given =
            wanted.iter().filter(|one| one.shape == shape.name).flat_map(|one| &one.parameters);
        if given.any(|(name, _)| !known.contains(name)) {
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            return Err(Refusal::bad_request(format!(
                "The request has a parameter that shape {} does not take. It takes: {known}.",
                shape.name
            )));
        }
    }
    Ok(())
}

pub fn no_access(shape: &Shape) -> Refusal {
    Refusal::forbidden(format!("The token gives no access to these rows of shape {}.", shape.name))
}
