//! Programs and processes on this machine.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use rustix::process::{Pid, Signal, kill_process};

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// One of PostgreSQL's or Kubernetes' programs.
pub fn tool(name: &str) -> PathBuf {
    installed(&format!("conda/bin/{name}"))
}

/// Something that `make tools` installs.
pub fn installed(name: &str) -> PathBuf {
    let default =
        || format!("/var/tmp/penstock-tools-{}", rustix::process::geteuid().as_raw()).into();
    let path = std::env::var_os("PENSTOCK_TOOLS").map_or_else(default, PathBuf::from).join(name);
    assert!(path.exists(), "{name} is not installed: run `make tools` first, or use `make test`");
    path
}

/// One of Penstock's programs, freshly built with the profile of the caller, unless
/// `PENSTOCK_PROGRAMS` names a folder of installed ones.
pub fn program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(folder) = std::env::var_os("PENSTOCK_PROGRAMS") {
            return folder.into();
        }
        let mut cargo = Command::new(env!("CARGO"));
        let targets = if cfg!(debug_assertions) { "--all-targets" } else { "--release" };
        cargo.args(["build", "--quiet", "--workspace", targets]).current_dir(checkout());
        build(&mut cargo);
        let this = std::env::current_exe().unwrap();
        this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().into()
    });
    FOLDER.join(name)
}

/// The released `penstock`. `None`, after a notice, in a clone without the history to build it from.
pub fn released_program() -> Option<&'static Path> {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        build(Command::new(checkout().join("e2e/scripts/released.sh")).stderr(Stdio::inherit()))
    });
    (!PATH.is_empty()).then(|| Path::new(&*PATH))
}

fn build(command: &mut Command) -> String {
    // Cargo sets these for the running program, and would rebuild dependencies if it saw them.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST") {
            command.env_remove(name);
        }
    }
    output(command)
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{command:?} failed:\n{printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    printed.trim_end().into()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Below the range that the system picks from, so no outgoing connection takes it meanwhile.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap();
    let mut ports = std::iter::repeat_with(|| fastrand::u16(15_000..30_000));
    let port = ports
        .find(|port| !given.contains(port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap();
    given.push(port);
    port
}

/// Runs a shell script when it is dropped, or when this process ends in any way at all.
pub struct Teardown(Child);

impl Teardown {
    pub fn new(script: &str, arguments: &[&Path]) -> Self {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("read _; {script}"), "teardown"])
            .args(arguments)
            .process_group(0);
        Self(
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.0.wait().unwrap();
    }
}

/// A child that is killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
