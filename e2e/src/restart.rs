//! Stopping a server and starting it again.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Clean,
    Crash,
}

pub trait Restart {
    /// Calls `meanwhile` with the data folder while the server is down, and returns when the server
    /// accepts connections again.
    fn restart(&self, stop: Stop, meanwhile: &dyn Fn(&Path));

    /// The id of the main process, which changes with each restart.
    fn process_id(&self) -> u32;
}
