//! A running `penstock` or operator, and what it has printed.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::host::{Process, Teardown, program};
use crate::store::PASSWORD;
use crate::wait::await_value;

/// A child process whose output goes to a file. Dropping it kills the process.
pub struct Worker {
    process: Process,
    log: NamedTempFile,
    _teardown: Option<Teardown>,
}

/// A process that has exited.
pub struct Finished {
    pub status: Option<i32>,
    pub printed: String,
}

impl Worker {
    pub fn command() -> Command {
        let mut command = Command::new(program("penstock"));
        // A backtrace would push a panic's message out of the end of a log.
        command.env("RUST_BACKTRACE", "0");
        command
    }

    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let sink = || Stdio::from(log.as_file().try_clone().unwrap());
        Self {
            process: Process::spawn(command.stdin(Stdio::null()).stdout(sink()).stderr(sink())),
            log,
            _teardown: None,
        }
    }

    /// Makes the process end when this program does. A worker in a `static` is never dropped.
    pub fn until_exit(mut self) -> Self {
        let id = self.process.0.id().to_string();
        self._teardown =
            Some(Teardown::new(r#"kill -KILL "$1"; rm "$2""#, &[id.as_ref(), self.log.path()]));
        self
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into()
    }

    /// Like [`Finished::read_a_table`], for the log so far.
    pub fn read_a_table(&self) -> bool {
        announces_a_read(&self.log())
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        await_value(text, || {
            self.log().contains(text).then_some(()).ok_or("the log does not have this text")
        });
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.0.try_wait().unwrap().is_some()
    }

    /// Waits for the process to exit by itself.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = await_value("penstock to exit", || {
            self.process.0.try_wait().unwrap().ok_or("the process is still running")
        });
        Finished { status: status.code(), printed: self.log() }
    }

    #[track_caller]
    pub fn terminate(self) -> Finished {
        self.process.signal(Signal::TERM);
        self.finish()
    }

    /// Sends SIGKILL to a worker that must still be running.
    #[track_caller]
    pub fn kill(mut self) {
        assert!(!self.has_exited(), "the worker exited before it could be killed");
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }

    pub fn wake(&self) {
        self.process.signal(Signal::CONT);
    }

    /// The processor time that the process has used, in the ticks of `/proc/stat`.
    pub fn ticks(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.0.id())).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        // These two fields are `utime` and `stime`.
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    /// The peak resident memory, or `None` once the process has exited.
    pub fn peak_mebibytes(&self) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).ok()?;
        let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
        Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- a process printed:\n{}", self.log());
        }
    }
}

fn announces_a_read(log: &str) -> bool {
    [
        "Resyncing ",
        "will be resynced",
        " to the new table ",
        " to the empty table ",
        " to the shared table ",
    ]
    .iter()
    .any(|words| log.contains(words))
}

impl Finished {
    /// Whether the worker began, or said that it would begin, to read any table from its first row.
    pub fn read_a_table(&self) -> bool {
        announces_a_read(&self.printed)
    }

    /// The last fix that was printed. If the fix ends in SQL statements, returns only those.
    pub fn fix(&self) -> &str {
        let line = self.printed.rsplit_once("fix: ").unwrap().1.lines().next().unwrap();
        let after = |side| line.split_once(&format!("run this on the {side}: "));
        ["source", "target", "old database"]
            .into_iter()
            .find_map(after)
            .map_or(line, |(_, statements)| statements)
    }

    /// Asserts the exit status, that all of `said` was printed, and that no password was.
    #[track_caller]
    pub fn expect(self, status: i32, said: &[&str]) -> Self {
        let Self { printed, .. } = &self;
        assert_eq!(self.status, Some(status), "{printed}");
        for text in said {
            assert!(printed.contains(text), "{text:?} is not in:\n{printed}");
        }
        assert!(!printed.contains(&PASSWORD[..6]), "a password is in:\n{printed}");
        self
    }
}
