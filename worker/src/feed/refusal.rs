//! Why a request gets no stream. A message never has a token, a claim's value or a parameter's value in it.

use hyper::StatusCode;
use penstock_crds::Problem;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub status: StatusCode,
    /// A stable code.
    pub error: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error: "bad_request", message: message.into() }
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self { status: StatusCode::UNAUTHORIZED, error: "unauthorized", message: message.into() }
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self { status: StatusCode::FORBIDDEN, error: "forbidden", message: message.into() }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self { status: StatusCode::NOT_FOUND, error: "not_found", message: message.into() }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self {
            status: StatusCode::SERVICE_UNAVAILABLE,
            error: "unavailable",
            message: message.into(),
        }
    }

    pub fn overloaded() -> Self {
        Self {
            error: "overloaded",
            ..Self::unavailable("This replica has no room for another stream.")
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_temporary(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }
}

/// A client learns only the reason. The rest names servers and tables, and is for the Feed's status.
impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        tracing::debug!("a request has failed: {problem}");
        Self::unavailable(format!("The Feed cannot serve this now ({}).", problem.reason))
    }
}
