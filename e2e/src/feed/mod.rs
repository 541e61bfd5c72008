//! A Feed over a pipeline's target, its clients, and the issuer of their tokens.

mod client;
mod replica;
mod tokens;

pub use client::{Answer, Client, Event};
pub use replica::{Feed, Replica};
pub use tokens::{Issuer, SigningKey, token};
