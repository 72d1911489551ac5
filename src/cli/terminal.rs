//! Progress, Ctrl-C and the standard streams.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::control::{Control, Progress};
use crate::error::{Error, InFile, Result};

const REFRESH: Duration = Duration::from_millis(100);
/// How long a cancelled command may take to clean up. One that waits for a pipe never notices.
const GRACE: Duration = Duration::from_secs(3);

/// It draws on standard error, and only if that is a terminal.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::no_length);

/// Runs a command on a thread of its own, while this one shows its progress and watches for Ctrl-C.
pub(super) fn supervise(command: impl FnOnce(&Control) -> Result<()> + Send + 'static) -> Result<()> {
    let control = Control::default();
    let (for_signal, for_command) = (control.clone(), control.clone());
    // Without a handler, a signal still ends the process.
    let _ = ctrlc::set_handler(move || for_signal.stop());
    // With a handler, a write past `ulimit -f` is an error like any other, and leaves no draft.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(
        signal_hook::consts::SIGXFSZ,
        std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)),
    );
    let (done, outcome) = channel();
    std::thread::Builder::new()
        .spawn(move || done.send(command(&for_command)))
        .map_err(|error| Error::Worker(error.to_string()))?;
    let (mut stage, mut cancelled) = ("", None);
    let outcome = loop {
        control.notes().iter().for_each(note);
        match outcome.recv_timeout(REFRESH) {
            Err(RecvTimeoutError::Timeout) if control.check().is_ok() => show(control.progress(), &mut stage),
            Err(RecvTimeoutError::Timeout) if cancelled.get_or_insert_with(Instant::now).elapsed() < GRACE => {}
            received => break received.unwrap_or(Err(Error::Interrupted)),
        }
    };
    crate::io::remove_drafts();
    hide_progress();
    control.notes().iter().for_each(note);
    outcome
}

pub(super) fn hide_progress() {
    BAR.finish_and_clear();
}

fn show(progress: Progress, stage: &mut &'static str) {
    if BAR.is_finished() || progress.stage.is_empty() {
        return;
    }
    if std::mem::replace(stage, progress.stage) != progress.stage {
        let template =
            if progress.total > 0 { "{msg} [{bar:40}] {percent}%  {elapsed}" } else { "{msg} {human_pos}  {elapsed}" };
        BAR.set_style(ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> "));
        BAR.set_message(progress.stage);
        BAR.set_length(progress.total);
    }
    BAR.set_position(progress.done);
    BAR.tick();
}

/// Writes a line to standard error.
pub(super) fn say(message: impl Display) {
    let _ = BAR.suspend(|| writeln!(io::stderr(), "{message}"));
}

pub(super) fn note(message: impl Display) {
    say(format_args!("note: {message}"));
}

/// Writes a result to standard output. A reader that stops early, as `head` does, is no failure.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    hide_progress();
    print_part(write)
}

/// The same, with more work to come.
pub(super) fn print_part(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::stdout().lock();
    match BAR.suspend(|| write(&mut out).and_then(|()| out.flush())) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.in_file("standard output"),
    }
}
