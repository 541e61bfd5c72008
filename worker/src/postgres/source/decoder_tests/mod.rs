//! Feeds hand-built pgoutput messages to the decoder, and checks the segments and changes that come out.

mod fixture;
mod malformed;
mod messages;
mod relations;
mod rows;
mod transactions;
