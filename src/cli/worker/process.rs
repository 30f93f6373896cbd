//! One worker process, and the ways that it can end.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::protocol::{MARK, Reply, Request, Suspect, json};
use crate::cli::{interrupt, print};
use crate::record::{Warning, WarningKind};

const TICK: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(in crate::cli) enum Fault {
    #[error("interrupted")]
    Interrupted,
    /// The worker gave an error, or its devices would not open.
    #[error("{0}")]
    Refused(String),
    /// The worker crashed, panicked, hung or was killed.
    #[error("{reason}")]
    Lost { reason: String, suspect: Option<Suspect>, was_killed: bool },
}

impl Fault {
    /// For its row, if it says nothing of the card.
    pub fn warning(&self) -> Option<Warning> {
        matches!(self, Self::Lost { was_killed: true, .. })
            .then(|| Warning::new(WarningKind::Killed, "that is no fault of the card"))
    }
}

/// The words that start the program, if it is not this process's own executable.
pub(in crate::cli) static LAUNCHER: OnceLock<Vec<OsString>> = OnceLock::new();

pub(super) struct Process {
    /// Whether it uses a GPU, whose driver a crash is blamed on.
    pub has_driver: bool,
    child: Child,
    replies: Receiver<Reply>,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `adjust` may change the worker's environment. On Linux the worker ends with the thread that
    /// starts it.
    pub fn start(adjust: impl FnOnce(&mut Command)) -> Result<Self, Fault> {
        let spawn = || {
            let mut command = match LAUNCHER.get().and_then(|words| words.split_first()) {
                Some((program, words)) => {
                    let mut command = Command::new(program);
                    command.args(words);
                    command
                }
                None => Command::new(std::env::current_exe()?),
            };
            // Without one, Mesa prints errors about Wayland on a machine that has no display.
            if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
                command.env("XDG_RUNTIME_DIR", std::env::temp_dir());
            }
            command.env(crate::cli::threads::VARIABLE, rayon::current_num_threads().to_string());
            adjust(&mut command);
            command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
        };
        let mut child = spawn()
            .map_err(|error| Fault::Refused(format!("cannot start a worker process: {error}")))?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            for line in output.split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                let (printed, reply) = line.split_once(MARK).unwrap_or((&line, ""));
                if !printed.trim().is_empty() {
                    print::note(format!("a driver says: {printed}"));
                }
                serde_json::from_str(reply).into_iter().for_each(|reply| drop(sender.send(reply)));
            }
        });
        Ok(Self { has_driver: true, child, replies })
    }

    pub fn send(&mut self, request: &Request) {
        let input = self.child.stdin.as_mut().expect("it is piped");
        // If the worker has gone, the wait for its answer says how.
        let _ = input.write_all((json(request) + "\n").as_bytes());
    }

    /// Waits for an answer. The worker counts as hung after `timeout` seconds in which it did
    /// not finish compiling a shader.
    pub fn answer<T: DeserializeOwned>(&mut self, timeout: f64) -> Result<T, Fault> {
        // Counted in ticks, so that time spent suspended does not count.
        let (mut waited, mut suspect, mut was_killed) = (0.0, None, false);
        // Dropping the line takes it off the screen.
        let mut compiling = None;
        while !interrupt::is_requested() {
            let reason = match self.replies.recv_timeout(TICK) {
                Ok(Reply::Done(value)) => {
                    return serde_json::from_str(&value).map_err(|error| {
                        Fault::Refused(format!("the worker's answer is unreadable: {error}"))
                    });
                }
                Ok(Reply::Refused(cause)) => return Err(Fault::Refused(cause)),
                Ok(Reply::Compiling(shader)) => {
                    waited = 0.0;
                    compiling = shader.map(|shader| print::activity(format!("compiling {shader}")));
                    continue;
                }
                Ok(Reply::Preparing(latest)) => {
                    suspect = latest;
                    continue;
                }
                Ok(Reply::Note(note)) => {
                    print::note_once(note);
                    continue;
                }
                Err(RecvTimeoutError::Timeout) if waited < timeout => {
                    waited += TICK.as_secs_f64();
                    compiling.iter().for_each(|line| line.tick());
                    continue;
                }
                Err(RecvTimeoutError::Timeout) => {
                    format!(
                        "the device hung: no answer in {timeout:.0} s; if it is only slow, raise --timeout"
                    )
                }
                Ok(Reply::Lost(reason)) => format!("{reason:.320}"),
                Err(RecvTimeoutError::Disconnected) => {
                    // Ctrl-C reaches the worker too, and may end it first.
                    std::thread::sleep(TICK);
                    if interrupt::is_requested() {
                        break;
                    }
                    let (reason, is_crash) = self.child.wait().map_or_else(
                        |error| (error.to_string(), false),
                        |status| death(status, self.has_driver),
                    );
                    (suspect, was_killed) = (suspect.filter(|_| is_crash), !is_crash);
                    reason
                }
            };
            return Err(Fault::Lost { reason, suspect, was_killed });
        }
        Err(Fault::Interrupted)
    }
}

/// How the worker ended, and whether that was its own doing.
fn death(status: ExitStatus, has_driver: bool) -> (String, bool) {
    #[cfg(unix)]
    if let Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT) =
        std::os::unix::process::ExitStatusExt::signal(&status)
    {
        let reason = format!("the worker was killed ({status}), by a person or for lack of memory");
        return (reason, false);
    }
    if !has_driver {
        return (format!("the worker crashed ({status}); report this as a bug"), true);
    }
    (format!("the driver crashed the worker ({status}); try updating it"), true)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // A process that hangs in the kernel cannot be killed, and must not hold up the run.
        for _ in 0..1000 {
            if !matches!(self.child.try_wait(), Ok(None)) {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
